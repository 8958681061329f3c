/* Trees of processes and cgroups as groups, and their recordings as incidents. */
#include <inttypes.h>
#include <signal.h>

#include "tests/system/verdict.h"

SUITE(groups);

#define AS_ALICE \
    "/usr/bin/setpriv", "--reuid=61001", "--regid=61001", "--clear-groups", "--pdeathsig=KILL"

static Child *start_family(void) {
    return target_start(ARGV("env", "-C", scratch(""), program("family")));
}

static pid_t order(Child *family, const char *line) {
    child_write_line(family, line);
    return (pid_t)strtol(child_read_line(family), NULL, 10);
}

static json_object *with_pid(json_object *list, pid_t pid) {
    return json_find(list, "pid", format("%d", pid));
}

static json_object *listed(void) {
    return json_at(parse_json(ok(ptctl("list", "--json"))), "/sessions");
}

static json_object *stored(void) {
    return json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings");
}

#define incident(...) json_at(parse_json(snapshot(__VA_ARGS__, "--json")), "/recordings")

static const char *path_of(json_object *recordings, pid_t pid) {
    cr_assert_not_null(with_pid(recordings, pid), "no recording of %d in %s", pid,
                       json_to_line(recordings));
    return text_at(with_pid(recordings, pid), "/path");
}

/* A busy machine makes stalls of its own, whose recordings are passed over. */
static json_object *find_recording(pid_t pid, const char *reason, const char *function) {
    json_object *recordings = stored();

    for (size_t i = 0; i < json_object_array_length(recordings); i++) {
        json_object *recording = json_object_array_get_idx(recordings, i);

        if (int_at(recording, "/pid") == pid && strstr(text_at(recording, "/reason"), reason) &&
            strstr(stacks_of(text_at(recording, "/path")), function))
            return recording;
    }
    return NULL;
}

static json_object *recordings_of(const char *id) {
    return json_at(parse_json(ok(ptctl("recordings", "--incident", id, "--json"))), "/recordings");
}

/* The two recordings are written side by side. */
static json_object *await_incident_of(pid_t stalled, pid_t cause) {
    json_object *brought_in, *recordings;

    AWAIT((brought_in = find_recording(cause, "on the chain of causes", "_ledger")));
    AWAIT(with_pid(recordings = recordings_of(text_at(brought_in, "/incident")), stalled));
    return recordings;
}

static void assert_crashed_in(const char *recording, const char *function) {
    json_object *crash = json_at(report_of(recording), "/crash");

    assert_in_stack(crash, function);
    assert_in_stack(crash, "crash");
}

Test(groups, children_are_recorded_from_their_fork_however_briefly_they_live) {
    daemon_start_with_hooks("");
    Child *family = start_family();
    pid_t earlier = order(family, "stay");

    cr_assert_str_eq(attach(family, "--children"), "family");
    pid_t brief = order(family, "brief"), crashed = order(family, "crash"),
          execed = order(family, "exec");
    pid_t grandchild = order(family, "grandchild"), orphan = order(family, "orphan");

    json_object *recordings = incident("family");
    cr_assert_eq(json_object_array_length(recordings), 9);
    assert_contains(stacks_of(path_of(recordings, brief)), "start;nap_briefly;usleep");
    assert_contains(stacks_of(path_of(recordings, earlier)), "stay");
    assert_crashed_in(path_of(recordings, crashed), "crash_at_once");
    assert_crashed_in(path_of(recordings, execed), "main");
    assert_crashed_in(path_of(recordings, grandchild), "beget_crash");

    json_object *root = manifest_of(path_of(recordings, family->pid)),
                *last = manifest_of(path_of(recordings, orphan));
    cr_assert_str_eq(text_at(root, "/incident/id"), text_at(last, "/incident/id"));
    cr_assert_eq(int_at(last, "/incident/size"), 9);
    cr_assert_eq(int_at(root, "/frozenAt/ns"), int_at(last, "/frozenAt/ns"));
    cr_assert_eq(int_at(manifest_of(path_of(recordings, brief)), "/process/parentPid"),
                 family->pid);
    cr_assert_eq(length_at(manifest_of(path_of(recordings, brief)), "/gaps"), 0);

    ok(ptctl("stop", "family"));
    order(family, "stay");
    assert_refused(ptctl("snapshot", "family"), 1, "no session named");
}

