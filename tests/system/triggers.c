/* Arming triggers, what they record, their limits, and taking them away. */
#include <signal.h>

#include "tests/support/perfetto.h"
#include "tests/support/trail.h"
#include "tests/system/triggering.h"

SUITE(triggers);

static char *pid_of(const Stage *stage) {
    return format("%d", stage->target->pid);
}

static void assert_fires(const Stage *stage, const char *command, const char *function) {
    puppet_do(stage->target, command);
    cr_assert_str_eq(text_at(next_trigger(stage), "/function"), function);
}

static void await_suppressed(int64_t count) {
    while (int_at(session_named("it"), "/suppressed") < count)
        continue;
    cr_assert_eq(int_at(session_named("it"), "/suppressed"), count);
}

Test(triggers, record_the_call_and_watch_prints_the_recording) {
    Stage stage = stage_start("incidents", "--on-call=six");
    Child *watch = child_start(ARGV("sh", "-c", "exec \"$0\" watch 2>&1", product("ptctl")));

    child_read_line(watch);
    puppet_do(stage.target, "six 255");

    const char *recording = next_recording(&stage);
    json_object *manifest = manifest_of(recording);
    cr_assert_str_eq(text_at(manifest, "/reason"), "six was called");
    cr_assert_str_eq(text_at(manifest, "/trigger/kind"), "call");
    cr_assert_eq(int_at(manifest, "/trigger/tid"), stage.target->pid);
    cr_assert_str_eq(json_to_line(json_at(manifest, "/trigger/arguments")),
                     "[\"0xff\",\"0x2\",\"0x3\",\"0x4\",\"0x5\",\"0xffffffffffffffff\"]");
    cr_assert_str_eq(text_at(manifest, "/probes/0/path"), program("incidents"));
    while (!streq(child_read_line(watch), recording))
        continue;
}

Test(triggers, fire_in_old_and_new_threads_but_not_in_other_processes) {
    Stage stage = stage_start("incidents", "--on-call=plain", UNLIMITED);
    const char *const commands[] = {"old-thread 1", "new-thread 2"};

    puppet_do(target_start(ARGV(program("incidents"))), "plain 0");
    puppet_do(stage.target, "child 0");
    for (size_t i = 0; i < ELEMENTSOF(commands); i++) {
        puppet_do(stage.target, commands[i]);

        json_object *trigger = next_trigger(&stage);
        cr_assert_str_eq(text_at(trigger, "/arguments/0"), format("%#zx", i + 1));
        cr_assert_neq(int_at(trigger, "/tid"), stage.target->pid);
    }
    assert_stops_with(2);
}

Test(triggers, fire_in_a_tight_loop_before_it_counts_as_too_hot) {
    Stage stage = stage_start("incidents", "--on-call=plain");

    child_write_line(stage.target, "loop 2000000000");
    await_notice(&stage,
                 "--on-call plain is disarmed: it is too hot to probe, at over 20000 calls");
    await_probes(&stage, 0);
    assert_stops_with(1);
}

Test(triggers, max_probe_rate_sets_what_is_too_hot) {
    Stage stage = stage_start("incidents", "--on-slow=plain:1min", "--max-probe-rate=10");

    puppet_do(stage.target, "loop 30");
    await_notice(&stage, "too hot to probe, at over 10 calls");
    cr_assert_eq(length_at(session_named("it"), "/triggers"), 0);
    await_probes(&stage, 0);
}

Test(triggers, wait_for_some_history) {
    Stage stage = stage_start_argv(ARGV(program("incidents"), "tick"), ARGV("--on-call=plain"));
    const char *recording = next_recording(&stage);
    json_object *manifest = manifest_of(recording);

    cr_assert_gt(int_at(manifest, "/trigger/timeNs") - int_at(manifest, "/threads/0/startNs"),
                 10 * NS_PER_MS);
    assert_sampled(report_of(recording), "plain");
}

Test(triggers, rearm_themselves_up_to_max_snapshots) {
    Stage stage = stage_start("incidents", "--on-call=six", UNLIMITED, "--max-snapshots=10");

    for (int i = 1; i <= 10; i++) {
        puppet_do(stage.target, format("six %d", i));
        cr_assert_str_eq(text_at(next_trigger(&stage), "/arguments/0"), format("%#x", i));
    }
    puppet_do(stage.target, "six 11");
    puppet_do(stage.target, "six 12");
    await_suppressed(2);
    assert_stops_with(10);
}

Test(triggers, obey_min_interval_and_count_what_it_suppresses) {
    Stage stage = stage_start("incidents", "--on-call=plain", "--min-interval=1s");

    puppet_do(stage.target, "loop 5");
    cr_assert_eq(int_at(next_trigger(&stage), "/suppressed"), 0);
    await_suppressed(4);
    puppet_do(stage.target, "nap 1000");
    puppet_do(stage.target, "plain 0");
    cr_assert_eq(int_at(next_trigger(&stage), "/suppressed"), 4);
    await_suppressed(4);
}

