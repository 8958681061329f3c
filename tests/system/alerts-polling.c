/* pttrace-alerts polling: against mocks for faults and clusters, and against the real server. */
#include <sys/utsname.h>

#include "tests/system/mock-server.h"
#include "tests/system/monitoring.h"

SUITE(alerts_polling);

#define API_TOKEN "p0lling-t0ken"
#define START "2024-03-01T10:00:00.123Z"

/* An alert about the session "web", as GET /api/v2/alerts lists it. */
static char *listed_for(const char *host, const char *state, const char *id, const char *start) {
    return requote(
        format("{'annotations': {'summary': 'Slow'}, 'endsAt': '2999-01-01T00:00:00.000Z', "
               "'fingerprint': '%s', 'receivers': [{'name': 'people'}], 'startsAt': '%s', "
               "'status': {'inhibitedBy': [], 'silencedBy': [], 'state': '%s'}, 'updatedAt': '%s', "
               "'labels': {'alertname': 'Stuck', 'host': '%s', 'session': 'web'}}",
               id, start, state, start, host));
}

static char *active(const char *id, const char *start) {
    return listed_for("web-1", "active", id, start);
}

/* Returns once the receiver has dealt with this listing, as shown by its asking once more. */
static void list(Mock *mock, const char *alerts) {
    mock_answer(mock, 200, format("[%s]", alerts));
    mock_await(mock, 2);
}

static const char *settings(const char *url, const char *more) {
    return format("alertmanager = %s\nhost = web-1\npoll-interval = 20ms\nrate-limit = 100\n"
                  "state-directory = %s\n%s",
                  url, scratch("state"), more);
}

static Receiver start_polling(Mock *mock, const char *more) {
    return receiver_start(settings(mock_url(mock), more));
}

static const char *token_setting(void) {
    write_text(scratch("api-token"), "\ufeff" API_TOKEN "\r\n");
    return format("alertmanager-token-file = %s\n", scratch("api-token"));
}

static int64_t figure(Receiver receiver, const char *name, const char *url) {
    return metric(receiver, format("pttrace_%s{alertmanager=\"%s\"}", name, url));
}

