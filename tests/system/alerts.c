/* pttrace-alerts between curl and a real daemon. */
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>

#include "common/array.h"
#include "tests/system/mock-server.h"
#include "tests/system/receiver.h"

SUITE(alerts);

#define NO_ALERTS "{\"alerts\": []}"

/* `labels` are members of a JSON object, with ' for ". */
static char *alert_with(const char *status, const char *id, const char *start, const char *labels) {
    return requote(
        format("{'status': '%s', 'fingerprint': '%s', 'startsAt': '%s', 'annotations': {},"
               " 'labels': {'alertname': 'Stuck', %s}}",
               status, id, start, labels));
}

static char *alert(const char *id, const char *labels) {
    return alert_with("firing", id, "2024-03-01T10:00:00.5Z", labels);
}

static char *webhook(const char *alerts) {
    return format("{\"version\": \"4\", \"status\": \"firing\", \"alerts\": [%s]}", alerts);
}

static void deliver(Receiver receiver, const char *alerts) {
    int status = post(receiver, webhook(alerts));

    cr_assert(status == 200 || status == 202, "%d: %s", status, read_text(scratch("answer")));
}

static Receiver start_with_session(const char *configuration) {
    start_web_session();
    return receiver_start(configuration);
}

Test(alerts, labels_find_the_session_and_reach_the_manifest_as_text) {
    Receiver receiver = start_with_session(NULL);
    Child *other = puppet_start(), *watch = watch_start();
    const char *session = attach(other);

    deliver(receiver, alert("1", format("'session': 'web', 'huge': '%09000d', "
                                        "'note': '$(x) \\u001b[2J\\n../é'",
                                        0)));
    json_object *manifest =
        manifest_of(text_at(watch_await(watch, "recording"), "/recording/path"));
    cr_assert_str_eq(text_at(manifest, "/session"), "web");
    cr_assert_str_eq(text_at(manifest, "/reason"), "alert Stuck");
    cr_assert_str_eq(text_at(manifest, "/labels/note"), "$(x) \x1b[2J\n../é");
    cr_assert_str_eq(text_at(manifest, "/labels/service"), "shop");
    assert_contains(read_text(receiver.child->err_path), "for its label huge");

    deliver(receiver, alert("2", format("'session': 'gone', 'pid': '%d'", other->pid)));
    await_outcome(receiver, "snapshot", 2);
    cr_assert_eq(snapshots_of(session), 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

/* Returns the manifest of the recording that an alert with these members makes. */
static json_object *record_with(Receiver receiver, const char *labels, const char *members) {
    Child *watch = watch_start();

    deliver(receiver, requote(format("{'status': 'firing', 'labels': {'session': 'web', %s}, %s}",
                                     labels, members)));
    return manifest_of(text_at(watch_await(watch, "recording"), "/recording/path"));
}

Test(alerts, the_manifest_keeps_the_alerts_details) {
    Receiver receiver = start_with_session(NULL);
    json_object *manifest =
        record_with(receiver, "'a': 'b'",
                    "'startsAt': '2024-03-01T12:00:00.5+02:00', 'fingerprint': 'c6ea', "
                    "'annotations': {'summary': '<b>\\n$(é)', 'count': 3, 'none': null}, "
                    "'generatorURL': 'http://127.0.0.1/graph?g0.expr=up'");

    cr_assert_str_eq(text_at(manifest, "/alert/startsAt"), "2024-03-01T12:00:00.5+02:00");
    cr_assert_str_eq(text_at(manifest, "/labels/startsAt"), "2024-03-01T12:00:00.5+02:00");
    cr_assert_str_eq(text_at(manifest, "/alert/fingerprint"), "c6ea");
    cr_assert_str_eq(text_at(manifest, "/alert/annotations/summary"), "<b>\n$(é)");
    cr_assert_str_eq(text_at(manifest, "/alert/annotations/count"), "3");
    cr_assert_str_eq(text_at(manifest, "/alert/generatorURL"), "http://127.0.0.1/graph?g0.expr=up");

    manifest = record_with(receiver, "'a': 'c'",
                           "'fingerprint': 'd7', 'annotations': [1], 'generatorURL': 5");
    cr_assert_str_eq(text_at(manifest, "/alert/fingerprint"), "d7");
    assert_lacks(read_text(receiver.child->err_path), "are cut");
}

static char *repeated(const char *piece, size_t times) {
    char *text = format("%*s", (int)(times * strlen(piece)), "");

    for (char *end = text; times > 0; times--)
        end = stpcpy(end, piece);
    return text;
}

Test(alerts, details_that_are_too_long_are_cut_and_the_short_ones_kept) {
    Receiver receiver = start_with_session(NULL);
    const char *controls = repeated("\\u0001", 8000);
    const char *members =
        format("'annotations': {'log': '%s', 'dump': '%s', 'bytes': '%s', 'summary': 'Slow'}, "
               "'generatorURL': 'http://127.0.0.1/%020000d'",
               repeated("é", 20000), controls, repeated("\xff", 20000), 0);

    /* The second has labels that take most of a call once they are escaped. */
    for (const char *const *labels = ARGV("'a': 'b'", format("'a': '%s'", controls)); *labels;
         labels++) {
        json_object *details = json_at(record_with(receiver, *labels, members), "/alert");
        const char *log = text_at(details, "/annotations/log");

        cr_assert_str_eq(text_at(details, "/annotations/summary"), "Slow");
        cr_assert_gt(strlen(log), 2000);
        cr_assert_str_eq(log + strlen(log) - strlen("é…"), "é…");
        cr_assert_null(json_object_object_get(details, "generatorURL"));
    }
    assert_contains(read_text(receiver.child->err_path), "are cut to fit");
}

Test(alerts, repeats_and_resolved_ones_are_dropped) {
    Receiver receiver = start_with_session(NULL);
    const char *web = "'session': 'web'";

    deliver(receiver, format("%s, %s", alert("1", web), alert("1", web)));
    deliver(receiver, alert_with("firing", "1", "2024-03-01T12:00:00.500+02:00", web));
    deliver(receiver, alert_with("resolved", "2", "2024-03-01T10:00:00Z", web));
    await_outcome(receiver, "snapshot", 1);
    await_outcome(receiver, "repeated", 2);
    await_outcome(receiver, "resolved", 1);

    deliver(receiver, alert_with("firing", "1", "2024-03-01T11:00:00Z", web));
    deliver(receiver, alert("", "'session': 'web', 'a': 'b'"));
    deliver(receiver, alert("", "'a': 'b', 'session': 'web'"));
    await_outcome(receiver, "snapshot", 3);
    await_outcome(receiver, "repeated", 3);
    cr_assert_eq(snapshots_of("web"), 3);
}

Test(alerts, grafana_may_put) {
    Receiver receiver = start_with_session(NULL);
    const char *body =
        "{\"version\": \"1\", \"orgId\": 1, \"state\": \"alerting\", \"alerts\": [{\"status\": "
        "\"firing\", \"labels\": {\"session\": \"web\"}, \"values\": {\"B\": 4.5e1}, \"imageURL\": "
        "null, \"startsAt\": \"2024-03-01T09:51:03.157076+02:00\", \"fingerprint\": \"c6ea\"}]}";

    cr_assert_eq(request(receiver, "/alerts", AUTHORIZED, "-X", "PUT", "-d", body) / 100, 2);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts, one_that_matches_nothing_is_logged_and_counted) {
    Receiver receiver = start_with_session(NULL);

    deliver(receiver,
            format("%s, %s, %s", alert("1", "'unit': 'absent'"), alert("2", "'pid': '0'"),
                   "{\"status\": \"firing\", \"labels\": {\"alertname\": \"A\\n\\u001b[2J\"}}"));
    await_outcome(receiver, "unmatched", 3);
    assert_contains(read_text(receiver.child->err_path), "alert A\\x0a\\x1b[2J: no session");
    cr_assert_eq(snapshots_of("web"), 0);
}

Test(alerts, a_storm_is_limited_and_costs_other_sessions_nothing) {
    Receiver receiver = start_with_session("rate-limit = 2\n");
    char *storm = alert("last", "'session': 'quiet'");

    attach(puppet_start(), "--name", "quiet");
    for (int i = 0; i < 200; i++)
        storm = format("%s, %s", alert(format("%d", i), "'session': 'web'"), storm);
    deliver(receiver, storm);
    await_outcome(receiver, "snapshot", 3);
    await_outcome(receiver, "rate_limited", 198);
    cr_assert_eq(snapshots_of("web"), 2);
    cr_assert_eq(snapshots_of("quiet"), 1);
}

static bool logged(Receiver receiver, const char *text) {
    return strstr(read_text(receiver.child->err_path), text);
}

Test(alerts, a_matching_one_behind_thousands_of_others_is_carried_out) {
    Receiver receiver = start_with_session(NULL);
    _cleanup_(array_clear) Buffer flood = {0};

    for (int i = 0; i < 6000; i++) {
        const char *one = format("%s,", alert(format("%d", i), i % 6 ? "'a': 'b'" : "'unit': 'x'"));
        cr_assert_eq(buffer_append(&flood, one, strlen(one)), 0);
    }
    deliver(receiver,
            format("%.*s%s", (int)flood.count, flood.items, alert("last", "'session': 'web'")));
    await_outcome(receiver, "snapshot", 1);
    await_outcome(receiver, "unmatched", 6000);
    await_outcome(receiver, "rate_limited", 0);
}

Test(alerts, one_that_arrives_while_its_service_restarts_is_retried) {
    Receiver receiver = start_with_session(NULL);

    deliver(receiver, alert("1", "'session': 'db'"));
    await_outcome(receiver, "unmatched", 1);
    attach(puppet_start(), "--name", "db");
    await_outcome(receiver, "snapshot", 1);

    deliver(receiver, alert("1", "'session': 'db'"));
    await_outcome(receiver, "repeated", 1);
    await_outcome(receiver, "unmatched", 1);
    cr_assert_eq(snapshots_of("db"), 1);
}

/* Returns the file that makes snapshots fail until it is removed. */
static const char *obstruct_store(void) {
    const char *user_dir = scratch(format("store/%u", geteuid()));

    snapshot("web");
    ok(run("rm", "-r", user_dir));
    write_text(user_dir, "in the way");
    return user_dir;
}

Test(alerts, one_whose_snapshot_failed_is_retried) {
    Receiver receiver = start_with_session(NULL);
    const char *user_dir = obstruct_store();

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "failed", 1);
    cr_assert_eq(unlink(user_dir), 0);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts, one_behind_failures_that_used_up_the_rate_limit_is_retried) {
    Receiver receiver = start_with_session("rate-limit = 1\nretry-for = 100ms\n");

    obstruct_store();
    deliver(receiver, format("%s, {\"status\": \"firing\", \"labels\": {\"alertname\": \"Late\", "
                             "\"session\": \"web\"}}",
                             alert("1", "'session': 'web'")));
    AWAIT(logged(receiver, "alert Late: given up after 8 retries"));
    await_outcome(receiver, "failed", 2);
    await_outcome(receiver, "rate_limited", 0);
    cr_assert_eq(metric(receiver, "pttrace_snapshot_failures_total"), 1);
}

Test(alerts, a_repeat_is_acted_on_during_the_retries_and_after_them) {
    const char *db = alert("1", "'session': 'db'");
    Receiver brief = start_with_session("retry-for = 100ms\n");
    Receiver patient = receiver_start("retry-for = 1000h\n");

    deliver(brief, db);
    deliver(patient, db);
    AWAIT(logged(brief, "alert Stuck: given up after 8 retries"));
    await_outcome(patient, "unmatched", 1);

    attach(puppet_start(), "--name", "db");
    deliver(brief, db);
    deliver(patient, db);
    await_outcome(brief, "snapshot", 1);
    await_outcome(patient, "snapshot", 1);
    cr_assert_eq(snapshots_of("db"), 2);
}

Test(alerts, retries_of_the_arming_take_no_more_snapshots) {
    Receiver receiver = start_with_session("retry-for = 100ms\nrate-limit = 100\n"
                                           "[rule typo]\non-call = mian\nsnapshot = yes\n");

    deliver(receiver, alert("1", "'session': 'web'"));
    AWAIT(logged(receiver, "given up"));
    await_outcome(receiver, "failed", 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts, a_nul_or_a_malformed_alert_costs_the_others_nothing) {
    Receiver receiver = start_with_session(NULL);
    Child *watch = watch_start();

    deliver(receiver, format("%s, {\"status\": \"firing\", \"annotations\": {\"a\": \"\\u0000\"}, "
                             "\"labels\": {\"session\": \"web\", \"b\": \"\\u0000 \\\\u0000\"}}",
                             alert("1", "'pid': 1")));
    cr_assert_str_eq(text_at(watch_await(watch, "recording"), "/recording/labels/b"),
                     "\ufffd \\u0000");
    await_outcome(receiver, "malformed", 1);
    cr_assert(logged(receiver, "alert 1: labels: the value of 'pid' is not a string"));
}

Test(alerts, those_that_the_sender_truncated_are_logged_and_counted) {
    Receiver receiver = start_with_session(NULL);

    post(receiver,
         format("{\"truncatedAlerts\": 7, \"alerts\": [%s]}", alert("1", "'session': 'web'")));
    await_outcome(receiver, "snapshot", 1);
    await_outcome(receiver, "truncated", 7);
    cr_assert(logged(receiver, "left 7 alerts out of a webhook; raise its max_alerts"));
}

static void close_socket(void *fd) {
    close((int)(intptr_t)fd);
}

static bool send_text(int fd, const char *text) {
    return send(fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

static int begin_request(Receiver receiver, const char *start) {
    uint16_t port = (uint16_t)strtoul(strrchr(receiver.url, ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    at_teardown(close_socket, (void *)(intptr_t)fd);
    cr_assert(send_text(fd, start));
    return fd;
}

static char *receive_text(int fd) {
    char text[KIB];
    ssize_t size = read(fd, text, sizeof(text));

    return format("%.*s", (int)MAX(size, 0), text);
}

static bool is_dropped(int fd) {
    return poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) > 0;
}

#define HEAD_WITH_TOKEN "POST /alerts HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer " TOKEN "\r\n"

Test(alerts, connections_without_the_token_make_way) {
    Receiver receiver = start_with_session("request-timeout = 1h\n");
    int slow[200];
    int sender = begin_request(
        receiver, format(HEAD_WITH_TOKEN "Expect: 100-continue\r\nContent-Length: %zu\r\n\r\n",
                         strlen(NO_ALERTS)));

    assert_contains(receive_text(sender), "100 Continue");
    for (size_t i = 0; i < ELEMENTSOF(slow); i++)
        slow[i] = begin_request(receiver, "POST /al");

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "snapshot", 1);
    cr_assert(is_dropped(slow[0]));
    cr_assert_not(is_dropped(slow[ELEMENTSOF(slow) - 1]));
    cr_assert(send_text(sender, NO_ALERTS));
    assert_contains(receive_text(sender), "200 OK");
}

Test(alerts, a_request_that_trickles_in_meets_its_deadline) {
    Receiver receiver = receiver_start("request-timeout = 300ms\n");
    int head = begin_request(receiver, "GET /metrics HTTP/1.1\r\nX: ");
    int body = begin_request(receiver, HEAD_WITH_TOKEN "Content-Length: 1000000\r\n\r\n");

    AWAIT(!send_text(head, "x") + !send_text(body, " ") == 2);
    cr_assert_str_empty(receive_text(head));
    cr_assert_str_empty(receive_text(body));
}

Test(alerts, a_daemon_that_is_down_or_hung_gives_503_and_the_retry_counts) {
    Receiver receiver = receiver_start(NULL);
    const char *body = webhook(alert("1", "'session': 'web'"));

    cr_assert_eq(post(receiver, body), 503);
    cr_assert_eq(metric(receiver, "pttrace_up"), 0);
    assert_lacks(read_text(scratch("answer")), "pttrace_sessions");

    Child *daemon = daemon_start(NULL);
    attach(puppet_start(), "--name", "web");
    cr_assert_eq(kill(daemon->pid, SIGSTOP), 0);
    int status = post(receiver, body);
    int64_t up = metric(receiver, "pttrace_up");
    cr_assert_eq(kill(daemon->pid, SIGCONT), 0);
    cr_assert_eq(status, 503);
    cr_assert_eq(up, 0);

    cr_assert_eq(post(receiver, body) / 100, 2);
    await_outcome(receiver, "snapshot", 1);
    await_outcome(receiver, "undelivered", 2);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts, the_first_rule_that_matches_selects_the_sessions) {
    Receiver receiver = start_with_session("\ufeff[Rule jobs]\r\n"
                                           "  Match = team = \"pay\"\r\n"
                                           "  match = alertname=Stuck\r\n"
                                           "  label = service={job}\r\n"
                                           "[rule rest]\r\n"
                                           "session = {app}-1\r\n");

    attach(puppet_start(), "--name", "db-1");
    deliver(receiver, alert("1", "'team': 'pay', 'job': 'shop', 'app': 'db'"));
    await_outcome(receiver, "snapshot", 1);
    cr_assert_eq(snapshots_of("web"), 1);

    deliver(receiver, alert("2", "'team': 'ops', 'job': 'shop', 'app': 'db'"));
    deliver(receiver, alert("3", "'team': 'pay', 'app': 'db'"));
    await_outcome(receiver, "unmatched", 1);
    cr_assert_eq(snapshots_of("db-1"), 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts, cgroups_and_containers_select_by_label_and_by_rule) {
    Receiver receiver = start_with_session("[rule by-cgroup]\nmatch = by=cgroup\ncgroup = {id}\n"
                                           "[rule by-container]\nmatch = by=container\n"
                                           "session = web\ncontainer = {id}\n");
    const char *own = ok(run("sed", "-n", "s/^0:://p", "/proc/self/cgroup"));

    deliver(receiver, alert("1", format("'cgroup': '%s'", own)));
    deliver(receiver, alert("2", format("'by': 'cgroup', 'id': '%s'", own)));
    await_outcome(receiver, "snapshot", 2);

    deliver(receiver, alert("3", "'by': 'cgroup', 'id': '/elsewhere', 'session': 'web'"));
    deliver(receiver, alert("4", "'by': 'container', 'id': '0123456789abcdef'"));
    deliver(receiver, alert("5", "'container': 'nginx'"));
    await_outcome(receiver, "unmatched", 3);

    deliver(receiver, alert("6", "'by': 'container', 'id': 'nginx'"));
    await_outcome(receiver, "failed", 1);
    cr_assert(logged(receiver, "'nginx' is not"));
    cr_assert_eq(snapshots_of("web"), 2);
}

Test(alerts, a_match_may_list_several_labels) {
    Receiver receiver =
        start_with_session("[rule list]\nmatch = a=b, c = \"d, e=f\",g=h,i,\nsession = web\n");

    deliver(receiver, alert("1", "'a': 'b', 'c': 'd, e=f'"));
    await_outcome(receiver, "unmatched", 1);
    deliver(receiver, alert("2", "'a': 'b', 'c': 'd, e=f', 'g': 'h,i'"));
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts, a_rule_arms_for_a_time_and_may_snapshot_too) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    Receiver receiver = start_with_session("[rule typo]\nmatch = a=b\non-call = spin_in_mian\n"
                                           "[rule both]\non-call = spin_in_main\nfor = 300ms\n"
                                           "snapshot = yes\n");
    Child *watch = watch_start();

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "armed", 1);
    cr_assert_eq(snapshots_of("web"), 1);
    assert_contains(text_at(watch_await(watch, "notice"), "/message"), "spin_in_main is disarmed");

    deliver(receiver, alert("2", "'session': 'web', 'a': 'b'"));
    await_outcome(receiver, "failed", 1);
}

Test(alerts, metrics_tell_what_the_daemon_holds) {
    Receiver receiver = start_with_session(NULL);
    const char *user_dir = scratch(format("store/%u", geteuid()));

    snapshot("web");
    snapshot("web");
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 1);
    if (geteuid() == 0)
        ok(ptctl("arm", "web", "--on-call=f@libnone"));
    cr_assert_eq(metric(receiver, "pttrace_triggers{state=\"waiting\"}"), geteuid() == 0);
    cr_assert_eq(metric(receiver, "pttrace_triggers{state=\"armed\"}"), 0);
    ok(run("sh", "-c", "promtool check metrics <\"$0\"", scratch("answer")));

    /* The recordings, with each binary once. */
    const char *sizes = ok(run("sh", "-c", "du -csB1 \"$0\"/* | tail -n 1", user_dir));
    cr_assert_eq(metric(receiver, "pttrace_store_bytes"), strtoll(sizes, NULL, 10));
    cr_assert_eq(metric(receiver, "pttrace_snapshot_failures_total"), 0);

    ok(run("rm", "-r", user_dir));
    write_text(user_dir, "in the way");
    cr_assert_neq(ptctl("snapshot", "web").status, 0);
    ok(ptctl("stop", "web"));
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 0);
    cr_assert_eq(metric(receiver, "pttrace_snapshots_total"), 2);
    cr_assert_eq(metric(receiver, "pttrace_snapshot_failures_total"), 1);
}

Test(alerts, metrics_keep_the_losses_and_suppressed_hits_of_ended_sessions) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    exclude_other_daemons();
    Child *daemon = daemon_start(NULL), *puppet = puppet_start();
    Receiver receiver = receiver_start(NULL);
    const char *session = attach(puppet, "--on-call", "spin_in_main", "--max-snapshots", "1");

    /* A stopped daemon leaves the side records to overflow. */
    cr_assert_eq(metric(receiver, "pttrace_losses_total"), 0);
    cr_assert_eq(kill(daemon->pid, SIGSTOP), 0);
    puppet_do(puppet, "map 20000");
    cr_assert_eq(kill(daemon->pid, SIGCONT), 0);
    while (metric(receiver, "pttrace_suppressed_hits_total") == 0)
        puppet_do(puppet, "spin");

    ok(ptctl("stop", session));
    cr_assert_gt(metric(receiver, "pttrace_suppressed_hits_total"), 0);
    cr_assert_gt(metric(receiver, "pttrace_losses_total"), 0);
}

