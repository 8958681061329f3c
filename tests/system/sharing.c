/* From an alert to a page in storage, by the shipped upload command and template. */
#include "tests/system/mock-server.h"
#include "tests/system/monitoring.h"
#include "tests/system/verdict.h"

TestSuite(sharing, .fini = support_teardown);

#define PASSWORD "pa55word"

/* The setting that runs the shipped command, with this build's ptctl and the test's rclone.conf. */
static const char *upload_to(const char *destination) {
    return format("after-recording = /usr/bin/env 'PATH=%s:%s' 'RCLONE_CONFIG=%s' '%s' '%s'\n",
                  ok(run("dirname", product("ptctl"))), getenv("PATH"), scratch("rclone.conf"),
                  source_path("etc/upload-page.sh"), destination);
}

/* Serves scratch("storage") behind a password, as the remote "pages". Returns its URL. */
static const char *storage_start(void) {
    ok(run("mkdir", scratch("storage")));
    write_text(scratch("rclone.conf"), "");

    const char *url = server_start(
        "started on ", ARGV("rclone", "serve", "webdav", scratch("storage"), "--addr=127.0.0.1:0",
                            "--user=team", ("--pass=" PASSWORD), "--config=/dev/null"));
    url = strstr(url, "http://");
    url = format("%.*s", (int)strcspn(url, "] "), url);
    ok(run("rclone", "--config", scratch("rclone.conf"), "config", "create", "pages", "webdav",
           format("url=%s", url), "user=team", ("pass=" PASSWORD)));
    return url;
}

/* With the shipped files. It posts to `webhooks`, and tells people at once through `chat`. */
static const char *alertmanager_start_with(Receiver webhooks, const Mock *chat,
                                           const char *storage) {
    adapt("page-link.tmpl", format("s|https://pages.example.org/|%s|", storage));
    return alertmanager_start(
        adapt("alertmanager.yml", format("%s; s|^    #\\( *[-st]\\)\\([ le]\\)|    \\1\\2|; "
                                         "s|https://chat.example.org|%s|; "
                                         "s|^route:|&\\n  group_by: ['...']\\n  group_wait: 0s|",
                                         lead_to(webhooks), mock_url(chat))));
}

/* Follows the link that people were sent for this host, once there is a page. */
static const char *await_page(Mock *chat, const char *storage, const char *host) {
    const char *start = format("Recording: %spttrace/%s/", storage, host), *line;

    AWAIT((line = strstr(mock_heard(chat), start)));
    line = strstr(line, "http");

    Receiver page = {.url = format("%.*s", (int)strcspn(line, "\\\""), line)};
    AWAIT(request(page, "", "--user", ("team:" PASSWORD)) == 200 &&
          strstr(read_text(scratch("answer")), "</html>"));

    const char *text = read_text(scratch("answer"));
    cr_assert_eq(request(page, ""), 401);
    return text;
}

static Receiver poll_for(const char *host, const char *alertmanager, const char *rules) {
    return receiver_start(format(
        "alertmanager = http://%s\nhost = %s\npoll-interval = 100ms\nstate-directory = %s\n%s",
        alertmanager, host, scratch("state"), rules));
}

static const char *verdict_in(const char *page) {
    const char *start = strstr(page, "id=\"verdict\"");

    cr_assert_not_null(start);
    return format("%.*s", (int)(strstr(start, "</section>") - start), start);
}

static void assert_explains_an_old_stall(const char *page, const char *session) {
    json_object *list = parse_json(ok(ptctl("recordings", "--json")));
    const char *recording =
        text_at(json_find(json_at(list, "/recordings"), "session", session), "/path");
    json_object *report = report_of(recording),
                *stall = stall_in(report, json_to_line(json_at(report, "/process/pid")),
                                  "rebuild_index");
    int64_t end_ns = int_at(stall, "/startNs") + int_at(stall, "/durationNs");

    assert_contains(page, "LatencySpike");
    assert_contains(page, format("Some requests to %s took over 500 ms.", session));

    /* A busy machine may add a stall that is nearer to the alert, and the verdict leads with that.
     */
    assert_contains(length_at(report, "/stalls") == 1 ? verdict_in(page) : page, "rebuild_index");
    cr_assert_geq(int_at(manifest_of(recording), "/frozenAt/ns") - end_ns, 30 * (int64_t)NS_PER_S);
    cr_assert_eq(length_at(session_named(session), "/triggers"), 0);
    cr_assert_eq(snapshots_of(session), 1);
}

/*
 * Two servers stand for two hosts. Alertmanager has a route for the shop's, 127.0.0.1, and none for
 * the till's, localhost, whose receiver polls.
 */
