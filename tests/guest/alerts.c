/* pttrace-alerts under systemd with its unit as shipped, and what its account may do. */
#include "tests/guest/support/puppet.h"
#include "tests/guest/support/receiver.h"
#include "tests/guest/support/unit.h"

GUEST_SUITE(alerts);

/* With the group that the unit gives it. */
#define AS_RECEIVER                                                                           \
    "/usr/bin/setpriv", "--reuid", "pttrace-alerts", "--regid", "pttrace-alerts", "--groups", \
        "pttrace"

static const char *journal_of(const char *unit) {
    return run("journalctl", "--all", "--unit", unit).out;
}

Test(alerts, the_service_snapshots_a_users_pt_session_that_its_account_cannot_read) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);
    Child *watch = child_start(ARGV(AS(ALICE), PTCTL, "watch", "--json"));
    json_object *event = parse_json(child_read_line(watch));

    start_receiver("");
    cr_assert_str_eq(
        ok(run("stat", "-c", "%U", format("/proc/%s", unit_property(SERVICE, "MainPID")))),
        "pttrace-alerts");
    puppet_play(&puppet, 0);
    fire("pid", puppet.pid_text);
    while (!streq(text_at(event, "/event"), "recording"))
        event = parse_json(child_read_line(watch));

    const char *recording = text_at(event, "/recording/path");
    assert_calls(events_as(ALICE, recording), puppet.pid, STATIC_SCENE);
    cr_assert_str_eq(text_at(manifest_of(recording), "/labels/alertname"), "Stuck");
    assert_contains(ok(run("wget", "-qO-", (URL "/metrics"))), "\npttrace_sessions 1\n");

    assert_refused(run(AS_RECEIVER, "cat", format("%s/manifest.json", recording)), 1,
                   "Permission denied");

    Puppet own = puppet_start_argv(ARGV(AS_RECEIVER, STATIC_PUPPET));
    assert_refused(run(AS_RECEIVER, PTCTL, "attach", own.pid_text), 1, "may only");
    assert_refused(run(AS_RECEIVER, PTCTL, "stop", session), 1, "may only");
    for (const char *const *verb = ARGV("list", "recordings", "watch"); *verb; verb++)
        assert_refused(run(AS_RECEIVER, PTCTL, *verb), 1, "may only");
}

Test(alerts, a_unit_label_finds_the_units_session) {
    systemctl("start", "systemd-journald.service");
    ok(run(PTCTL, "attach", unit_property("systemd-journald.service", "MainPID"), "--engine", "pt",
           "--name", "journal"));
    start_receiver("");
    fire("unit", "systemd-journald");
    AWAIT(strstr(journal_of(SERVICE), "Z-journal"));
}

Test(alerts, a_trigger_reaches_a_units_later_processes_and_outlives_the_daemon) {
    pid_t pid = start_service("alerted", "User=alice");

    ok(ptctl_as(ALICE, "attach", "--unit", "alerted", "--engine", "sample"));
    start_receiver("[rule stuck]\non-call = handle_request\nfor = 1h\n");
    fire("unit", "alerted");
    AWAIT(strstr(json_to_line(session_of(pid)), "handle_request"));
    assert_trigger_lasts("alerted", pid);
}

Test(alerts, near_matches_go_to_the_daemons_log_alone) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    attach_pt(ALICE, &puppet);
    start_receiver("[rule typo]\non-call = static_akt\n");
    fire("pid", puppet.pid_text);
    AWAIT(strstr(journal_of(SERVICE), "pttraced's log says why"));
    AWAIT(strstr(journal_of("pttraced.service"), "near matches: static_act"));
    assert_lacks(journal_of(SERVICE), "static_act");
}