Test(groups, a_fork_storm_is_folded_and_counted_and_a_crash_in_it_is_kept) {
    enum { STORM = 600 };

    daemon_start_with_hooks("");
    Child *family = start_family();
    attach(family, "--children", "--on-crash");
    order(family, format("storm %d", STORM / 2));
    pid_t crashed = order(family, "crash");
    order(family, format("storm %d", STORM / 2));
    assert_crashed_in(await_recording(1), "crash_at_once");

    Result result = ptctl("snapshot", "family", "--json");
    json_object *recordings = json_at(parse_json(ok(result)), "/recordings");
    json_object *manifest = manifest_of(path_of(recordings, family->pid));
    int64_t folded = int_at(manifest, "/foldedProcesses/0/count"), dropped = 0;
    const char *note = strstr(result.err, " processes that had exited made room");

    for (; note && note[-1] != ' '; note--)
        dropped = strtol(note - 1, NULL, 10);
    path_of(recordings, crashed);
    cr_assert_leq(json_object_array_length(recordings), 40);
    cr_assert_eq(folded + dropped + (int64_t)json_object_array_length(recordings), STORM + 2, "%s",
                 result.err);
    assert_contains(result.err,
                    format("%" PRId64 " short-lived processes (%" PRId64 " family) are folded",
                           folded, folded));
}

Test(groups, a_stall_brings_in_the_process_that_caused_it_and_no_other) {
    daemon_start_with_hooks("");
    Child *family = start_family();
    pid_t bystander = order(family, "stay");

    attach(family, "--children", "--on-stall=300ms", "--min-interval=0s");
    pid_t holder = order(family, "lock");

    json_object *recordings = await_incident_of(family->pid, holder);
    cr_assert_null(with_pid(recordings, bystander));
    assert_contains(stacks_of(path_of(recordings, holder)), "hold_ledger;work");
}

Test(groups, a_stall_that_outlasts_the_trigger_brings_in_its_cause_at_its_end) {
    daemon_start_with_hooks("");
    Child *family = start_family();

    attach(family, "--children", "--on-stall=300ms", "--min-interval=0s");
    pid_t holder = order(family, "keep");
    child_write_line(family, "await");
    AWAIT(find_recording(family->pid, "has been stalled", "await_ledger"));
    kill(holder, SIGTERM);
    assert_contains(
        ok(ptctl("report", text_at(await_incident_of(family->pid, holder), "/0/incident"))),
        "keep_ledger");
}

Test(groups, the_children_of_a_process_that_was_attached_by_pid_are_found) {
    daemon_start_with_hooks("");
    Child *shell = target_start(ARGV("sh", "-c", "\"$0\"; exit", program("family")));
    const char *children = read_text(format("/proc/%d/task/%d/children", shell->pid, shell->pid));

    ok(ptctl("attach", children));
    attach(shell, "--children");
    pid_t child = order(shell, "stay");
    AWAIT(with_pid(listed(), child));
    cr_assert_str_eq(text_at(with_pid(listed(), child), "/group"), "sh");
}

Test(groups, a_tree_and_its_orphans_outlast_the_daemon) {
    Child *daemon = daemon_start_with_hooks("");
    Child *family = start_family();

    attach(family, "--children", "--name=tree");
    pid_t orphan = order(family, "orphan");
    AWAIT(with_pid(listed(), orphan));
    kill(daemon->pid, SIGKILL);
    child_finish(daemon);
    pid_t meanwhile = order(family, "stay");

    daemon_start_with_hooks("");
    AWAIT(with_pid(listed(), orphan) && with_pid(listed(), meanwhile) &&
          with_pid(listed(), family->pid));
    pid_t brief = order(family, "brief");
    assert_contains(stacks_of(path_of(incident("tree"), brief)), "nap_briefly");
}

Test(groups, a_child_that_its_owner_may_not_see_leaves_nothing) {
    ok(run("cp", product("ptctl"), program("family"), scratch("")));
    daemon_start_with_hooks("socket-mode = 0666");
    Child *family = target_start(ARGV(AS_ALICE, scratch("family")));
    Child *roots = start_family();

    assert_refused(
        run(AS_ALICE, scratch("ptctl"), "attach", "--children", format("%d", roots->pid)), 1,
        "belongs to another user");
    ok(run(AS_ALICE, scratch("ptctl"), "attach", "--children", format("%d", family->pid)));
    pid_t secret = order(family, "secret"), open = order(family, "crash");

    json_object *recordings = incident("family");
    assert_crashed_in(path_of(recordings, open), "crash_at_once");
    cr_assert_null(with_pid(recordings, secret));
}

