/* The processes that open users' files, caught in the act. */
#include <sys/stat.h>

#include "tests/guest/support/stall.h"

GUEST_SUITE(workers);

Test(workers, have_the_callers_rights_and_nothing_of_the_daemons) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    Stall *stall = stall_snapshot(&puppet, attach_pt(ALICE, &puppet));
    const char *home = format("/proc/%d", stall->worker);
    const char *status = read_text(format("%s/status", home));

    /* With these there is no way back to root. */
    assert_contains(status, "\nUid:\t1001\t1001\t1001\t1001\nGid:\t1001\t1001\t1001\t1001\n");
    assert_contains(status, ok(run(AS(ALICE), "grep", "^Groups:", "/proc/self/status")));
    for (const char *const *set = ARGV("Inh", "Prm", "Eff", "Amb"); *set; set++)
        assert_contains(status, format("Cap%s:\t0000000000000000", *set));
    assert_contains(status, "NoNewPrivs:\t1");

    const char *descriptors = ok(run("ls", "-l", format("%s/fd", home)));
    cr_assert_eq(strstr(descriptors, "socket:"), strstr(descriptors, " 3 -> ") + strlen(" 3 -> "));
    assert_lacks(strstr(descriptors, "socket:") + 1, "socket:");
    assert_lacks(descriptors, "anon_inode");
    assert_lacks(descriptors, "/var/lib/pttrace");
    cr_assert_eq(read_file(format("%s/environ", home)).size, 0);
    assert_refused(run(AS(ALICE), "cat", format("%s/maps", home)), 1, "Permission denied");

    stall_end(stall);
    assert_contains(read_text(format("%s/perf.map", ok(child_finish(stall->client)))), "stalled");
}

Test(workers, one_that_stalls_is_killed_and_holds_up_nobody_else) {
    Puppet alices = puppet_start(ALICE, STATIC_PUPPET), bobs = puppet_start(BOB, STATIC_PUPPET);
    const char *bobs_session = attach_pt(BOB, &bobs);
    Stall *stall = stall_snapshot(&alices, attach_pt(ALICE, &alices));

    snapshot_as(BOB, bobs_session);
    cr_assert_not(stall_worker_is_killed(stall), "Bob was served only after the deadline");

    const char *recording = ok(child_finish(stall->client));
    assert_contains(json_to_line(manifest_of(recording)), "worker-timeout");
    cr_assert(stall_worker_is_killed(stall));
}