Test(triggers, find_functions_in_libraries_loaded_before_or_later) {
    Stage stage = stage_start("incidents", "--on-call=usleep", UNLIMITED);

    assert_fires(&stage, "nap 1", "usleep");
    assert_refused(ptctl("arm", "it", "--on-call=work_of_first"), 1, "no such function");
    ok(ptctl("arm", "it", "--on-call=work_of_first@libpuppet-first"));
    await_notice(&stage, "waits for a file");

    puppet_do(stage.target, format("dlopen %s", program("libpuppet-first.so")));
    await_probes(&stage, 2);
    await_state(1, "armed", "");
    assert_fires(&stage, "dlsym work_of_first", "work_of_first");
}

Test(triggers, follow_an_exec_of_another_file) {
    Stage stage = stage_start("incidents", "--on-call=six");

    ok(run("cp", program("incidents"), scratch("upgraded")));
    puppet_do(stage.target, format("exec %s", scratch("upgraded")));
    await_probes(&stage, 1);
    assert_fires(&stage, "six 1", "six");
}

/* The first of the two recordings; the second is from the exit. */
static void assert_run_fires(const char *binary, const char *function) {
    json_object *reply = parse_json(ok(ptctl("run", "--json", "--on-call", function, binary)));

    cr_assert_eq(length_at(reply, "/recordings"), 2, "%s", function);
    cr_assert_str_eq(text_at(reply, "/recordings/0/reason"), format("%s was called", function));
}

Test(triggers, take_demangled_names_under_run) {
    const char *const schemes[] = {"-Copt-level=0", "-Csymbol-mangling-version=v0"};
    const char *binary = scratch("mangled");

    stage_start("incidents", NULL);
    ok(run("c++", source_path("tests/programs/mangled.cc"), "-o", binary));
    assert_run_fires(binary, "shop::total");
    assert_run_fires(binary, "shop::Basket<char, 3>::operator+=");
    for (size_t i = 0; i < ELEMENTSOF(schemes); i++) {
        ok(run("/usr/bin/rustc", "-Cprefer-dynamic", "-Crpath", schemes[i],
               source_path("tests/programs/mangled.rs"), "-o", binary));
        assert_run_fires(binary, "mangled::shop::total");
        assert_run_fires(binary, "<mangled::shop::Pear as mangled::shop::Priced>::price");
    }
}

Test(triggers, a_wrong_one_is_refused_and_leaves_nothing) {
    Stage stage = stage_start("incidents-c++", NULL);
    const char *pid = pid_of(&stage);

    assert_refused(ptctl("attach", pid, "--on-call=shop::fail", "--on-call=wrok"), 1,
                   "near matches: shop::work");
    assert_refused(ptctl("attach", pid, "--on-call=strlen@libc"), 1, "ifunc");
    assert_refused(ptctl("attach", pid, "--on-slow=shop::work"), 2, "lacks a duration");
    assert_refused(ptctl("attach", pid, "--on-slow=main:0s"), 2, "above 0");
    cr_assert_null(session_named(format("incidents-c++-%s", pid)));
    await_probes(&stage, 0);
}

Test(triggers, arm_for_a_time) {
    Stage stage = stage_start("incidents", UNLIMITED);

    cr_assert_str_eq(ok(ptctl("arm", "it", "--on-call=six", "--for=1h", "--reason=Paged")), "it");
    ok(ptctl("arm", "it", "--on-call=plain", "--for=200ms"));
    await_notice(&stage, "--on-call plain is disarmed: its time is over");
    await_probes(&stage, 1);
    cr_assert_str_eq(json_to_line(json_at(session_named("it"), "/triggers")),
                     "[\"--on-call six\"]");

    puppet_do(stage.target, "plain 0");
    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(manifest_of(next_recording(&stage)), "/reason"),
                     "Paged: six was called");
}

Test(triggers, on_exit_has_the_code_or_the_signal) {
    Stage stage = stage_start("incidents", "--on-exit");

    child_write_line(stage.target, "exit 7");
    json_object *manifest = manifest_of(next_recording(&stage));
    cr_assert_str_eq(text_at(manifest, "/reason"), "exit code 7");
    cr_assert_str_eq(text_at(manifest, "/trigger/kind"), "exit");
    cr_assert_eq(int_at(manifest, "/trigger/exitCode"), 7);

    Child *killed = target_start(ARGV(program("incidents")));
    attach(killed, "--on-exit");
    kill(killed->pid, SIGKILL);
    cr_assert_eq(int_at(next_trigger(&stage), "/signal"), SIGKILL);
}

Test(triggers, on_exit_has_the_code_of_a_process_that_is_already_reaped) {
    Stage stage = stage_start("incidents", "--on-exit");

    kill(stage.daemon->pid, SIGSTOP);
    child_write_line(stage.target, "exit 7");
    child_finish(stage.target);
    kill(stage.daemon->pid, SIGCONT);
    cr_assert_eq(int_at(next_trigger(&stage), "/exitCode"), 7);
}

