/* The hooks see every task, and must tell each user only of their own. These run in the guest too.
 */
#include <signal.h>
#include <sys/stat.h>

#include "tests/system/waiting.h"

SUITE(history_rights);

/* Users that need no account. */
#define AS(uid) \
    "/usr/bin/setpriv", ("--reuid=" #uid), ("--regid=" #uid), "--clear-groups", "--pdeathsig=KILL"
#define AS_ALICE AS(61001)
#define AS_BOB AS(61002)

#define ptctl_as(user, ...) run(user, scratch("ptctl"), __VA_ARGS__)

/* The build directory may be closed to them, so they get copies of the programs. */
static Child *start_daemon(const char *settings) {
    ok(run("cp", "-f", product("ptctl"), program("waits"), scratch("")));
    return daemon_start_with_hooks(format("socket-mode = 0666\n%s", settings));
}

typedef struct Recorded {
    Child *target;
    const char *session;
} Recorded;

/* It is attached in its wait for input, so the hooks have not seen that wait begin. */
static Recorded start_alices(void) {
    Child *target = target_start(ARGV(AS_ALICE, scratch("waits")));

    AWAIT(skip_prefix(read_text(format("/proc/%d/syscall", target->pid)), "0 0x0 "));
    return (Recorded){
        target, ok(ptctl_as(AS_ALICE, "attach", format("%d", target->pid), "--engine=sample"))};
}

static const char *alices_snapshot(Recorded recorded) {
    return ok(ptctl_as(AS_ALICE, "snapshot", recorded.session));
}

/* The daemon is stopped meanwhile, so that only the hooks can have noticed. */
static const char *record_around(const char *const *commands) {
    Child *daemon = start_daemon("");
    Recorded alices = start_alices();

    perform(alices.target, "stall 120");
    kill(daemon->pid, SIGSTOP);
    for (; *commands; commands++)
        cr_expect_eq(perform(alices.target, *commands), 0, "%s", *commands);
    kill(daemon->pid, SIGCONT);
    perform(alices.target, "flood 30");

    const char *recording = alices_snapshot(alices);
    cr_assert_not_null(long_wait_in(report_of(recording), "stall"));
    cr_assert_not_null(function_in(report_of(recording), "flood"));
    return recording;
}

static void assert_no_secret(const char *recording) {
    assert_lacks(stacks_of(recording), "secret_work");
    assert_contains(ok(ptctl("decode", recording, "--format=events")), "\"kind\":\"gap\"");
}

Test(history_rights, the_same_work_shows_if_nothing_is_hidden) {
    const char *recording = record_around(ARGV("secret", "map 1"));

    assert_contains(stacks_of(recording), "secret_work");
    assert_contains(json_to_line(json_at(manifest_of(recording), "/mappings")), "//anon");
}

Test(history_rights, nothing_shows_of_the_time_that_a_process_was_not_dumpable) {
    assert_no_secret(record_around(ARGV("dumpable 0", "secret", "dumpable 1")));
}

Test(history_rights, nor_does_code_that_it_mapped_then) {
    const char *shown =
        record_around(ARGV("dumpable 0", "secret", "map 1", "secret", "dumpable 1"));

    assert_lacks(json_to_line(json_at(manifest_of(shown), "/mappings")), "//anon");
}

static const char *install_setuid(void) {
    ok(run("cp", program("waits"), scratch("bobs-program")));
    cr_assert(chown(scratch("bobs-program"), 61002, 61002) == 0 &&
              chmod(scratch("bobs-program"), 04755) == 0);
    return format("exec %s", scratch("bobs-program"));
}

Test(history_rights, nothing_shows_of_a_setuid_program_or_its_mappings) {
    const char *recording = record_around(ARGV(install_setuid(), "secret", "name canary",
                                               "uid 61001", format("exec %s", scratch("waits"))));

    assert_no_secret(recording);
    assert_lacks(json_to_line(manifest_of(recording)), "bobs-program");
    assert_lacks(json_to_line(manifest_of(recording)), "canary");
}

/* It makes itself dumpable, so that only its uids tell. */
Test(history_rights, nothing_shows_of_the_time_under_another_uid) {
    assert_no_secret(record_around(ARGV(install_setuid(), "dumpable 1", "secret", "uid 61001",
                                        format("exec %s", scratch("waits")))));
}

Test(history_rights, a_waker_is_named_only_if_the_owner_could_record_it) {
    start_daemon("");
    Recorded alices = start_alices();
    Child *own = target_start(ARGV(AS_ALICE, scratch("waits"))),
          *bobs = target_start(ARGV(AS_BOB, scratch("waits")));

    perform(bobs, "name canary-name");
    const char *from_bob = pass_through_fifo(alices.target, bobs),
               *from_own = pass_through_fifo(alices.target, own);
    const char *recording = alices_snapshot(alices);
    json_object *waits = json_at(report_of(recording), "/longWaits");

    cr_assert_eq(int_at(json_find(waits, "object", from_own), "/waker/pid"), own->pid);
    cr_assert_str_eq(json_to_line(json_at(json_find(waits, "object", from_bob), "/waker")),
                     "{\"kind\":\"otherUser\"}");

    /* The program's own binary holds the text that it wrote. */
    ok(run("cp", "-r", recording, scratch("copy")));
    ok(run("rm", "-r", scratch("copy/images")));
    cr_assert_eq(run("grep", "-rq", "canary", scratch("copy")).status, 1);
    cr_assert_eq(run("grep", "-rq", "waits", scratch("copy")).status, 0);
}

Test(history_rights, so_is_the_sender_of_a_signal) {
    start_daemon("");
    Recorded by_own = start_alices(), by_root = start_alices();

    ok(run(AS_ALICE, "sh", "-c", "kill -KILL $0", format("%d", by_own.target->pid)));
    kill(by_root.target->pid, SIGKILL);
    child_finish(by_own.target);
    child_finish(by_root.target);
    cr_assert_str_eq(text_at(manifest_of(alices_snapshot(by_own)), "/death/sender/name"), "sh");
    cr_assert_str_eq(json_to_line(json_at(manifest_of(alices_snapshot(by_root)), "/death/sender")),
                     "{\"kind\":\"otherUser\"}");
}

/* Bob's worker is stopped, so his ring overflows. So do the rings of mappings, which all share. */
Test(history_rights, a_flood_loses_nothing_of_another_users) {
    exclude_other_daemons();
    Child *daemon = start_daemon("worker-timeout = 1min");
    Child *bobs = target_start(ARGV(AS_BOB, scratch("waits")));
    const char *session = ok(ptctl_as(AS_BOB, "attach", format("%d", bobs->pid), "--engine=sample",
                                      "--memory=2M", "--frequency=999"));
    pid_t worker = (pid_t)strtol(history_workers(daemon), NULL, 10);
    Recorded alices = start_alices();

    cr_assert_eq(kill(worker, SIGSTOP), 0);
    perform(bobs, "flood 200");
    kill(daemon->pid, SIGSTOP);
    perform(bobs, "map 20000");
    perform(alices.target, "secret");
    kill(daemon->pid, SIGCONT);

    json_object *report = report_of(alices_snapshot(alices));
    cr_assert_not_null(long_wait_in(report, "secret_work"));
    cr_assert_eq(int_at(report, "/gaps"), 0);
    assert_lacks(ok(ptctl_as(AS_ALICE, "list", "--json")), "lostEvents");

    kill(worker, SIGCONT);
    cr_assert_not_null(gap_in(ok(ptctl_as(AS_BOB, "snapshot", session)), "eventsLost"));
    cr_assert_gt(
        int_at(parse_json(ok(ptctl_as(AS_BOB, "list", "--json"))), "/sessions/0/lostEvents"), 0);
}

Test(history_rights, a_worker_that_its_owner_stops_holds_up_nobody_else) {
    Child *daemon = start_daemon("worker-timeout = 3s");
    Recorded alices = start_alices();
    const char *worker = history_workers(daemon);
    Child *roots = target_start(ARGV(program("waits")));
    const char *session = attach(roots, "--engine=sample");

    assert_contains(read_text(format("/proc/%s/status", worker)), "Uid:\t61001\t61001\t");
    ok(run(AS_ALICE, "kill", "-STOP", worker));
    Child *held = child_start(ARGV(AS_ALICE, scratch("ptctl"), "snapshot", alices.session));

    perform(roots, "stall 120");
    cr_assert_not_null(long_wait_in(report_of(snapshot(session)), "stall"));
    cr_assert_not_null(gap_in(ok(child_finish(held)), "historyLost"));
}

/* A wait that has not ended has a stack only by way of the process's memory. */
Test(history_rights, a_setting_keeps_workers_from_the_memory_of_a_process) {
    for (int allowed = 0; allowed < 2; allowed++) {
        Child *daemon = start_daemon(allowed ? "" : "read-memory = no");
        Recorded alices = start_alices();

        cr_assert_eq(!!strstr(stacks_of(alices_snapshot(alices)), ";main;"), allowed);
        cr_assert_eq(!!strstr(ptctl_as(AS_ALICE, "doctor").out, "read-memory = no"), !allowed);
        kill(daemon->pid, SIGTERM);
        ok(child_finish(daemon));
        remove_from_store(scratch("store"));
    }
}