Test(alerts, only_the_token_admits) {
    Receiver receiver = start_with_session(NULL);
    const char *body = webhook(alert("1", "'session': 'web'"));
    const char *const *wrong = ARGV("", "Bearer", "Bearer s3cret", ("Bearer " TOKEN "x"), TOKEN,
                                    ("Basic " TOKEN), format("Bearer " TOKEN "%02000d", 0));

    for (; *wrong; wrong++)
        cr_assert_eq(
            request(receiver, "/alerts", "-H", format("Authorization: %s", *wrong), "-d", body),
            401, "%s", *wrong);
    cr_assert_eq(metric(receiver, "pttrace_webhooks_refused_total{reason=\"unauthorized\"}"), 7);
    cr_assert_eq(snapshots_of("web"), 0);

    request(receiver, "/alerts", "-H", ("authorization: bearer  " TOKEN), "-d", body);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts, token_files_are_read_as_people_save_them) {
    for (const char *const *saved = ARGV(TOKEN, (TOKEN "\r\n"), ("\ufeff\n " TOKEN " \n\n"));
         *saved; saved++) {
        write_text(scratch("token"), *saved);
        cr_assert_eq(post(receiver_start(NULL), NO_ALERTS), 200);
    }

    write_text(scratch("token"), " \n");
    assert_refused(run_argv(receiver_command(NULL)), 1, "is empty");
    write_text(scratch("token"), "one\ntwo\n");
    assert_refused(run_argv(receiver_command(NULL)), 1, "one line");
    write_file(scratch("token"), "\xff\xfet\0", 4);
    assert_refused(run_argv(receiver_command(NULL)), 1, "save it as UTF-8");
    assert_refused(run(product("pttrace-alerts"), "--config", "/dev/null"), 2, "--token-file");
}

