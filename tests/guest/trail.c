/* libpttrail with real accounts, a container and the installed service. */
#include "tests/support/trail.h"
#include "tests/guest/support/puppet.h"

GUEST_SUITE(trail);

#define GUEST_SCENES "/opt/tests/trail-scenes"

static const TrailCalls *calls_as(const char *user, const char *source) {
    return calls_from(ptctl_as(user, "decode", source, "--format", "events", "-o", "-"));
}

Test(trail, a_user_records_her_own_program_and_nobody_else_can) {
    Child *target = target_start(ARGV(AS(ALICE), GUEST_SCENES, "serve"));
    const char *pid = format("%d", target->pid);

    cr_assert_neq(ptctl_as(BOB, "attach", pid, "--engine=trail").status, 0);
    const char *session = ok(ptctl_as(ALICE, "attach", pid, "--engine=trail"));
    play(target, "span=named");
    assert_outline(calls_as(ALICE, snapshot_as(ALICE, session)), "span(named(leaf))");

    const char *recording = ok(ptctl_as(ALICE, "run", "--engine=trail", GUEST_SCENES, "work=1"));
    assert_outline(calls_as(ALICE, recording), "work(step(leaf))");
}

Test(trail, a_program_in_a_container_has_its_outer_tid) {
    Child *container =
        target_start(ARGV(UNSHARE, "--kill-child", AS(ALICE), GUEST_SCENES, "serve"));
    const char *children = format("/proc/%d/task/%d/children", container->pid, container->pid);
    pid_t pid = (pid_t)strtol(read_text(children), NULL, 10);
    const char *session = ok(ptctl_as(ALICE, "attach", format("%d", pid), "--engine=trail"));

    play(container, "work=1");
    play(container, "threads=8");

    const TrailCalls *calls = calls_as(ALICE, snapshot_as(ALICE, session));
    assert_count(calls, "work", "step", 1);
    assert_count(calls, "brief", "step", 8);
    assert_count(calls, "step", "leaf", 9);
    ARRAY_FOREACH(call, &calls->all)
        if (streq(call->name, "work"))
            cr_assert_eq(call->tid, pid);
    ok(child_finish(container));
}

Test(trail, a_setuid_program_ignores_pttrail_file) {
    const char *file = scratch("open/trail"), *setting = format("PTTRAIL_FILE=%s", file);

    ok(run("install", "-d", "-m", "777", scratch("open")));
    ok(run("install", "-m", "4755", "-o", BOB, GUEST_SCENES, scratch("setuid")));

    const char *said = ok(run("env", setting, AS(ALICE), scratch("setuid"), "privilege"));
    cr_assert_str_eq(said, "raised");
    cr_assert_neq(access(file, F_OK), 0);

    ok(run("env", setting, AS(ALICE), GUEST_SCENES, "work=1"));
    assert_outline(calls_as(ALICE, file), "work(step(leaf))");
}

Test(trail, patch_sites_go_on_unless_yama_forbids_it) {
    Child *target = target_start(ARGV(AS(ALICE), "/opt/tests/trail-scenes-sites", "serve"));
    const char *pid = format("%d", target->pid);

    Result attached = ptctl_as(ALICE, "attach", pid, "--engine=trail");
    const char *session = ok(attached);
    assert_lacks(attached.err, "patch sites");
    play(target, "work=3");

    const char *recording = snapshot_as(ALICE, session);
    assert_lacks(read_text(format("%s/manifest.json", recording)), "not recorded");
    assert_count(calls_as(ALICE, recording), NULL, "leaf", 3);
    ok(ptctl_as(ALICE, "stop", session));

    set_for_test("/proc/sys/kernel/yama/ptrace_scope", "2");
    attached = ptctl_as(ALICE, "attach", pid, "--engine=trail");
    assert_contains(attached.err, "kernel.yama.ptrace_scope is 2");
    play(target, "work=3");
    assert_count(calls_as(ALICE, snapshot_as(ALICE, ok(attached))), NULL, "leaf", 0);
}
