/* Alerts on their way from curl through pttrace-alerts to a real daemon. */
#include <signal.h>

#include "common/array.h"
#include "tests/system/webhook.h"

SUITE(alerts_delivery);

Test(alerts_delivery, labels_find_the_session_and_reach_the_manifest_as_text) {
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

Test(alerts_delivery, the_manifest_keeps_the_alerts_details) {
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

Test(alerts_delivery, details_that_are_too_long_are_cut_and_the_short_ones_kept) {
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

Test(alerts_delivery, repeats_and_resolved_ones_are_dropped) {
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

Test(alerts_delivery, grafana_may_put) {
    Receiver receiver = start_with_session(NULL);
    const char *body =
        "{\"version\": \"1\", \"orgId\": 1, \"state\": \"alerting\", \"alerts\": [{\"status\": "
        "\"firing\", \"labels\": {\"session\": \"web\"}, \"values\": {\"B\": 4.5e1}, \"imageURL\": "
        "null, \"startsAt\": \"2024-03-01T09:51:03.157076+02:00\", \"fingerprint\": \"c6ea\"}]}";

    cr_assert_eq(request(receiver, "/alerts", AUTHORIZED, "-X", "PUT", "-d", body) / 100, 2);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts_delivery, one_that_matches_nothing_is_logged_and_counted) {
    Receiver receiver = start_with_session(NULL);

    deliver(receiver,
            format("%s, %s, %s", alert("1", "'unit': 'absent'"), alert("2", "'pid': '0'"),
                   "{\"status\": \"firing\", \"labels\": {\"alertname\": \"A\\n\\u001b[2J\"}}"));
    await_outcome(receiver, "unmatched", 3);
    assert_contains(read_text(receiver.child->err_path), "alert A\\x0a\\x1b[2J: no session");
    cr_assert_eq(snapshots_of("web"), 0);
}

Test(alerts_delivery, a_storm_is_limited_and_costs_other_sessions_nothing) {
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

Test(alerts_delivery, a_matching_one_behind_thousands_of_others_is_carried_out) {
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

Test(alerts_delivery, one_that_arrives_while_its_service_restarts_is_retried) {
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
    remove_from_store(user_dir);
    write_text(user_dir, "in the way");
    return user_dir;
}

Test(alerts_delivery, one_whose_snapshot_failed_is_retried) {
    Receiver receiver = start_with_session(NULL);
    const char *user_dir = obstruct_store();

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "failed", 1);
    cr_assert_eq(unlink(user_dir), 0);
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts_delivery, one_behind_failures_that_used_up_the_rate_limit_is_retried) {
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

Test(alerts_delivery, a_repeat_is_acted_on_during_the_retries_and_after_them) {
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

Test(alerts_delivery, retries_of_the_arming_take_no_more_snapshots) {
    Receiver receiver = start_with_session("retry-for = 100ms\nrate-limit = 100\n"
                                           "[rule typo]\non-call = mian\nsnapshot = yes\n");

    deliver(receiver, alert("1", "'session': 'web'"));
    AWAIT(logged(receiver, "given up"));
    await_outcome(receiver, "failed", 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts_delivery, a_nul_or_a_malformed_alert_costs_the_others_nothing) {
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

Test(alerts_delivery, those_that_the_sender_truncated_are_logged_and_counted) {
    Receiver receiver = start_with_session(NULL);

    post(receiver,
         format("{\"truncatedAlerts\": 7, \"alerts\": [%s]}", alert("1", "'session': 'web'")));
    await_outcome(receiver, "snapshot", 1);
    await_outcome(receiver, "truncated", 7);
    cr_assert(logged(receiver, "left 7 alerts out of a webhook; raise its max_alerts"));
}

Test(alerts_delivery, a_daemon_that_is_down_or_hung_gives_503_and_the_retry_counts) {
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