Test(alerts, bad_requests_get_4xx) {
    Receiver receiver = receiver_start(NULL);
    const char *huge = format("%s%*s", NO_ALERTS, 8 << 20, ""), *labels = "'a': 'b'";
    const char *from_file = format("@%s", scratch("body"));

    for (int i = 0; i < 300; i++)
        labels = format("%s, 'l%d': ''", labels, i);
    for (const char *const *bad =
             ARGV("", "[]", "{}", "{\"alerts\": [", webhook("1"), webhook("null"), webhook("{}"),
                  webhook(alert("1", "'pid': 1")), webhook(alert("1", labels)));
         *bad; bad++)
        cr_assert_eq(post(receiver, *bad), 400, "%s", *bad);
    assert_contains(read_text(scratch("answer")), "more than 256 labels");

    cr_assert_eq(post(receiver, huge), 413);
    for (const char *const *way = ARGV("Expect:", "Transfer-Encoding: chunked"); *way; way++)
        cr_assert_eq(
            request(receiver, "/alerts", AUTHORIZED, "-H", *way, "--data-binary", from_file), 413);
    cr_assert_eq(request(receiver, "/alerts", AUTHORIZED), 405);
    cr_assert_eq(request(receiver, "/metrics", "-d", ""), 405);
    cr_assert_eq(request(receiver, "/"), 404);
    cr_assert_eq(post(receiver, format("%.*s", 1 << 20, huge)), 200);
}

