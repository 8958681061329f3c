/* Groups that need real cgroups: a container, a cgroup, and a unit that crashes as it starts. */
#include "tests/guest/support/receiver.h"
#include "tests/guest/support/unit.h"
#include "tests/system/verdict.h"

GUEST_SUITE(groups);

#define FAMILY "/opt/tests/family"
#define CONTAINER_ID "5e1f0c2d9b7a4e38a6c1d0f2b3948576e0d1c2b3a4958677f0e1d2c3b4a59687"

static pid_t order(Child *family, const char *line) {
    child_write_line(family, line);
    return (pid_t)strtol(child_read_line(family), NULL, 10);
}

static const char *path_of(json_object *recording) {
    cr_assert_not_null(recording);
    return text_at(recording, "/path");
}

static void assert_crashed_in(const char *recording, const char *function) {
    json_object *crash = json_at(report_of(recording), "/crash");

    assert_in_stack(crash, function);
    assert_in_stack(crash, "crash");
}

static json_object *recordings(void) {
    return json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings");
}

Test(groups, a_unit_that_crashes_as_it_starts_is_recorded_with_names) {
    pid_t first = start_service("brittle", "User=alice");

    ok(ptctl_as(ALICE, "attach", "--unit", "brittle", "--engine", "sample"));
    define_service("brittle", "User=alice\nExecStart=\nExecStart=" FAMILY " crash");
    systemctl("daemon-reload");
    run("systemctl", "restart", "brittle");

    json_object *recording = NULL;
    AWAIT((recording = json_find(recordings(), "process", "family")));
    cr_assert_neq(int_at(recording, "/pid"), first);
    cr_assert_str_eq(text_at(recording, "/reason"), "brittle.service failed");
    assert_crashed_in(path_of(recording), "main");
}

static void remove_container(_unused_ void *unused) {
    run("crun", "delete", "--force", CONTAINER_ID);
}

/* The program has a path in there that the host lacks. */
static Child *start_container(void) {
    const char *root = scratch("bundle/root");

    ok(run("mkdir", "-p", format("%s/app", root), format("%s/dev", root), format("%s/proc", root)));
    ok(run("cp", FAMILY, format("%s/app/server", root)));
    write_text(
        scratch("bundle/config.json"),
        "{\"ociVersion\": \"1.0.0\", \"root\": {\"path\": \"root\"},"
        " \"process\": {\"user\": {\"uid\": 0, \"gid\": 0}, \"args\": [\"/app/server\"], \"cwd\": \"/\"},"
        " \"mounts\": [{\"destination\": \"/proc\", \"type\": \"proc\", \"source\": \"proc\"},"
        " {\"destination\": \"/lib\", \"source\": \"/usr/lib\", \"options\": [\"bind\", \"ro\"]},"
        " {\"destination\": \"/lib64\", \"source\": \"/usr/lib64\", \"options\": [\"bind\", \"ro\"]}],"
        " \"linux\": {\"cgroupsPath\": \"/machine.slice/libpod-" CONTAINER_ID ".scope\","
        " \"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"mount\"}, {\"type\": \"cgroup\"}]}}");
    at_teardown(remove_container, CONTAINER_ID);
    return target_start(ARGV("crun", "--cgroup-manager=cgroupfs", "run", "--bundle",
                             scratch("bundle"), CONTAINER_ID));
}

Test(groups, a_container_is_recorded_by_the_start_of_its_id_with_names) {
    Child *container = start_container();

    cr_assert_str_eq(ok(ptctl("attach", "--container", "5E1F0C", "--engine", "sample")),
                     "container-5e1f0c");
    systemctl("restart", "pttraced");
    AWAIT(json_object_array_length(sessions()) == 1);
    pid_t inner_pid = order(container, "exec");

    json_object *made =
        json_at(parse_json(snapshot("--container", CONTAINER_ID, "--json")), "/recordings");
    cr_assert_eq(json_object_array_length(made), 2);
    for (size_t i = 0; i < 2; i++) {
        const char *recording = path_of(json_object_array_get_idx(made, i));

        if (int_at(manifest_of(recording), "/process/innerPid") == inner_pid)
            assert_crashed_in(recording, "main");
        else
            assert_contains(stacks_of(recording), "main");
    }
    cr_assert_not_null(json_find(made, "process", "exe"));

    start_receiver("");
    fire("container", "containerd://" CONTAINER_ID);
    AWAIT(json_find(recordings(), "reason", "alert Stuck"));
    ok(ptctl("stop", "--container", "5e1f"));
    cr_assert_eq(json_object_array_length(sessions()), 0);
}

Test(groups, a_cgroup_has_what_is_below_it_and_only_its_owners_processes) {
    pid_t alices = start_service("mine", "User=alice\nSlice=shop-eu.slice");
    start_service("theirs", "User=bob\nSlice=shop.slice");
    pid_t outside = start_service("outside", "User=alice");

    cr_assert_str_eq(ok(ptctl_as(ALICE, "attach", "--cgroup", "/sys/fs/cgroup/shop.slice/",
                                 "--engine", "sample")),
                     "shop");
    pid_t worker = add_worker(alices);
    pid_t bobs = restart("theirs");
    cr_assert(session_of(alices) && !session_of(bobs) && !session_of(outside));

    json_object *made =
        json_at(parse_json(ok(ptctl_as(ALICE, "snapshot", "--cgroup", "shop.slice", "--json"))),
                "/recordings");
    cr_assert_eq(json_object_array_length(made), 2);
    cr_assert_not_null(json_find(made, "pid", format("%d", worker)));
}

/* Intel PT needs an event for each thread, which only a session can open. */
Test(groups, with_pt_a_child_has_its_history_from_the_fork_and_a_gap_in_its_calls) {
    Child *family = target_start(ARGV(FAMILY));

    attach(family, "--children", "--engine", "pt");
    pid_t child = order(family, "stay"), crashed = order(family, "crash");
    snapshot("family");
    cr_assert_not_null(gap_in(path_of(recording_of(child)), "ptPaused"));
    assert_crashed_in(path_of(recording_of(crashed)), "crash_at_once");
}