Test(groups, without_hooks_a_child_that_stays_is_found_and_the_limit_is_told) {
    daemon_start("hooks = no");
    Child *family = start_family();
    Result attached = ptctl("attach", format("%d", family->pid), "--children");

    assert_contains(attached.err, "only once it has lived for 50 ms");
    pid_t child = order(family, "stay");
    AWAIT(with_pid(listed(), child));
    cr_assert_str_eq(text_at(with_pid(listed(), child), "/group"), ok(attached));
}

Test(groups, run_records_a_commands_children) {
    daemon_start_with_hooks("");
    Result result = ptctl(
        "run", "--children", "--json", "--", "sh", "-c",
        format("for i in $(seq 80); do /bin/false; done; %s crash; exit 3", program("family")));
    json_object *recordings = json_at(parse_json(result.out), "/recordings");

    cr_assert_eq(result.status, 3);
    cr_assert_not_null(json_find(recordings, "process", "sh"));
    assert_contains(result.err, "are folded together");
    assert_crashed_in(text_at(json_find(recordings, "process", "family"), "/path"), "main");
    cr_assert_eq(json_object_array_length(listed()), 0);
}

Test(groups, a_tree_ends_with_its_last_session) {
    daemon_start_with_hooks("grace-period = 100ms");
    Child *family = start_family();

    attach(family, "--children");
    assert_refused(ptctl("attach", "--children", format("%d", family->pid)), 1,
                   "already being recorded, as family");
    cr_assert_str_eq(attach(start_family(), "--children"), "family.2");
    child_finish(family);
    AWAIT(!with_pid(listed(), family->pid));
    AWAIT(strstr(ptctl("arm", "family", "--on-stall=1s").err, "no session named"));
}

Test(groups, a_note_is_printed_once_for_several_pids) {
    daemon_start(NULL);
    Result result =
        ptctl("attach", format("%d", start_family()->pid), format("%d", start_family()->pid));

    ok(result);
    assert_contains(result.err, "using the ");
    assert_lacks(strstr(result.err, "using the ") + 1, "using the ");
}

Test(groups, the_command_after_a_recording_knows_its_incident) {
    daemon_start_with_hooks(format(
        "after-recording = /bin/sh -c 'echo $PTTRACE_INCIDENT $(ls $PTTRACE_RECORDING/.. | grep -c family) > %s$PTTRACE_INCIDENT_INDEX'",
        scratch("run")));
    Child *family = start_family();

    order(family, "stay");
    attach(family, "--children");
    const char *expected = format("%s 2\n", text_at(incident("family"), "/0/incident"));
    for (const char *const *name = ARGV("run1", "run2"); *name; name++)
        AWAIT(access(scratch(*name), F_OK) == 0 && *read_text(scratch(*name)));
    cr_assert_str_eq(read_text(scratch("run1")), expected);
}

Test(groups, bad_cgroups_and_containers_are_refused) {
    daemon_start(NULL);
    assert_refused(ptctl("attach", "--cgroup", "/a", "1"), 2, "--cgroup goes without a pid");
    assert_refused(ptctl("attach", "--cgroup", "/a", "--unit", "b"), 2, "just one of");
    assert_refused(ptctl("attach", "--cgroup", "/a/../b"), 1, "is not the path of a cgroup");
    assert_refused(ptctl("attach", "--cgroup", "sys-absent//below/"), 1,
                   "the cgroup /sys-absent/below has no processes");
    assert_refused(ptctl("attach", "--container", "web"), 1, "is not a container's ID");
    assert_refused(ptctl("attach", "--container", "docker://ABSE47"), 1, "is not a container's ID");
    assert_refused(ptctl("attach", "--container", "docker://AB5E47"), 1,
                   "the container ab5e47 has no processes");
    assert_refused(ptctl("attach", "--children"), 2, "no pid given");
    assert_refused(ptctl("attach", "--children", "2000000000"), 1, "there is no process");
    assert_refused(ptctl("snapshot", "--container", "ab5e47"), 1,
                   "no session records the container");
}
