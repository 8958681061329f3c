/* Who may see what, with real accounts. Each refusal has a permitted case beside it. */
#include <sys/stat.h>

#include "tests/guest/support/puppet.h"

GUEST_SUITE(access);

static size_t count_as(const char *user, const char *command, const char *list) {
    return length_at(parse_json(ok(ptctl_as(user, command, "--json"))), list);
}

static bool is_traced(Puppet *puppet) {
    return puppet_do(puppet, VERB_DESCRIBE).device.tracing;
}

Test(access, the_socket_is_for_the_group_alone) {
    assert_refused(ptctl_as(CAROL, "list"), 1, "group");
    ok(ptctl_as(ALICE, "list"));
}

Test(access, another_users_process_is_refused) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    assert_refused(try_attach_pt(BOB, &puppet), 1, "another user");
    assert_refused(ptctl_as(BOB, "attach", "1"), 1, "another user");
    cr_assert_not(is_traced(&puppet));

    attach_pt(ALICE, &puppet);
    cr_assert(is_traced(&puppet));
}

Test(access, root_may_trace_anyone) {
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);
    const char *session = attach_pt("root", &puppet);

    puppet_play(&puppet, 0);
    assert_calls(events_as("root", snapshot_as("root", session)), puppet.pid, DYNAMIC_SCENE);
}

Test(access, a_session_is_its_owners_alone) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    cr_assert_eq(count_as(BOB, "list", "/sessions"), 0);
    assert_refused(ptctl_as(BOB, "snapshot", session), 1, session);
    assert_refused(ptctl_as(BOB, "snapshot", puppet.pid_text), 1, puppet.pid_text);
    assert_refused(ptctl_as(BOB, "stop", session), 1, session);
    ptctl_as(BOB, "stop", "--all");

    cr_assert(is_traced(&puppet));
    cr_assert_eq(count_as(ALICE, "list", "/sessions"), 1);
    cr_assert_eq(count_as("root", "list", "/sessions"), 1);
    ok(ptctl_as(ALICE, "stop", session));
}

Test(access, a_recording_is_its_owners_alone) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    puppet_play(&puppet, 0);
    const char *recording = snapshot_as(ALICE, session);
    const char *ring = format("%s/threads/%d/auxdata.bin", recording, puppet.pid);

    assert_lacks(ok(ptctl_as(BOB, "recordings", "--json")), recording);
    assert_refused(ptctl_as(BOB, "report", recording), 1, "Permission denied");
    assert_refused(run(AS(BOB), "cat", ring), 1, "Permission denied");
    assert_lacks(run(AS(BOB), "find", "/var/lib/pttrace").out, session);

    assert_contains(ok(ptctl_as(ALICE, "recordings", "--json")), recording);
    ok(run(AS(ALICE), "cat", ring));
    assert_refused(run(AS(ALICE), "rm", "-f", ring), 1, "Permission denied");
}

Test(access, a_target_that_is_not_dumpable_is_refused) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    puppet_do(&puppet, VERB_HIDE);
    assert_refused(try_attach_pt(ALICE, &puppet), 1, "dumpable");
    cr_assert_not(is_traced(&puppet));
}

Test(access, a_target_that_stops_being_dumpable_yields_nothing_more) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    puppet_play(&puppet, 0);
    snapshot_as(ALICE, session);
    size_t recordings = count_as(ALICE, "recordings", "/recordings");

    puppet_do(&puppet, VERB_HIDE);
    puppet_play(&puppet, 0);
    assert_refused(ptctl_as(ALICE, "snapshot", session), 1, "dumpable");

    /* Nor does the refusal lapse when there is no longer a process to ask. */
    puppet_exit(&puppet);
    cr_assert_eq(ptctl_as(ALICE, "snapshot", session).status, 1);
    cr_assert_eq(count_as(ALICE, "recordings", "/recordings"), recordings);
}

#define SETUID_PUPPET "/opt/tests/setuid-puppet"

Test(access, a_setuid_exec_yields_nothing) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet);

    ok(run("install", "-o", BOB, "-m", "4755", DYNAMIC_PUPPET, SETUID_PUPPET));
    puppet_play(&puppet, 0);
    uid_t alice = puppet_do(&puppet, VERB_DESCRIBE).euid;
    cr_assert_neq(puppet_do(&puppet, VERB_EXEC, .path = SETUID_PUPPET).euid, alice);
    puppet_play(&puppet, 0);

    cr_assert_eq(ptctl_as(ALICE, "snapshot", session).status, 1);
    cr_assert_not(is_traced(&puppet));
    puppet_exit(&puppet);

    /* What came before the exec is Alice's to see, if the daemon has kept it. */
    Result after_exit = ptctl_as(ALICE, "snapshot", session);
    if (after_exit.status == 0) {
        const char *recording = ok(after_exit);

        assert_calls(events_as(ALICE, recording), puppet.pid, STATIC_SCENE);
        assert_lacks(json_to_line(json_at(manifest_of(recording), "/mappings")), "setuid-puppet");
    }
}

/* Under this setting, the kernel would keep tracing across a setuid exec. */
Test(access, only_root_may_trace_while_setuid_programs_are_dumpable) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

    set_for_test("/proc/sys/fs/suid_dumpable", "1");
    assert_refused(try_attach_pt(ALICE, &puppet), 1, "fs.suid_dumpable");
    attach_pt("root", &puppet);
}

Test(access, a_caller_in_another_namespace_is_refused) {
    assert_refused(run(AS(ALICE), "unshare", "--map-root-user", PTCTL, "list"), 1, "namespace");
    assert_refused(run("unshare", "--pid", "--fork", AS(ALICE), PTCTL, "list"), 1, "namespace");
    ok(run("unshare", "--mount", AS(ALICE), PTCTL, "list"));
}