Test(sharing, a_stall_reaches_the_linked_page_by_webhook_and_by_polling) {
    daemon_start_with_hooks(upload_to("pages:pttrace"));

    const char *storage = storage_start(), *rules = read_text(source_path("etc/alerts.conf"));
    Child *shop = child_start(ARGV(program("shop"))), *till = child_start(ARGV(program("shop")));
    const char *targets = format("s/8080\"]/%s\"]\\n      - {targets: ['localhost:%s'], "
                                 "labels: {job: till}}/",
                                 child_read_line(shop), child_read_line(till));
    attach(shop, "--name", "shop", "--engine", "sample");
    attach(till, "--name", "till", "--engine", "sample");

    Mock *chat = mock_listen(mock_new(NULL));
    Receiver webhooks = receiver_start(rules);
    const char *alertmanager = alertmanager_start_with(webhooks, chat, storage);
    Receiver polling = poll_for("localhost", alertmanager, rules);

    /* One slow request among a few thousand is to fire the rule, and only after 30 s. */
    adapt("prometheus-rules.yml", "s/0.999/0.9999/; s/alert: LatencySpike/&\\n        for: 30s/");
    const char *prometheus = prometheus_start(
        adapt("prometheus.yml", format("%s; %s; s/127.0.0.1:9093/%s/; s/15s/500ms/",
                                       lead_to(webhooks), targets, alertmanager)));
    Receiver api = {.url = format("http://%s/api/v1/query", prometheus)};
    AWAIT(request(api, "", "-d", "query=count(http_request_duration_seconds_count > 50)") == 200 &&
          strstr(read_text(scratch("answer")), ",\"2\"]"));

    child_write_line(shop, "stall");
    child_write_line(till, "stall");
    assert_explains_an_old_stall(await_page(chat, storage, "127.0.0.1"), "shop");
    assert_explains_an_old_stall(await_page(chat, storage, "localhost"), "till");
    await_outcome(webhooks, "snapshot", 1);
    await_outcome(polling, "snapshot", 1);
}

Test(sharing, every_spelling_of_a_start_leads_to_the_linked_page) {
    daemon_start(upload_to("pages:pttrace"));
    attach(puppet_start(), "--name", "web");

    const char *storage = storage_start();
    Mock *chat = mock_listen(mock_new(NULL));
    const char *alertmanager = alertmanager_start_with(receiver_start(NULL), chat, storage);

    poll_for("localhost", alertmanager, "");
    for (const char *const *host = ARGV("127.0.0.1", "localhost"); *host; host++) {
        alertmanager_post(
            alertmanager, "alerts",
            format("[{'startsAt': '2024-03-01T00:29:59.999999999+05:30', 'endsAt': "
                   "'2200-01-01T00:00:00Z', 'labels': {'alertname': 'Stuck', 'host': '%s', "
                   "'pttrace': 'record', 'session': 'web'}}]",
                   *host));
        assert_contains(await_page(chat, storage, *host), "Stuck");
        assert_contains(mock_heard(chat), format("/%s/20240229T185959Z-", *host));
    }
}

static Receiver start_uploading(void) {
    write_text(scratch("rclone.conf"), "");
    ok(run("mkdir", scratch("storage")));
    daemon_start(upload_to(scratch("storage")));
    attach(puppet_start(), "--name", "web", "--label", "service=shop");
    return receiver_start("[rule all]\nlabel = service=shop\n");
}

static void fire(Receiver receiver, const char *host, const char *start, const char *fingerprint) {
    const char *body = format("{'alerts': [{'status': 'firing', 'labels': {'host': '%s'}, "
                              "'startsAt': '%s', 'fingerprint': '%s'}]}",
                              host, start, fingerprint);

    cr_assert_eq(post(receiver, requote(body)) / 100, 2);
}

static const char *uploads(void) {
    return ok(run("find", scratch("storage"), "-name", "*.html", "-printf", "%P\n"));
}

static const char *latest_incident(void) {
    return text_at(manifest_of(await_recording(1)), "/incident/id");
}

Test(sharing, an_incident_has_one_page_and_a_later_one_does_not_replace_it) {
    Receiver receiver = start_uploading();
    const char *linked = "web-1/20240301T100000Z-c6ea";

    attach(puppet_start(), "--name", "db", "--label", "service=shop");
    fire(receiver, "web-1", "2024-03-01T10:00:00.1Z", "c6ea");
    AWAIT(*uploads());

    fire(receiver, "web-1", "2024-03-01T10:00:00.2Z", "c6ea");
    await_recording(4);
    const char *later = format("%s-%s.html", linked, latest_incident());
    AWAIT(strstr(uploads(), later));

    snapshot("web");
    const char *plain = format("%s/%s.html", ok(run("uname", "-n")), latest_incident());
    AWAIT(strstr(uploads(), plain));
    assert_contains(uploads(), format("%s.html", linked));
    cr_assert_eq(strlen(uploads()), strlen(format("%s.html\n%s\n%s", linked, later, plain)), "%s",
                 uploads());
}

Test(sharing, what_an_alert_says_is_checked_before_it_names_a_file) {
    static const struct {
        const char *host, *start, *fingerprint, *complaint;
    } cases[] = {
        {"web-1", "2024-03-01T10:00:00Z", "../c6ea", "must be hexadecimal"},
        {"web-1", "2024-03-01T10:00:00Z", "c6ea\\n", "must be hexadecimal"},
        {"web-1", "yesterday", "c6ea", "must be an RFC 3339 time"},
        {"web-1", "2024-13-01T10:00:00Z", "c6ea", "invalid date"},
        {"..", "2024-03-01T10:00:00Z", "a1", "must be a host's name"},
        {"a/$(b)", "2024-03-01T10:00:00Z", "b2", "must be a host's name"},
    };
    Receiver receiver = start_uploading();
    Child *watch = watch_start();

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        fire(receiver, cases[i].host, cases[i].start, cases[i].fingerprint);
        assert_contains(text_at(watch_await(watch, "notice"), "/message"), cases[i].complaint);
    }
    cr_assert_str_empty(ok(run("ls", scratch("storage"))));
}
