/* Requests that the daemon must turn down, without disturbing anything else. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/puppet.h"

SUITE(refusals);

/* Users that need no account. */
#define AS(uid) \
    "setpriv", ("--reuid=" #uid), ("--regid=" #uid), "--clear-groups", "--pdeathsig=KILL"
#define AS_ALICE AS(61001)
#define AS_BOB AS(61002)

static char *pid_of(const Child *child) {
    return format("%d", child->pid);
}

/* The build directory may be closed to them, so they get copies of the programs. */
static Child *start_for_two_users(const char *settings) {
    if (geteuid() != 0)
        cr_skip_test("needs root, to act as two other users");

    ok(run("cp", product("ptctl"), program("puppet"), scratch("")));
    return daemon_start(format("socket-mode = 0666\n%s", settings));
}

Test(refusals, of_what_is_no_live_user_process) {
    Child *daemon = daemon_start(NULL), *bystander = puppet_start(), *zombie = puppet_start();
    const char *session = attach(bystander);

    kill(zombie->pid, SIGKILL);
    cr_assert_eq(waitid(P_PID, (id_t)zombie->pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    assert_refused(ptctl("attach", pid_of(zombie)), 1, "zombie");
    assert_refused(ptctl("attach", "2147483647"), 1, "there is no process 2147483647");
    assert_refused(ptctl("attach", pid_of(daemon)), 1, "cannot record itself");

    puppet_do(bystander, "spin");
    assert_sampled(report_of(snapshot(session)), "spin_in_main");
}

Test(refusals, of_a_kernel_thread) {
    if (access("/proc/2", F_OK) != 0 || !streq(read_text("/proc/2/comm"), "kthreadd\n"))
        cr_skip_test("this PID namespace shows no kernel thread");

    daemon_start(NULL);
    assert_refused(ptctl("attach", "2"), 1, "kernel thread");
}

Test(refusals, of_a_second_attach_and_of_bad_options) {
    daemon_start(NULL);
    Child *first = puppet_start(), *second = puppet_start();
    const char *pid = pid_of(second);

    attach(first, "--name", "web");
    assert_refused(ptctl("attach", pid_of(first)), 1, "as session web");
    assert_refused(ptctl("attach", pid, "--name", "web"), 1, "already have a session named web");
    assert_refused(ptctl("attach", pid, "--name", "123"), 1, "stands for a pid");
    assert_refused(ptctl("attach", pid, "--name", "../x"), 1, "cannot name a session");
    assert_refused(ptctl("attach", pid, "--buffer", "64G"), 1, "over the limit of 1 GiB");
    assert_refused(ptctl("attach", pid, "--engine", "sample", "--frequency", "999999"), 1,
                   "over the limit");
    assert_refused(ptctl("snapshot", "nothing"), 1, "no session named 'nothing'");
    assert_refused(ptctl("stop", pid), 1, "no session records process");
    puppet_assert_unharmed(second);
}

Test(refusals, of_an_engine_that_cannot_run) {
    if (access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0)
        cr_skip_test("this host has Intel PT");

    daemon_start(NULL);
    Child *puppet = puppet_start();
    assert_refused(ptctl("attach", pid_of(puppet), "--engine", "pt"), 1,
                   "the pt engine cannot run");
    cr_assert_str_empty(ok(ptctl("list")));
    assert_contains(ptctl("attach", pid_of(puppet), "--timing", "high").err, "has no effect");
}

Test(refusals, keep_users_apart) {
    start_for_two_users("");
    const char *client = scratch("ptctl");
    Child *puppet = target_start(ARGV(AS_ALICE, scratch("puppet")));

    assert_refused(run(AS_BOB, client, "attach", pid_of(puppet)), 1, "another user");
    const char *session = ok(run(AS_ALICE, client, "attach", pid_of(puppet)));
    puppet_do(puppet, "spin");
    const char *recording = ok(run(AS_ALICE, client, "snapshot", session));
    assert_contains(ok(run(AS_ALICE, client, "report", recording)), "spin_in_main");
    cr_assert_neq(run(AS_ALICE, "touch", format("%s/new", recording)).status, 0);

    cr_assert_str_empty(ok(run(AS_BOB, client, "list")));
    cr_assert_str_empty(ok(run(AS_BOB, client, "recordings")));
    cr_assert_str_empty(ok(run(AS_BOB, client, "stop", "--all")));
    assert_refused(run(AS_BOB, client, "snapshot", session), 1, "no session named");
    assert_refused(run(AS_BOB, client, "report", recording), 1, "Permission denied");
    cr_assert_eq(int_at(session_named(session), "/owner"), 61001);
}

Test(refusals, of_a_process_that_is_not_dumpable) {
    start_for_two_users("");
    const char *client = scratch("ptctl");
    Child *puppet = target_start(ARGV(AS_ALICE, scratch("puppet")));
    const char *session = ok(run(AS_ALICE, client, "attach", pid_of(puppet)));

    puppet_do(puppet, "undumpable");
    cr_assert_eq(run(AS_ALICE, client, "snapshot", session).status, 1);
    assert_refused(run(AS_ALICE, client, "attach", pid_of(puppet)), 1, "not dumpable");
    cr_assert_str_empty(ok(ptctl("recordings")));

    snapshot(attach(puppet));
    puppet_assert_unharmed(puppet);
}

Test(refusals, of_a_caller_who_may_not_open_the_socket) {
    start_for_two_users("");
    cr_assert_eq(chmod(scratch("control.sock"), 0660), 0);
    assert_refused(run(AS_ALICE, scratch("ptctl"), "list"), 1, "usermod -aG pttrace");
}

Test(refusals, of_all_but_snapshots_to_the_alert_account) {
    if (geteuid() != 0)
        cr_skip_test("needs root, to act as two other users");

    const char *copy = scratch("ptctl");
    ok(run("cp", product("ptctl"), program("puppet"), scratch("")));
    daemon_start("socket-mode = 0666\nalerts-user = 61002\n");

    Child *alices = target_start(ARGV(AS_ALICE, scratch("puppet")));
    Child *own = target_start(ARGV(AS_BOB, scratch("puppet")));
    ok(run(AS_ALICE, copy, "attach", pid_of(alices), "--name", "web", "--label", "k=private"));
    assert_contains(ok(run(AS_ALICE, copy, "snapshot", "web", "--json")), "private");

    const char *told = ok(run(AS_BOB, copy, "snapshot", "web", "--json"));
    assert_contains(told, scratch("store/61001/"));
    assert_lacks(told, "private");

    assert_refused(run(AS_BOB, copy, "attach", pid_of(own)), 1, "may only");
    assert_refused(run(AS_BOB, copy, "stop", "web"), 1, "may only");
    for (const char *const *verb = ARGV("list", "recordings", "watch"); *verb; verb++)
        assert_refused(run(AS_BOB, copy, *verb), 1, "may only");
}

#define as_alice(...) run(AS_ALICE, scratch("ptctl"), __VA_ARGS__)
#define as_bob(...) run(AS_BOB, scratch("ptctl"), __VA_ARGS__)
#define alices_puppet() pid_of(target_start(ARGV(AS_ALICE, scratch("puppet"))))
#define bobs_puppet() pid_of(target_start(ARGV(AS_BOB, scratch("puppet"))))

Test(refusals, stand_when_a_name_poses_as_a_line_of_status) {
    const char *path = scratch(") (\nUid:\t61002\n");

    start_for_two_users("");
    ok(run("cp", scratch("puppet"), path));
    const char *pid = pid_of(target_start(ARGV(AS_ALICE, path)));
    assert_refused(as_bob("attach", pid), 1, "another user (uid 61001)");
    ok(as_alice("attach", pid));
}

Test(refusals, at_a_limit_leave_room_for_another_user_and_for_root) {
    start_for_two_users("max-sessions = 8\nmax-sessions-per-user = 6\n");

    for (int i = 0; i < 6; i++)
        ok(as_alice("attach", alices_puppet(), "--buffer=64K"));
    assert_refused(as_alice("attach", alices_puppet()), 1, "max-sessions-per-user = 6");
    ok(as_bob("attach", bobs_puppet()));
    assert_refused(as_bob("attach", bobs_puppet()), 1, "max-sessions = 8");
    attach(puppet_start());

    ok(as_alice("stop", "--all"));
    ok(as_bob("attach", bobs_puppet()));
}

Test(refusals, of_probes_past_a_users_limits) {
    Child *daemon = start_for_two_users("max-ring-memory-per-user = 2M\n");
    const char *pid = alices_puppet();

    assert_refused(as_alice("attach", pid, "--buffer=64K", "--on-call=main", "--on-call=exit"), 1,
                   "max-ring-memory-per-user");
    ok(as_bob("attach", bobs_puppet(), "--buffer=64K", "--on-call=main"));
    kill(daemon->pid, SIGKILL);
    child_finish(daemon);

    daemon_start("socket-mode = 0666\nmax-open-files-per-user = 2\n");
    assert_refused(as_alice("attach", pid, "--on-call=main"), 1, "max-open-files-per-user");
    assert_contains(
        json_to_line(manifest_of(ok(as_alice("snapshot", ok(as_alice("attach", pid)))))),
        "max-open-files-per-user");
}

Test(refusals, to_make_room_out_of_another_users_recordings) {
    start_for_two_users("max-store-size = 24M\nmax-store-size-per-user = 20M\n");
    const char *bobs = ok(as_bob("snapshot", ok(as_bob("attach", bobs_puppet()))));
    const char *first = NULL;

    /* Each round stores a binary that no other recording shares. */
    for (int i = 0; i < 5; i++) {
        const char *path = scratch(format("large-%d", i));

        ok(run("cp", scratch("puppet"), path));
        cr_assert_eq(truncate(path, (off_t)(5 * MIB) + i), 0);
        const char *session = ok(as_alice("attach", pid_of(target_start(ARGV(AS_ALICE, path)))));
        const char *recording = ok(as_alice("stop", "--snapshot", session));
        first = first ?: recording;
    }
    cr_assert_neq(access(first, F_OK), 0);
    ok(as_bob("report", bobs));
}

Test(refusals, to_remove_what_is_not_the_callers_own_recording) {
    start_for_two_users("");
    const char *alices = ok(as_alice("snapshot", ok(as_alice("attach", alices_puppet()))));
    const char *bobs = ok(as_bob("snapshot", ok(as_bob("attach", bobs_puppet()))));
    const char *name = path_basename(alices);

    write_text(scratch("canary"), "root's");
    cr_assert_eq(symlink(scratch("canary"), scratch("link")), 0);
    for (const char *const *path = ARGV(
             alices, name, format("../61001/%s", name), format("%s/../../61001/%s", bobs, name),
             scratch("store/61002/.."), scratch("canary"), scratch("link"));
         *path; path++)
        assert_refused(as_bob("rm", *path), 1, "no recording");
    cr_assert_str_eq(read_text(scratch("link")), "root's");
    ok(as_alice("report", alices));

    ok(as_bob("rm", bobs));
    ok(ptctl("rm", alices));
    cr_assert_str_empty(ok(ptctl("recordings")));
}

/* The daemon takes no destination at all: ptctl writes, and the store is closed to its readers. */
Test(refusals, to_write_where_the_caller_could_not) {
    start_for_two_users("");
    const char *recording = ok(as_alice("snapshot", ok(as_alice("attach", alices_puppet()))));
    const char *canary = scratch("canary"), *soft = scratch("own/soft"),
               *hard = scratch("own/hard");

    ok(run("install", "-d", "-o", "61001", scratch("own")));
    write_text(canary, "root's");
    cr_assert(symlink(canary, soft) == 0 && link(canary, hard) == 0);
    for (const char *const *path = ARGV(canary, soft, hard); *path; path++)
        as_alice("decode", recording, "-o", *path);
    cr_assert_str_eq(read_text(canary), "root's");
    ok(as_alice("decode", recording, "-o", scratch("own/trace")));

    for (const char *const *in = ARGV("store", "store/61001", "store/61001/.images"); *in; in++)
        assert_refused(run(AS_ALICE, "ln", "-s", canary, scratch(*in)), 1, "Permission denied");
}
