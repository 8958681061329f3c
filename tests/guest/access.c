/* Who may see what, with real accounts. Each refusal has a permitted case beside it. */
#include <signal.h>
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

    /* This root means itself by pid 1, and must not get the host's. */
    assert_refused(run(UNSHARE, PTCTL, "attach", "1"), 1, "namespace");
    cr_assert_eq(count_as("root", "list", "/sessions"), 0);
}

static Puppet puppet_start_with_pid(const char *user, pid_t pid) {
    write_text("/proc/sys/kernel/ns_last_pid", format("%d", pid - 1));
    return puppet_start(user, STATIC_PUPPET);
}

/* The daemon checks the process and then waits for a worker, which its stopped child cannot fork.
 */
Test(access, a_pid_that_is_reused_during_the_attach_is_refused) {
    pid_t daemon = daemon_pid();
    Puppet first = puppet_start(ALICE, STATIC_PUPPET), second;
    void *spawner = suspend((pid_t)strtol(
        ok(run("sh", "-c", format("cat /proc/%d/task/*/children", daemon))), NULL, 10));
    Child *client = child_start(ARGV(AS(ALICE), PTCTL, "attach", first.pid_text, "--engine=pt"));

    AWAIT(strstr(run("ls", "-l", format("/proc/%d/fd", daemon)).out,
                 format("-> /proc/%d\n", first.pid)));
    puppet_exit(&first);
    AWAIT((second = puppet_start_with_pid(BOB, first.pid)).pid == first.pid);
    resume(spawner);

    assert_refused(child_finish(client), 1, "has exited");
    cr_assert_not(is_traced(&second));
    attach_pt(BOB, &second);
}

/* The process execs its own file, calls the probed function and is gone before the daemon looks. */
static const char *manifests_after_brief_exec(mode_t mode) {
    ok(run("install", "-o", BOB, "-m", "755", STATIC_PUPPET, SETUID_PUPPET));
    Puppet puppet = puppet_start(ALICE, SETUID_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--on-call=spin");
    void *daemon = suspend(daemon_pid());

    cr_assert_eq(chmod(SETUID_PUPPET, mode), 0);
    puppet_do(&puppet, VERB_EXEC, .path = SETUID_PUPPET);
    puppet_do(&puppet, VERB_SPIN, .size = 0x5ec);
    puppet_exit(&puppet);
    resume(daemon);

    AWAIT(strstr(ok(ptctl_as(ALICE, "list", "--json")), "exited"));
    ok(ptctl_as(ALICE, "stop", session));
    return run("sh", "-c", format("cat /var/lib/pttrace/1001/*%s*/manifest.json", session)).out;
}

/* Unlike rings, probes stay at work across such an exec. */
Test(access, a_probe_yields_nothing_after_a_setuid_exec) {
    assert_contains(manifests_after_brief_exec(0755), "\"0x5ec\"");
    assert_lacks(manifests_after_brief_exec(04755), "\"0x5ec\"");
}

#define BOBS_PUPPET "/opt/tests/bobs-puppet"

Test(access, a_binary_that_may_only_be_executed_yields_no_code) {
    ok(run("install", "-o", BOB, "-m", "755", STATIC_PUPPET, BOBS_PUPPET));
    Puppet earlier = puppet_start(ALICE, BOBS_PUPPET);

    cr_assert_eq(chmod(BOBS_PUPPET, 0711), 0);
    /* By way of env, as setpriv could still read anything. */
    Puppet later = puppet_start_argv(ARGV(AS(ALICE), "env", BOBS_PUPPET));
    assert_refused(try_attach_pt(ALICE, &later), 1, "unreadable binary");

    /* Nor does root's copy, or the process's memory, stand in for the file. */
    const char *roots = attach_pt("root", &later), *session = attach_pt(ALICE, &earlier);
    assert_contains(ok(run("ls", format("%s/images", snapshot_as("root", roots)))), "bobs-puppet");
    puppet_play(&earlier, 0);

    const char *recording = snapshot_as(ALICE, session);
    assert_contains(json_to_line(manifest_of(recording)), "you cannot read it");
    assert_lacks(ok(run("ls", format("%s/images", recording))), "bobs-puppet");
    cr_assert_eq(run("grep", "-rq", "static_act", recording).status, 1);
}

#define CANARY "for-roots-eyes-alone"

Test(access, links_lead_no_worker_to_another_file) {
    Order load = {VERB_DLOPEN, .path = "/home/alice/lib/libscene.so"};
    Puppet puppet = puppet_start(ALICE, DYNAMIC_PUPPET);

    ok(run(AS(ALICE), "install", "-D", SCENE_LIBRARY, load.path));
    puppet_obey(&puppet, &load);
    ok(run("install", "-d", "-m", "700", scratch("closed")));
    write_text(scratch("closed/libscene.so"), "1000 10 " CANARY "\n");
    write_text(scratch("closed/libscene.so (deleted)"), CANARY);
    ok(run(AS(ALICE), "sh", "-c", "rm -r $1 && ln -s $0 $1 && ln -s $0/libscene.so $2",
           scratch("closed"), "/home/alice/lib", format("/tmp/perf-%d.map", puppet.pid)));

    for (const char *const *user = ARGV(ALICE, "root"); *user; user++) {
        const char *recording =
            ok(ptctl_as(*user, "stop", "--snapshot", attach_pt(*user, &puppet)));

        cr_assert_eq(run("grep", "-rq", CANARY, recording).status, 1);
        assert_contains(json_to_line(manifest_of(recording)), ".map is not in the recording");
        assert_contains(ok(run("ls", format("%s/images", recording))), "dynamic-puppet");
    }
    ok(run("rm", "/home/alice/lib", format("/tmp/perf-%d.map", puppet.pid)));
}

/* Carol gets a session by a group that her account lacks, as if she had since been taken out. */
Test(access, a_restart_leaves_out_owners_who_have_lost_the_right) {
    Puppet kept = puppet_start(ALICE, STATIC_PUPPET), hidden = puppet_start(ALICE, STATIC_PUPPET);
    Puppet carols = puppet_start(CAROL, STATIC_PUPPET);
#define IN_GROUP "/usr/bin/setpriv", "--reuid", CAROL, "--regid", CAROL, "--groups", "pttrace"
    Puppet in_group = puppet_start_argv(ARGV(IN_GROUP, STATIC_PUPPET));

    attach_pt(ALICE, &kept);
    attach_pt(ALICE, &hidden);
    ok(run(IN_GROUP, PTCTL, "attach", carols.pid_text, in_group.pid_text, "--engine=pt"));
    systemctl("stop", "pttraced.service");
    puppet_do(&hidden, VERB_HIDE);

    cr_assert_eq(count_as("root", "list", "/sessions"), 2);
    cr_assert(is_traced(&kept) && is_traced(&in_group));
    cr_assert_not(is_traced(&hidden) || is_traced(&carols));
}
