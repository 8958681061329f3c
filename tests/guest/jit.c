/* Generated code under the pt engine, and the perf maps of real accounts and containers. */
#include <sys/stat.h>

#include "tests/guest/support/puppet.h"

GUEST_SUITE(jit);

#define JIT_SCENE "jit_act jit_act"
#define PTRACE_SCOPE "/proc/sys/kernel/yama/ptrace_scope"

static void remove_file(void *path) {
    unlink(path);
}

static const char *map_of(const Puppet *puppet) {
    return at_teardown(remove_file, format("/tmp/perf-%d.map", puppet->pid));
}

static void perform(Puppet *puppet, CodeMemory memory) {
    map_of(puppet);
    puppet_do(puppet, VERB_GENERATE, .size = memory);
    puppet_play(puppet, 0);
}

static const char *manifest_text(const char *recording) {
    return format("%s", json_object_to_json_string(manifest_of(recording)));
}

/* How many KiB of page tables and of memory the process has. */
static const char *footprint_of(const Puppet *puppet) {
    return ok(
        run("grep", "-E", "^(VmPTE|RssAnon|RssShmem)", format("/proc/%d/status", puppet->pid)));
}

Test(jit, the_used_pages_of_large_reservations_are_saved_and_no_others_are_touched) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    perform(&puppet, MEMORY_ANONYMOUS);
    const char *session = attach_pt(ALICE, &puppet);
    puppet_play(&puppet, 0);
    perform(&puppet, MEMORY_MEMFD);

    const char *footprint = footprint_of(&puppet);
    const char *recording = snapshot_as(ALICE, session);
    cr_assert_str_eq(footprint_of(&puppet), footprint);

    assert_calls(events_as(ALICE, recording), puppet.pid, JIT_SCENE " " JIT_SCENE);
    cr_assert_eq(read_file(format("%s/images/jit", recording)).size, 4 * (size_t)getpagesize());
    assert_lacks(manifest_text(recording), "missing");
}

Test(jit, what_lies_past_the_limit_has_its_reason) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    perform(&puppet, MEMORY_VAST);
    const char *recording = snapshot_as(ALICE, session);
    assert_calls(events_as(ALICE, recording), puppet.pid, JIT_SCENE);
    assert_contains(manifest_text(recording),
                    "\"missing\": \"a snapshot searches only the first 64");
}

Test(jit, after_exit_the_last_saved_pages_serve) {
    Puppet seen = puppet_start(ALICE, STATIC_PUPPET), unseen = puppet_start(ALICE, STATIC_PUPPET);
    const char *seen_session = attach_pt(ALICE, &seen), *unseen_session = attach_pt(ALICE, &unseen);

    perform(&seen, MEMORY_ANONYMOUS);
    const char *first = snapshot_as(ALICE, seen_session);
    assert_lacks(manifest_text(first), "earlier snapshot saved");
    ok(run("rm", "-r", first));
    puppet_play(&seen, 0);
    puppet_exit(&seen);

    const char *recording = snapshot_as(ALICE, seen_session);
    assert_calls(events_as(ALICE, recording), seen.pid, JIT_SCENE " " JIT_SCENE);
    assert_contains(manifest_text(recording), "earlier snapshot saved");

    perform(&unseen, MEMORY_ANONYMOUS);
    puppet_exit(&unseen);
    assert_contains(manifest_text(snapshot_as(ALICE, unseen_session)),
                    "\"missing\": \"the process exited before");
}

Test(jit, memory_that_the_caller_may_not_read_stays_out) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    perform(&puppet, MEMORY_ANONYMOUS);
    set_for_test(PTRACE_SCOPE, "1");
    const char *recording = snapshot_as(ALICE, session);
    assert_contains(manifest_text(recording), "\"missing\": \"the kernel does not let you read");
    cr_assert_neq(access(format("%s/images/jit", recording), F_OK), 0);
}

Test(jit, a_map_that_the_caller_may_not_read_stays_out) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    perform(&puppet, MEMORY_ANONYMOUS);
    cr_assert_eq(chmod(map_of(&puppet), 0), 0);
    const char *recording = snapshot_as(ALICE, session);
    assert_contains(manifest_text(recording), "you cannot read it");
    cr_assert_neq(access(format("%s/perf.map", recording), F_OK), 0);
}

/* The container has a /tmp of its own, in which the process is pid 1. */
Test(jit, a_map_in_a_container_is_found_even_after_the_container_has_ended) {
    Puppet puppet = puppet_start_in_container(ARGV(UNSHARE, "sh", "-c",
                                                   "mount -t tmpfs none /tmp && exec \"$@\"", "sh",
                                                   AS(ALICE), STATIC_PUPPET));
    const char *session = attach_pt(ALICE, &puppet);

    perform(&puppet, MEMORY_ANONYMOUS);
    cr_assert_neq(access("/tmp/perf-1.map", F_OK), 0);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid, JIT_SCENE);

    puppet_exit(&puppet);
    assert_calls(events_as(ALICE, snapshot_as(ALICE, session)), puppet.pid, JIT_SCENE);
}
