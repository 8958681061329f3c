/* Perf maps, from the process's /tmp to the names in a report. */
#include <sys/stat.h>

#include "tests/system/sampling.h"

SUITE(jit);

#define SECRET "1000 10 secret\n"

static void remove_file(void *path) {
    unlink(path);
}

static const char *map_of(const Child *child) {
    return at_teardown(remove_file, format("/tmp/perf-%d.map", child->pid));
}

/*
 * Node writes a log of its own to its working directory. innerLoop() is called only once, as a
 * sample in the prologue or epilogue of JIT code misses the caller.
 */
static Child *start_node(void) {
    write_text(scratch("busy.js"),
               "function innerLoop() {\n"
               "  let x = 0\n"
               "  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 2e5;)\n"
               "    for (let n = 1e6; n--;) x = (x * 31 + n) | 0\n"
               "  return x\n"
               "}\n"
               "function outerLoop() { globalThis.sink = innerLoop() }\n"
               "process.stdin.on('data', () => { outerLoop(); console.log(0) })\n"
               "console.log('ready')\n");
    return target_start(ARGV("env", "-C", scratch(""), "node", "--perf-basic-prof",
                             "--interpreted-frames-native-stack", "--no-turbo-inlining",
                             "busy.js"));
}

Test(jit, node_has_its_javascript_named_also_after_exit) {
    daemon_start(NULL);
    Child *node = start_node();
    const char *map = map_of(node);
    const char *session = attach(node, "--engine", "sample", "--frequency", "499");

    perform(node, "go");
    ok(child_finish(node));
    const char *recording = snapshot(session);
    cr_assert_str_eq(read_text(format("%s/perf.map", recording)), read_text(map));
    cr_assert_eq(unlink(map), 0);

    Result report = ptctl("report", recording);
    assert_contains(ok(report), "innerLoop ");
    assert_lacks(report.err, "skipped");
    assert_stacks(stacks_of(recording), "innerLoop ", "outerLoop ", 10);
}

static const char *start_session(const char **ret_map) {
    daemon_start(NULL);
    Child *child = target_start(ARGV("sh", "-c", "echo ready; read line"));

    *ret_map = map_of(child);
    return attach(child, "--engine", "sample");
}

static void assert_left_out(const char *session, const char *why) {
    const char *recording = snapshot(session);

    cr_assert_neq(access(format("%s/perf.map", recording), F_OK), 0);
    assert_contains(json_to_line(json_at(manifest_of(recording), "/notes")), why);
}

static void assert_saved(const char *session) {
    cr_assert_str_eq(read_text(format("%s/perf.map", snapshot(session))), SECRET);
}

Test(jit, a_link_a_fifo_or_a_huge_file_costs_only_the_names) {
    const char *map, *session = start_session(&map);

    assert_lacks(json_to_line(manifest_of(snapshot(session))), ".map");

    write_text(scratch("canary"), SECRET);
    cr_assert_eq(symlink(scratch("canary"), map), 0);
    assert_left_out(session, "is a symbolic link");

    cr_assert(unlink(map) == 0 && mkfifo(map, 0600) == 0);
    assert_left_out(session, "not a regular file");

    cr_assert_eq(unlink(map), 0);
    write_text(map, SECRET);
    assert_saved(session);

    cr_assert_eq(truncate(map, 128 * MIB + 1), 0);
    assert_left_out(session, "over the limit of 128");
}

Test(jit, another_users_map_is_left_out) {
    if (geteuid() != 0)
        cr_skip_test("only root can give a file away");

    const char *map, *session = start_session(&map);
    write_text(map, SECRET);
    assert_saved(session);

    cr_assert_eq(chown(map, 65534, 65534), 0);
    assert_left_out(session, "belongs to uid 65534");
}

Test(jit, trouble_with_a_map_is_told_once) {
    const char *map, *session = start_session(&map);

    write_text(map, SECRET "nonsense\n2000 1");
    const char *recording = snapshot(session);
    Result result = ptctl("report", recording);
    ok(result);
    assert_contains(result.err, "perf.map: skipped 2 lines");
    cr_assert_eq(count_lines(result.err, "skipped"), 1);

    assert_lacks(ptctl("report", recording, "--perf-map", "/dev/null").err, "skipped");
    assert_refused(ptctl("report", recording, "--perf-map", scratch("absent")), 1,
                   "cannot open the perf map");

    write_text(format("%s/perf.map", recording), "cut");
    result = ptctl("report", recording);
    ok(result);
    assert_contains(result.err, "perf.map is damaged");
}

static Result decode_import(const char *source) {
    return ptctl("decode", source, "--format", "events", "-o", "-");
}

Test(jit, another_tools_file_is_named_from_the_local_map_if_that_is_the_users) {
    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch("run"), "--perf-data",
           program("jit"), "compile", scratch("map")));
    const char *source = scratch("run/perf.data");
    const char *map =
        map_of(&(Child){(pid_t)int_at(manifest_of(scratch("run/recording")), "/process/pid")});

    assert_contains(
        ok(ptctl("decode", source, "--perf-map", scratch("map"), "--format", "events", "-o", "-")),
        "outer (compiled)");

    cr_assert_eq(symlink(scratch("map"), map), 0);
    Result linked = decode_import(source);
    assert_lacks(ok(linked), "outer (compiled)");
    assert_contains(linked.err, "not a regular file of yours");

    cr_assert_eq(unlink(map), 0);
    write_text(map, read_text(scratch("map")));
    assert_contains(ok(decode_import(source)), "outer (compiled)");

    if (geteuid() == 0) {
        cr_assert_eq(chown(map, 65534, 65534), 0);
        assert_lacks(ok(decode_import(source)), "outer (compiled)");
    }
}