Test(alerts, tls) {
    Certificate certificate = certificate_make("receiver");
    const char *cert = certificate.path, *key = certificate.key;
    Receiver receiver = start_with_session(format("tls-cert = %s\ntls-key = %s\n", cert, key));
    Receiver plain = {.url = format("http%s", skip_prefix(receiver.url, "https"))};
    const char *body = webhook(alert("1", "'session': 'web'"));

    cr_assert_eq(post(plain, body), 0);
    cr_assert_eq(request(receiver, "/alerts", "--cacert", cert, "-d", body), 401);
    cr_assert_eq(request(receiver, "/alerts", "--cacert", cert, AUTHORIZED, "-d", body) / 100, 2);
    AWAIT(snapshots_of("web") == 1);

    assert_refused(run_argv(receiver_command(format("tls-cert = %s\n", cert))), 2, "--tls-key");
    assert_refused(run_argv(receiver_command(format("tls-cert = %s\ntls-key = %s\n", cert, cert))),
                   1, "cannot serve TLS");
}

Test(alerts, bad_settings_are_named) {
    static const struct {
        const char *text, *complaint;
    } cases[] = {
        {"\nlistne = 1\n", "alerts.conf:2: unknown key 'listne'"},
        {"[rules]\nmatch = a=b\n", "[rule NAME]"},
        {"[rule a]\nmatch = a\n", "KEY=VALUE"},
        {"[rule a]\nmatch = a=~b.*\n", "exact"},
        {"[rule a]\nmatch = a=b, c!=d\n", "alerts.conf:2: match: in 'a=b, c!=d'"},
        {"[rule a]\nmatch = a=b and c=d\n", "with commas between them"},
        {"[rule a]\nmatch = a==b\n", "exact"},
        {"[rule a]\nmatch = a='b'\n", "double quotes"},
        {"[rule a]\nmatch = a=b, a=c\n", "given twice"},
        {"[rule a]\nunit = {job\n", "braces"},
        {"[rule a]\non-slow = work\n", "alerts.conf:2: on-slow"},
        {"[rule a]\non-call = f\nfor = 0\n", "above 0"},
        {"[rule a]\nfor = 1min\n", "nothing to arm"},
        {"[rule a]\nunit = a\n[rule b]\nunit = b\n[rule a]\nunit = c\n", "two rules"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_refused(run_argv(receiver_command(cases[i].text)), 1, cases[i].complaint);

    const char *taken = skip_prefix(receiver_start(NULL).url, "http://");
    for (const char *const *address = ARGV(taken, "127.0.0.1:65536", "127.0.0.1"); *address;
         address++)
        assert_refused(run(product("pttrace-alerts"), "--token-file", scratch("token"), "--config",
                           "/dev/null", "--listen", *address),
                       1, "cannot listen on");
}

Test(alerts, a_users_receiver_counts_only_their_own) {
    if (geteuid() != 0)
        cr_skip_test("needs root, to act as another user");

    daemon_start("socket-mode = 0666\n");
    snapshot(attach(puppet_start(), "--name", "web"));
    ok(run("cp", product("pttrace-alerts"), scratch("")));
    write_text(scratch("token"), TOKEN);

    Child *child = child_start(ARGV("setpriv", "--reuid=61001", "--regid=61001", "--clear-groups",
                                    "--pdeathsig=KILL", scratch("pttrace-alerts"), "--listen", "0",
                                    "--config", "/dev/null", "--token-file", scratch("token")));
    Receiver receiver = {child, skip_prefix(child_read_line(child), "listening on ")};

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "unmatched", 1);
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 0);
    cr_assert_eq(metric(receiver, "pttrace_snapshots_total"), 0);
    cr_assert_eq(metric(receiver, "pttrace_store_bytes"), 0);
}
