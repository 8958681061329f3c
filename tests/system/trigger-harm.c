/* What a probe could do to a process, and must not. tests/guest has the kernels' share. */
#include <fcntl.h>
#include <signal.h>

#include "tests/system/triggering.h"

SUITE(trigger_harm);

static size_t count_triggered(Result result) {
    return length_at(parse_json(ok(result)), "/recordings") - 1;
}

Test(trigger_harm, a_program_that_copies_its_code_as_it_starts_lives_and_is_caught) {
    stage_start("incidents", NULL);
    cr_assert_eq(count_triggered(ptctl("run", "--json", "--on-call=moved", program("copied-text"))),
                 1);
    cr_assert_eq(
        count_triggered(ptctl("run", "--json", "--on-slow=moved:10ms", program("copied-text"))), 1);
}

Test(trigger_harm, node_lives_with_large_pages) {
    stage_start("incidents", NULL);
    Result result =
        ptctl("run", "--on-slow=uv_run:10s", "--", "node", "--use-largepages=on", "-p", "6 * 7");

    cr_assert(skip_prefix(ok(result), "42\n"), "%s", result.out);
}

Test(trigger_harm, code_that_has_been_copied_is_probed_where_it_runs) {
    Stage stage = stage_start_argv(ARGV(program("copied-text"), "serve"), ARGV("--on-call=moved"));

    await_state(0, "armed", "anonymous memory");
    puppet_do(stage.target, "call");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "moved");
}

Test(trigger_harm, hardware_probes_serve_a_program_that_copies_its_code_at_any_time) {
    Stage stage = stage_start_argv(ARGV(program("copied-text"), "late"),
                                   ARGV("--on-slow=moved:10ms", "--hardware-probes"));

    cr_assert_eq(count_probes(stage.target), 0);
    puppet_do(stage.target, "call");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "moved");
    ok(child_finish(stage.target));
}

Test(trigger_harm, breakpoints_reach_old_and_new_threads_but_no_child) {
    Stage stage = stage_start("incidents", "--on-call=plain", "--hardware-probes", UNLIMITED);

    puppet_do(stage.target, "child 0");
    puppet_do(stage.target, "old-thread 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/arguments/0"), "0x1");
    puppet_do(stage.target, "new-thread 2");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/arguments/0"), "0x2");
    assert_stops_with(2);
}

Test(trigger_harm, uprobes_take_over_once_a_program_has_started) {
    Stage stage = stage_start("incidents", "--on-call=six", UNLIMITED);

    puppet_do(stage.target, format("exec %s", program("incidents")));
    await_state(0, "armed", "the process is starting");
    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/arguments/0"), "0x1");

    AWAIT(!json_object_object_get(trigger_state(0), "reason"));
    await_probes(&stage, 1);
    puppet_do(stage.target, "six 2");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/arguments/0"), "0x2");
    assert_stops_with(2);
}

static void gdb_do(Child *gdb, const char *command) {
    child_write_line(gdb, command);
    child_write_line(gdb, "echo \\nacknowledged\\n");
    while (!streq(child_read_line(gdb), "acknowledged"))
        continue;
}

Test(trigger_harm, a_debugger_that_has_a_breakpoint_on_a_probe_can_leave_after_the_session) {
    Stage stage = stage_start("incidents", "--on-call=six");
    Child *gdb = child_start(ARGV("gdb", "-nx", "-q", "-iex", "set debuginfod enabled off", "-p",
                                  format("%d", stage.target->pid)));

    gdb_do(gdb, "set breakpoint always-inserted on");
    gdb_do(gdb, "break *six");
    assert_stops_with(0);
    gdb_do(gdb, "detach");

    puppet_do(stage.target, "six 1");
    await_probes(&stage, 0);
    puppet_do(stage.target, "six 2");
}

Test(trigger_harm, a_debuggers_breakpoint_does_not_take_a_later_probe_with_it) {
    Stage stage = stage_start("incidents", NULL);
    Child *gdb = child_start(ARGV("gdb", "-nx", "-q", "-iex", "set debuginfod enabled off", "-p",
                                  format("%d", stage.target->pid)));

    attach(stage.target, "--name=it");
    gdb_do(gdb, "set breakpoint always-inserted on");
    gdb_do(gdb, "break *six");
    ok(ptctl("arm", "it", "--on-call=six"));
    gdb_do(gdb, "detach");

    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "six");
}

Test(trigger_harm, nobody_writes_to_a_library_while_it_has_uprobes) {
    Stage stage = stage_start("incidents", UNLIMITED);
    const char *library = scratch("libplugin.so");

    ok(run("cp", program("libpuppet-first.so"), library));
    puppet_do(stage.target, format("dlopen %s", library));
    ok(ptctl("arm", "it", "--on-slow=work_of_first:1us"));
    cr_assert_gt(count_probes(stage.target), 0);

    int fd = open(library, O_WRONLY | O_CLOEXEC);
    cr_assert_geq(fd, 0);
    cr_assert_eq(count_probes(stage.target), 0);
    close(fd);
    await_notice(&stage, "a probed file is being written to");
    await_state(0, "armed", "");
    puppet_do(stage.target, "dlsym work_of_first");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "work_of_first");
}

Test(trigger_harm, a_library_that_is_open_for_writing_gets_no_uprobe) {
    Stage stage = stage_start("incidents", UNLIMITED);
    const char *library = scratch("libplugin.so");

    ok(run("cp", program("libpuppet-first.so"), library));
    _cleanup_close_ int fd = open(library, O_WRONLY | O_CLOEXEC);
    cr_assert_geq(fd, 0);
    puppet_do(stage.target, format("dlopen %s", library));
    ok(ptctl("arm", "it", "--on-call=work_of_first"));
    await_state(0, "armed", "open for writing");
    cr_assert_eq(count_probes(stage.target), 0);
    puppet_do(stage.target, "dlsym work_of_first");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "work_of_first");
}