Test(triggers, a_command_that_ends_at_once_still_has_its_recordings) {
    stage_start("incidents", NULL);
    assert_run_fires("true", "exit");
}

Test(triggers, leave_no_probe_after_a_stop_or_a_crash_of_the_daemon) {
    Stage stage = stage_start("incidents", "--on-slow=plain:1min");

    cr_assert_geq(count_probes(stage.target), 2);
    assert_stops_with(0);
    cr_assert_eq(count_probes(stage.target), 0);

    attach(stage.target, "--on-slow=plain:1min");
    child_write_line(stage.target, "plain 300");
    kill(stage.daemon->pid, SIGKILL);
    child_finish(stage.daemon);
    await_probes(&stage, 0);
    cr_assert_str_eq(child_read_line(stage.target), "done");
    ok(child_finish(stage.target));
}

Test(triggers, the_daemon_can_stop_while_it_arms) {
    Stage stage = stage_start("incidents", NULL);
    Child *client = child_start(ARGV(product("ptctl"), "attach", pid_of(&stage), "--on-call=six"));

    watch_await(stage.watch, "attached");
    kill(stage.daemon->pid, SIGTERM);
    ok(child_finish(stage.daemon));

    Result result = child_finish(client);
    cr_assert(result.status == 0 || strstr(result.err, "the session has ended"), "%s", result.err);
    cr_assert_eq(count_probes(stage.target), 0);
}

Test(triggers, work_on_trail_and_mark_the_hit_on_one_timeline_with_samples) {
    Stage stage =
        stage_start_argv(ARGV(SCENES, "serve"), ARGV("--engine=trail,sample", "--frequency=999",
                                                     "--buffer=trail=64K", "--on-slow=work:1us"));

    play(stage.target, "work=2000000");
    const char *recording = next_recording(&stage), *timeline = scratch("timeline.pftrace");
    json_object *trigger = json_at(manifest_of(recording), "/trigger"),
                *report = report_of(recording);
    json_object *trail = json_find(json_at(report, "/engines"), "name", "trail");
    json_object *sample = json_find(json_at(report, "/engines"), "name", "sample");

    /* Samples reach further back, and the engines' times are not added up. */
    cr_assert_lt(int_at(sample, "/fromNs"), int_at(trail, "/fromNs"));
    cr_assert_leq(int_at(report, "/threads/0/cpuNs") + int_at(report, "/threads/0/offCpuNs"),
                  int_at(report, "/threads/0/toNs") - int_at(report, "/threads/0/fromNs"));

    ok(ptctl("decode", recording, "-o", timeline));
    json_object *rows = perfetto_query(
        timeline,
        "select s.name, ts + dur as finish from slice s join track t on t.id = track_id "
        "where t.name like '%trigger%'",
        "select count(distinct track_id) as tracks from slice where name = 'step'");
    assert_contains(text_at(rows, "/0/0/name"), "work");
    cr_assert_eq(int_at(rows, "/0/0/finish"), int_at(trigger, "/timeNs"));
    cr_assert_eq(int_at(rows, "/1/0/tracks"), 2);
}

static json_object *doctor_on_triggers(void) {
    return json_find(json_at(parse_json(ptctl("doctor", "--json").out), "/checks"), "name",
                     "triggers");
}

Test(triggers, doctor_says_that_they_work) {
    stage_start("incidents", NULL);
    cr_assert(json_object_get_boolean(json_at(doctor_on_triggers(), "/ok")));
}

Test(triggers, a_daemon_without_root_refuses_them_and_doctor_says_so) {
    if (geteuid() != 0 || strtol(read_text("/proc/sys/kernel/perf_event_paranoid"), NULL, 10) > 2)
        cr_skip_test("needs root, and a kernel that gives perf events to another user");

#define AS_USER "setpriv", "--reuid=61001", "--regid=61001", "--clear-groups", "--pdeathsig=KILL"
    ok(run("cp", product("pttraced"), product("pttrace-worker"), product("ptctl"),
           program("incidents"), scratch("")));
    ok(run("install", "-d", "-o", "61001", scratch("home")));
    setenv("PTTRACE_SOCKET", scratch("home/control.sock"), 1);

    Child *daemon = child_start(ARGV(
        AS_USER, "sh", "-c", "exec \"$@\" 2>&1", "sh", scratch("pttraced"), "--config=/dev/null",
        "--socket", scratch("home/control.sock"), "--store", scratch("home/store")));
    assert_contains(child_read_line(daemon), "listening");

    Child *target = target_start(ARGV(AS_USER, scratch("incidents")));
    assert_refused(
        run(AS_USER, scratch("ptctl"), "attach", format("%d", target->pid), "--on-call=six"), 1,
        "runs as root");
    assert_contains(run(AS_USER, scratch("ptctl"), "doctor").out, "denies this daemon probes");
}
