/* pttraced under systemd, with the units as shipped. */
#include <signal.h>

#include "tests/guest/support/puppet.h"

GUEST_SUITE(service);

#define SERVICE "pttraced.service"
#define DROP_INS "/run/systemd/system/" SERVICE ".d"

static pid_t main_pid(void) {
    return (pid_t)strtol(unit_property(SERVICE, "MainPID"), NULL, 10);
}

Test(service, the_first_client_starts_it) {
    ok(ptctl_as(ALICE, "list"));
    systemctl("stop", SERVICE);
    cr_assert_str_eq(unit_property(SERVICE, "Result"), "success");
    cr_assert_eq(main_pid(), 0);
    cr_assert_str_eq(ok(run("stat", "-c", "%a %U %G", "/run/pttrace/control.sock")),
                     "660 root pttrace");

    ok(ptctl_as(ALICE, "list"));
    AWAIT(streq(unit_property(SERVICE, "ActiveState"), "active"));

    const char *status = read_text(format("/proc/%d/status", main_pid()));
    assert_contains(status, "NoNewPrivs:\t1");
    assert_contains(status, "Seccomp:\t2");
}

Test(service, the_journal_can_be_searched_by_session_and_pid) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    attach_pt(ALICE, &puppet, "--name", "journaled");
    const char *recording = snapshot_as(ALICE, "journaled");
    const char *pid = format("PTTRACE_PID=%d", puppet.pid);

    AWAIT(
        strstr(run("journalctl", "--all", "--unit", SERVICE, "PTTRACE_SESSION=journaled", pid).out,
               strrchr(recording, '/') + 1));
}

static void remove_drop_ins(_unused_ void *unused) {
    ok(run("rm", "-r", DROP_INS));
    systemctl("daemon-reload");
    systemctl("stop", SERVICE);
}

Test(service, the_watchdog_restarts_a_stopped_daemon) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    /* The shipped period is longer than a test should wait. A ping may be late by a quarter. */
    systemctl("start", SERVICE);
    cr_assert_str_eq(unit_property(SERVICE, "WatchdogUSec"), "30s");
    ok(run("mkdir", "-p", DROP_INS));
    at_teardown(remove_drop_ins, DROP_INS);
    write_text(DROP_INS "/impatient.conf", "[Service]\nWatchdogSec=10s\n");
    systemctl("daemon-reload");
    systemctl("restart", SERVICE);

    pid_t first = main_pid();
    const char *started = unit_property(SERVICE, "WatchdogTimestampMonotonic");
    const char *session = attach_pt(ALICE, &puppet);
    AWAIT(!streq(unit_property(SERVICE, "WatchdogTimestampMonotonic"), started));
    cr_assert_eq(main_pid(), first, "a healthy daemon was restarted");

    cr_assert_eq(kill(first, SIGSTOP), 0);
    AWAIT(streq(unit_property(SERVICE, "NRestarts"), "1"));
    AWAIT(strstr(run("journalctl", "--unit", SERVICE).out, "Watchdog timeout"));

    /* The target has come to no harm, and the new daemon has taken it up. */
    assert_contains(ok(ptctl_as(ALICE, "list")), session);
    cr_assert_neq(main_pid(), first);
    puppet_play(&puppet, 0);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid, STATIC_SCENE);
}

/* The unit hides /home and /tmp from the daemon, but not from its view through the target. */
Test(service, binaries_in_a_home_and_in_tmp_are_found) {
    Order load = {VERB_DLOPEN, .path = "/tmp/libscene.so"};

    ok(run(AS(ALICE), "install", "-m", "700", DYNAMIC_PUPPET, "/home/alice/app"));
    ok(run(AS(ALICE), "install", "-m", "700", SCENE_LIBRARY, load.path));

    Puppet puppet = puppet_start(ALICE, "/home/alice/app");
    const char *session = attach_pt(ALICE, &puppet);
    puppet_play(&puppet, 0);
    puppet_obey(&puppet, &load);
    puppet_play(&puppet, 0);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid,
                 DYNAMIC_SCENE " " LIBRARY_SCENE);
}

Test(service, sampling_works_at_debians_perf_event_paranoid) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);

    cr_assert_str_eq(read_text("/proc/sys/kernel/perf_event_paranoid"), "3\n");
    const char *session = ok(ptctl_as(ALICE, "attach", puppet.pid_text, "--engine", "sample"));
    puppet_do(&puppet, VERB_SPIN, .size = 300 * NS_PER_MS);

    json_object *report =
        parse_json(ok(ptctl_as(ALICE, "report", "--json", snapshot_as(ALICE, session))));
    cr_assert_gt(int_at(function_in(report, "spin"), "/samples"), 0);
    cr_assert_gt(int_at(function_in(report, "main"), "/totalNs"), 0);
    cr_assert_not(puppet_do(&puppet, VERB_DESCRIBE).device.tracing);
}