static size_t times_logged(Child *child, const char *text) {
    size_t count = 0;

    for (const char *at = read_text(child->err_path); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static size_t listening_sockets(Child *child) {
    const char *script = "readlink /proc/$0/fd/* | sed -n 's/^socket:.\\([0-9]*\\).$/ \\1 /p' | "
                         "grep -hFf - /proc/$0/net/tcp* | grep -c ' 0A '"; /* TCP_LISTEN */

    return strtoul(run("sh", "-c", script, format("%d", child->pid)).out, NULL, 10);
}

Test(alerts_polling, takes_its_hosts_alerts_over_tls_and_listens_on_nothing) {
    Certificate certificate = certificate_make("alertmanager");
    Mock *mock = mock_listen(mock_new(&certificate));
    struct utsname names;

    start_web_session();
    cr_assert_eq(uname(&names), 0);
    token_setting();
    write_text(scratch("ca"), format("\ufeff%s", ok(run("sed", "s/$/\r/", certificate.path))));
    mock_answer(mock, 200,
                format("[%s, %s]", listed_for("elsewhere", "active", "a1", START),
                       listed_for(names.nodename, "active", "b2", START)));

    Child *watch = watch_start();
    Child *child = child_start(
        ARGV("env", "-u", "STATE_DIRECTORY", format("XDG_STATE_HOME=%s", scratch("home")),
             product("pttrace-alerts"), "--config=/dev/null", "--alertmanager",
             format("%s/prefix/#/alerts", mock_url(mock)), "--alertmanager-ca-file", scratch("ca"),
             "--alertmanager-token-file", scratch("api-token")));
    cr_assert_str_eq(child_read_line(child),
                     format("polling %s/prefix for host=%s", mock_url(mock), names.nodename));

    json_object *manifest =
        manifest_of(text_at(watch_await(watch, "recording"), "/recording/path"));
    cr_assert_str_eq(text_at(manifest, "/alert/fingerprint"), "b2");
    cr_assert_str_eq(text_at(manifest, "/alert/annotations/summary"), "Slow");
    assert_contains(mock_heard(mock), "GET: /prefix/api/v2/alerts\n");
    assert_contains(mock_heard(mock), format("filter: host=\"%s\"\n", names.nodename));
    assert_contains(mock_heard(mock), "Authorization: Bearer " API_TOKEN "\n");
    cr_assert_eq(listening_sockets(child), 0);
    cr_assert_eq(listening_sockets(receiver_start(NULL).child), 1);

    receiver_stop(child);
    cr_assert_eq(snapshots_of("web"), 1);
    assert_contains(ok(run("ls", scratch("home/pttrace-alerts"))), "handled-");
}

Test(alerts_polling, without_a_token_it_serves_only_metrics) {
    Mock *mock = mock_listen(mock_new(NULL));

    write_text(scratch("alerts.conf"), settings(mock_url(mock), "listen = 127.0.0.1:0\n"));
    Child *child = child_start(ARGV(product("pttrace-alerts"), "--config", scratch("alerts.conf"),
                                    "--socket", scratch("none")));
    Receiver receiver = {child, skip_prefix(child_read_line(child), "listening on ")};

    mock_await(mock, 2);
    cr_assert_eq(request(receiver, "/alerts", "-H", "Authorization: Bearer ", "-d", "{}"), 404);
    cr_assert_eq(figure(receiver, "alertmanager_up", mock_url(mock)), 1);
    ok(run("sh", "-c", "promtool check metrics <\"$0\"", scratch("answer")));
    receiver_stop(child);
}

Test(alerts_polling, acts_once_on_each_firing_across_restarts_and_beside_a_webhook) {
    Mock *mock = mock_listen(mock_new(NULL));

    start_web_session();
    Child *first = child_start(receiver_command(settings(mock_url(mock), "")));
    list(mock, active("a1", START));
    AWAIT(snapshots_of("web") == 1);
    list(mock, "");
    list(mock, active("a1", START));
    receiver_stop(first);

    Receiver second = start_polling(mock, "");
    await_outcome(second, "repeated", 1);
    post(second, requote("{'alerts': [{'status': 'firing', 'fingerprint': 'a1', 'startsAt': "
                         "'2024-03-01T12:00:00.123987654+02:00', 'labels': {'session': 'web'}}]}"));
    await_outcome(second, "repeated", 2);
    cr_assert_eq(snapshots_of("web"), 1);

    list(mock, active("a1", "2024-03-01T10:00:01.000Z"));
    await_outcome(second, "snapshot", 1);
    await_outcome(second, "repeated", 2);
}

Test(alerts_polling, a_damaged_state_file_costs_only_its_bad_lines) {
    Mock *mock = mock_listen(mock_new(NULL));

    start_web_session();
    Child *first = child_start(receiver_command(settings(mock_url(mock), "")));
    list(mock, active("a1", START));
    AWAIT(snapshots_of("web") == 1);
    receiver_stop(first);
    ok(run("sh", "-c", "sed -i '1i garbage' \"$0\"/*", scratch("state")));

    Receiver second = start_polling(mock, "");
    await_outcome(second, "repeated", 1);
    cr_assert_eq(times_logged(second.child, "damaged"), 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts_polling, an_outage_is_logged_at_its_start_and_end_and_loses_nothing) {
    Mock *mock = mock_new(NULL);
    const char *url = mock_url(mock);

    start_web_session();
    Receiver receiver = start_polling(mock, "");
    AWAIT(figure(receiver, "poll_failures_total", url) >= 3);
    mock_answer(mock, 500, "");
    mock_await(mock_listen(mock), 3);
    cr_assert_eq(figure(receiver, "alertmanager_up", url), 0);

    list(mock, active("a1", START));
    await_outcome(receiver, "snapshot", 1);
    cr_assert_eq(figure(receiver, "alertmanager_up", url), 1);
    cr_assert_gt(figure(receiver, "polls_total", url),
                 figure(receiver, "poll_failures_total", url));
    cr_assert_eq(times_logged(receiver.child, "cannot poll"), 1);
    cr_assert_eq(times_logged(receiver.child, "answers again"), 1);
}

Test(alerts_polling, an_alert_waits_for_a_daemon_that_is_down) {
    Mock *mock = mock_listen(mock_new(NULL));
    Receiver receiver = start_polling(mock, "");

    list(mock, active("a1", START));
    mock_await(mock, 3);
    cr_assert_eq(times_logged(receiver.child, "cannot take alerts now"), 1);
    start_web_session();
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts_polling, a_peer_that_hangs_holds_up_nothing) {
    Mock *slow = mock_listen(mock_new(NULL)), *quick = mock_listen(mock_new(NULL));

    start_web_session();
    mock_answer(slow, MOCK_HANGS, "");
    Receiver receiver =
        start_polling(slow, format("alertmanager = %s\npoll-timeout = 1h\n", mock_url(quick)));
    list(quick, active("a1", START));
    await_outcome(receiver, "snapshot", 1);
    cr_assert_eq(figure(receiver, "polls_total", mock_url(slow)), 0);

    list(slow, format("%s, %s", active("a1", START), active("b2", START)));
    await_outcome(receiver, "snapshot", 2);

    /* At teardown it must stop without waiting for this request. */
    mock_answer(slow, MOCK_HANGS, "");
    mock_await(quick, 2);
}

Test(alerts_polling, a_cluster_brings_each_alert_once_and_a_silence_on_any_peer_counts) {
    Mock *a = mock_listen(mock_new(NULL)), *b = mock_listen(mock_new(NULL));
    const char *own_start = "2024-03-01T10:00:07.000Z";

    start_web_session();
    Receiver receiver = start_polling(a, format("alertmanager = %s\n", mock_url(b)));
    list(a, listed_for("web-1", "suppressed", "a1", START));
    list(b, active("a1", own_start));
    cr_assert_eq(metric(receiver, "pttrace_polled_alerts{state=\"suppressed\"}"), 1);
    await_outcome(receiver, "snapshot", 0);

    list(a, active("a1", START));
    await_outcome(receiver, "snapshot", 1);

    /* The other peer's start for it stays a repeat, even once both have been away. */
    list(a, "");
    list(b, "");
    list(b, active("a1", own_start));
    await_outcome(receiver, "repeated", 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts_polling, each_failure_is_named_and_the_token_goes_nowhere_else) {
    Certificate certificate = certificate_make("alertmanager"), other = certificate_make("other");
    Mock *elsewhere = mock_listen(mock_new(NULL));
    const char *trusting = format("alertmanager-ca-file = %s\n", certificate.path);
    const struct {
        unsigned status;
        const char *body, *settings, *complaint;
    } cases[] = {
        {302, mock_url(elsewhere), trusting, "a redirect"},
        {401, "wrong: " API_TOKEN, trusting, "check the token"},
        {404, "", trusting, "route prefix"},
        {200, "<html>" API_TOKEN, trusting, "no list of alerts"},
        {200, "{}", trusting, "not one JSON array"},
        {200, "[{\"labels\": {", trusting, "cut short"},
        {200, "[{\"status\": \"firing\"}]", trusting, "alert 1: status"},
        {200, format("[%*s]", 4 << 20, ""), trusting, "over the limit of 4 MiB"},
        {MOCK_HANGS, "", format("%spoll-timeout = 100ms\n", trusting), "within 100 ms"},
        {200, "[]", format("alertmanager-ca-file = %s\n", other.path), "alertmanager-ca-file"},
        {200, "[]", "", "alertmanager-ca-file"},
    };

    setenv("https_proxy", mock_url(elsewhere), true);
    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Mock *mock = mock_listen(mock_new(&certificate));

        mock_answer(mock, cases[i].status, cases[i].body);
        Child *child = child_start(receiver_command(
            settings(mock_url(mock), format("%s%s", token_setting(), cases[i].settings))));
        AWAIT(times_logged(child, "cannot poll"));

        const char *log = receiver_stop(child);
        assert_contains(log, cases[i].complaint);
        assert_lacks(log, API_TOKEN);
        if (streq(cases[i].complaint, "alertmanager-ca-file"))
            cr_assert_str_empty(mock_heard(mock));
    }
    cr_assert_str_empty(mock_heard(elsewhere));
}

Test(alerts_polling, a_malformed_alert_costs_the_others_nothing) {
    Mock *mock = mock_listen(mock_new(NULL));

    start_web_session();
    Receiver receiver = start_polling(mock, "");
    list(mock, format("null, %s", active("a1", START)));
    mock_await(mock, 2);
    await_outcome(receiver, "snapshot", 1);
    cr_assert_eq(times_logged(receiver.child, "skipped 1 malformed alerts"), 1);
}

Test(alerts_polling, a_password_in_the_url_is_sent_and_not_shown) {
    Mock *mock = mock_listen(mock_new(NULL));

    mock_answer(mock, 401, "");
    Receiver receiver = receiver_start(
        settings(format("http://me:hunter2@%s", skip_prefix(mock_url(mock), "http://")), ""));
    AWAIT(figure(receiver, "poll_failures_total", mock_url(mock)) > 0);
    assert_contains(mock_heard(mock), "Authorization: Basic bWU6aHVudGVyMg==\n");
    assert_lacks(child_read_line(receiver.child), "hunter2");
    assert_lacks(read_text(receiver.child->err_path), "hunter2");
}

Test(alerts_polling, the_shipped_file_works_with_every_line_uncommented) {
    Certificate certificate = certificate_make("alertmanager");
    Mock *mock = mock_listen(mock_new(&certificate));

    token_setting();
    const char *file = adapt(
        "alerts.conf",
        format("/^#tls-/d; s/^#\\([a-z-]* = \\)/\\1/; s|https://alertmanager.*|%s|; "
               "s|/etc/pttrace/alertmanager.token|%s|; s|/etc/pttrace/alertmanager-ca.crt|%s|",
               mock_url(mock), scratch("api-token"), certificate.path));
    assert_lacks(read_text(file), "https://alertmanager");
    receiver_start(format("state-directory = %s\n%s", scratch("state"), read_text(file)));
    AWAIT(strstr(mock_heard(mock), "filter: pttrace=\"record\"\nfilter: host=\"web-1.example.org"));
}

Test(alerts_polling, bad_settings_are_named) {
    const char *url = mock_url(mock_new(NULL));
    const struct {
        const char *url, *more, *complaint;
    } cases[] = {
        {skip_prefix(url, "http://"), "", "must start with https://"},
        {"file:///dev/null", "", "must start with https://"},
        {format("%s, %s", url, url), "", "repeat the setting for each peer"},
        {"http://me:hunter2@127.0.0.1:port", "", "'...' is no URL"},
        {url, format("alertmanager = %s/api/v2/alerts\n", url), "given twice"},
        {url, "host =\n", "alerts.conf:6: host: the value is empty"},
        {url, "poll-interval = 0\n", "above 0"},
        {url, "alertmanager-match = host=a\n", "set 'host'"},
        {url, "alertmanager-token-file = /dev/null\n", "is empty"},
        {url, "alertmanager-ca-file = /dev/null\n", "not in PEM format"},
        {url, format("alertmanager-ca-file = %s\n", certificate_make("a").key), "no certificate"},
        {url, "state-directory = /dev/null/state\n", "cannot keep state in /dev/null/state"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_refused(run_argv(receiver_command(settings(cases[i].url, cases[i].more))), 1,
                       cases[i].complaint);
    assert_refused(run_argv(receiver_command("host = a\n")), 2, "give --alertmanager");
}

/* Alertmanager's matchers and then the URL each have their own quoting. */
#define ODD_HOST "a \"b\", c\\d&e=é+"
#define ODD_HOST_IN_JSON "a \\'b\\', c\\\\d&e=é+"

static char *posted(const char *name, const char *host, const char *team) {
    return format("{'startsAt': '2024-03-01T12:00:00.123987654+02:00', "
                  "'endsAt': '2999-01-01T00:00:00Z', 'generatorURL': 'http://127.0.0.1/graph', "
                  "'labels': {'alertname': '%s', 'host': '%s', 'team': '%s', 'session': 'web'}}",
                  name, host, team);
}

Test(alerts_polling, the_real_alertmanagers_silenced_and_inhibited_alerts_are_left_alone) {
    start_web_session();
    write_text(scratch("alertmanager.yml"),
               "{route: {receiver: nobody}, receivers: [{name: nobody}], inhibit_rules: "
               "[{source_matchers: [alertname=Down], target_matchers: [alertname=Inhibited]}]}");
    const char *address = alertmanager_start(scratch("alertmanager.yml"));
    Receiver api = {.url = format("http://%s/api/v2/", address)};
    Child *watch = watch_start();

    alertmanager_post(address, "silences",
                      "{'matchers': [{'name': 'alertname', 'value': 'Silenced', 'isRegex': false}],"
                      " 'startsAt': '2024-01-01T00:00:00Z', 'endsAt': '2200-01-01T00:00:00Z',"
                      " 'createdBy': 'test', 'comment': 'known'}");
    const char *silence = text_at(parse_json(read_text(scratch("answer"))), "/silenceID");
    alertmanager_post(address, "alerts",
                      format("[%s, %s, %s, %s, %s]", posted("Down", "elsewhere", "pay"),
                             posted("Inhibited", ODD_HOST_IN_JSON, "pay"),
                             posted("Silenced", ODD_HOST_IN_JSON, "pay"),
                             posted("OfAnotherTeam", ODD_HOST_IN_JSON, "ops"),
                             posted("Stuck", ODD_HOST_IN_JSON, "pay")));
    AWAIT(request(api, "alerts") == 200 &&
          strstr(read_text(scratch("answer")), "inhibitedBy\":[\""));

    Receiver receiver = receiver_start(settings(
        format("http://%s", address), "host = " ODD_HOST "\nalertmanager-match = team=pay\n"));
    json_object *manifest =
        manifest_of(text_at(watch_await(watch, "recording"), "/recording/path"));
    cr_assert_str_eq(text_at(manifest, "/labels/alertname"), "Stuck");
    cr_assert_str_eq(text_at(manifest, "/alert/generatorURL"), "http://127.0.0.1/graph");
    cr_assert_eq(metric(receiver, "pttrace_polled_alerts{state=\"active\"}"), 1);
    cr_assert_eq(metric(receiver, "pttrace_polled_alerts{state=\"suppressed\"}"), 2);

    cr_assert_eq(request(api, format("silence/%s", silence), "-X", "DELETE"), 200);
    cr_assert_str_eq(text_at(watch_await(watch, "recording"), "/recording/reason"),
                     "alert Silenced");
    await_outcome(receiver, "snapshot", 2);
}
