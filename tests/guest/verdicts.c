/* Stalls and deaths that need a cgroup or the pt engine. tests/system/ has the others. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/guest/support/guest.h"
#include "tests/system/verdict.h"

GUEST_SUITE(verdicts);

#define CGROUP "/sys/fs/cgroup/incident"

static void remove_cgroup(_unused_ void *unused) {
    write_text(CGROUP "/cgroup.kill", "1");
    AWAIT(rmdir(CGROUP) == 0);
}

static void confine(const Child *target) {
    write_text("/sys/fs/cgroup/cgroup.subtree_control", "+cpu +memory");
    cr_assert_eq(mkdir(CGROUP, 0755), 0);
    at_teardown(remove_cgroup, scratch(""));
    write_text(CGROUP "/cgroup.procs", format("%d", target->pid));
}

/* For longer than an emulated machine keeps a thread waiting by itself. */
static const char *record_under(const char *file, const char *during, const char *after) {
    Outage outage = outage_start(program("outage"), ARGV("--engine=sample"));
    Child *clock = target_start(ARGV(program("waits")));

    confine(outage.target);
    write_text(file, during);
    perform(clock, "stall 3000");
    write_text(file, after);
    outage_play(outage, "warm");
    return outage_finish(outage);
}

static void assert_first_lines_have(const char *recording, const char *word) {
    assert_contains(ok(run("sh", "-c", "\"$0\" report \"$1\" | head -n 24", PTCTL, recording)),
                    word);
}

Test(verdicts, the_installed_service_has_the_hooks) {
    assert_contains(ptctl("doctor").out, "shared hooks, with no perf event");
}

Test(verdicts, a_quota_is_named) {
    const char *recording = record_under(CGROUP "/cpu.max", "20000 1000000", "max");

    cr_assert_str_eq(text_at(root_cause(stall_with(recording, "server", "throttled")), "/state"),
                     "throttled");
    assert_first_lines_have(recording, "quota");
}

Test(verdicts, a_freeze_is_named) {
    const char *recording = record_under(CGROUP "/cgroup.freeze", "1", "0");

    cr_assert_str_eq(text_at(root_cause(stall_with(recording, "server", "frozen")), "/state"),
                     "frozen");
    assert_first_lines_have(recording, "frozen");
}

Test(verdicts, the_oom_killer_is_named_with_the_growth_before_it) {
    Child *target = target_start(ARGV(program("crashes")));
    const char *session = attach(target, "--engine=sample");

    confine(target);
    write_text(CGROUP "/memory.max", "64M");
    child_write_line(target, "hoard");
    cr_assert_eq(child_finish(target).status, 128 + SIGKILL);

    const char *recording = snapshot(session), *screen = first_screen(recording);
    cr_assert(json_object_get_boolean(json_at(report_of(recording), "/crash/oomKiller")));
    assert_contains(screen, "OOM killer");
    assert_contains(screen, " MiB");
}

/* The hooks read these from the kernel's own structures, which differ from version to version. */
Test(verdicts, a_peer_in_epoll_and_in_poll) {
    Outage outage = outage_start(program("outage"), ARGV("--engine=sample"));
    const char *peer = format("tcp 127.0.0.1:%jd", perform(outage.target, "port"));

    outage_play(outage, "epoll");
    outage_play(outage, "poll");

    json_object *report = report_of(outage_finish(outage));
    cr_assert_str_eq(text_at(long_wait_in(report, "epoll_database"), "/object"), peer);
    cr_assert_str_eq(text_at(long_wait_in(report, "poll_database"), "/object"), peer);
}

Test(verdicts, a_mutex_with_pt) {
    Outage outage = outage_start(program("outage"), ARGV("--engine=pt"));

    outage_play(outage, "mutex");
    assert_mutex_explained(outage_finish(outage));
}

Test(verdicts, a_crash_with_pt) {
    assert_segv_explained(record_ending(program("crashes"), "pt", "segv"));
}
