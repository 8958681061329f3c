/* A trigger fires, or says why it does not; and it comes back by itself. */
#include <signal.h>

#include "tests/system/triggering.h"

SUITE(trigger_silence);

/* The reasons of a run's triggered recordings, a line each. */
static const char *reasons_of(Result result) {
    json_object *reply = parse_json(ok(result));
    const char *reasons = "";

    for (size_t i = 0; i + 1 < length_at(reply, "/recordings"); i++)
        reasons = format("%s%s\n", reasons, text_at(reply, format("/recordings/%zu/reason", i)));
    return reasons;
}

/* The slow calls take 3 s, of which one is to spare for probing the caller. They may end one late.
 */
#define SLOW ":2s"

#define run_with(...) ptctl("run", "--json", UNLIMITED, __VA_ARGS__)

Test(trigger_silence, one_that_was_too_hot_says_so_and_comes_back) {
    Stage stage = stage_start("incidents", "--on-slow=plain:300ms", "--max-probe-rate=10");

    puppet_do(stage.target, "loop 30");
    await_notice(&stage, "too hot to probe");

    Result list = ptctl("list");
    assert_contains(list.out, "--on-slow plain:300 ms (paused)");
    assert_contains(list.err, "is paused: it is too hot to probe");
    await_notice(&stage, "--on-slow plain:300 ms is armed");
    puppet_do(stage.target, "plain 600");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "plain");
}

Test(trigger_silence, redis_is_caught_after_a_burst) {
    const char *socket = scratch("redis.sock");
    Stage stage = stage_start("incidents", NULL);
    Child *redis = child_start(ARGV("redis-server", "--port", "0", "--unixsocket", socket, "--save",
                                    "", "--enable-debug-command", "yes"));

    while (!strstr(child_read_line(redis), "to accept connections"))
        continue;
    attach(redis, "--name=it", "--on-slow=call:100ms", UNLIMITED);
    ok(run("redis-benchmark", "-s", socket, "-P", "64", "-t", "get", "-n", "300000", "-q"));

    /* On a machine so busy that this was no burst, the trigger has stayed armed. */
    await_state(0, "armed", "");
    ok(run("redis-cli", "-s", socket, "debug", "sleep", "0.5"));
    while (int_at(next_trigger(&stage), "/durationNs") < 499 * (int64_t)NS_PER_MS)
        continue;
}

/* Placing a probe takes three workers, and each command holds one until it is let go. */
static Stage stage_with_scarce_workers(void) {
    write_text(scratch("hold"), format("#!/bin/sh\ntouch %s.$$\nexec cat %s\n", scratch("holding"),
                                       scratch("gate")));
    ok(run("chmod", "+x", scratch("hold")));
    ok(run("mkfifo", scratch("gate")));
    return stage_start_configured(
        format("max-workers-per-user = 3\nafter-recording = %s", scratch("hold")));
}

static void hold_workers(void) {
    snapshot("it");
    snapshot("it");
    AWAIT(streq(ok(run("sh", "-c", format("ls %s.* | wc -l", scratch("holding")))), "2"));
}

Test(trigger_silence, one_that_found_no_worker_comes_back) {
    Stage stage = stage_with_scarce_workers();

    attach(stage.target, "--name=it", "--on-call=work_of_first@libpuppet-first");
    hold_workers();
    puppet_do(stage.target, format("dlopen %s", program("libpuppet-first.so")));
    await_state(0, "failed", "max-workers-per-user");

    write_text(scratch("gate"), "");
    await_state(0, "armed", "");
    ok(run("rm", scratch("gate")));
    puppet_do(stage.target, "dlsym work_of_first");
    AWAIT(int_at(session_named("it"), "/snapshots") == 3);
}

Test(trigger_silence, a_hung_call_outlasts_a_lack_of_workers) {
    Stage stage = stage_start("incidents", "--on-slow=hanging:10ms");

    /* Without room for a descriptor, no worker can be started. */
    const char *daemon = format("--pid=%d", stage.daemon->pid);
    const char *limit = ok(run("prlimit", daemon, "--nofile", "--noheadings", "--output=SOFT"));
    ok(run("prlimit", daemon, "--nofile=3:"));
    child_write_line(stage.target, "hanging 0");
    await_notice(&stage, "cannot tell yet whether");
    ok(run("prlimit", daemon, format("--nofile=%ld:", strtol(limit, NULL, 10))));
    assert_contains(text_at(manifest_of(next_recording(&stage)), "/reason"), "has not returned");
}

Test(trigger_silence, a_body_that_gcc_split_off_is_probed_and_counts_once) {
    stage_start("incidents", NULL);
    assert_contains(ok(run("nm", program("split-body"))), "flush.part.0");
    assert_contains(reasons_of(run_with(("--on-slow=flush" SLOW), program("split-body"))),
                    "flush took");
    cr_assert_str_eq(reasons_of(run_with("--on-call=flush", program("split-body"))),
                     "flush was called\n");
    cr_assert_str_eq(reasons_of(run_with("--on-call=flush", program("split-body"), "whole")),
                     "flush was called\n");
    cr_assert_str_eq(reasons_of(run_with("--on-call=drain", program("split-body"), "drain")),
                     "drain was called\n");
}

Test(trigger_silence, a_coroutine_is_timed_by_its_resumptions) {
    stage_start("incidents", NULL);
    Result result = run_with(("--on-slow=serve" SLOW), program("coroutine"));

    assert_contains(reasons_of(result), "serve took");
    assert_contains(result.err, "coroutine");
}

static Result run_async(const char *debug_info) {
    ok(run("/usr/bin/rustc", "--edition=2021", "--crate-name=shop", "-Cprefer-dynamic", "-Crpath",
           debug_info, source_path("tests/programs/async.rs"), "-o", scratch("async")));
    return run_with(("--on-slow=shop::handle" SLOW), scratch("async"));
}

Test(trigger_silence, an_async_fn_is_timed_by_its_polls_or_the_user_is_told) {
    stage_start("incidents", NULL);
    assert_contains(reasons_of(run_async("-Cdebuginfo=2")), "shop::handle took");
    assert_contains(run_async("-Cdebuginfo=0").err, "if it is an async fn");
    assert_contains(
        reasons_of(run_with(("--on-slow=shop::handle::{{closure}}" SLOW), scratch("async"))),
        "took");
}

Test(trigger_silence, more_returns_than_breakpoints_are_timed_by_the_caller) {
    stage_start("incidents", NULL);
    assert_contains(reasons_of(run_with(("--on-slow=many_returns" SLOW), program("many-returns"))),
                    "many_returns took");
}

Test(trigger_silence, one_that_must_wait_for_the_end_of_start_up_says_so) {
    stage_start("incidents", NULL);
    Result result = run_with("--on-call=nap", "--on-call=plain", "--on-call=six",
                             "--on-call=hanging", "--on-call=exiting", program("incidents"));

    assert_contains(result.err,
                    "--on-call exiting waits for up to 5 s, as the process is starting");
}

Test(trigger_silence, code_that_is_mapped_writable_gets_a_breakpoint) {
    Stage stage = stage_start("incidents", NULL);

    puppet_do(stage.target, "unprotect");
    attach(stage.target, "--name=it", "--on-call=six");
    await_state(0, "armed", "writable");
    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "six");
}

Test(trigger_silence, one_comes_back_after_an_exec_by_a_thread_that_was_never_seen) {
    Stage stage = stage_start("incidents", "--on-call=six", UNLIMITED);

    kill(stage.daemon->pid, SIGSTOP);
    child_write_line(stage.target, "exec-in-thread");
    cr_assert_str_eq(child_read_line(stage.target), "ready");
    kill(stage.daemon->pid, SIGCONT);
    AWAIT((puppet_do(stage.target, "six 1"), int_at(session_named("it"), "/snapshots") > 0));
}

Test(trigger_silence, one_whose_plugin_is_gone_says_so_and_lets_go_of_it) {
    Stage stage = stage_start("incidents", NULL);

    ok(run("cp", program("libpuppet-first.so"), scratch("plugin.so")));
    puppet_do(stage.target, format("dlopen %s", scratch("plugin.so")));
    attach(stage.target, "--name=it", "--on-call=work_of_first");
    puppet_do(stage.target, "dlclose");
    ok(run("cp", "--remove-destination", program("libpuppet-other.so"), scratch("plugin.so")));
    puppet_do(stage.target, format("dlopen %s", scratch("plugin.so")));
    await_state(0, "waiting", "none has it yet");
    AWAIT(!strstr(read_text("/proc/locks"), format("READ %d ", stage.daemon->pid)));
}

Test(trigger_silence, a_symbol_may_have_its_version) {
    Stage stage = stage_start("incidents", "--on-call=pthread_create@GLIBC_2.34", UNLIMITED);

    puppet_do(stage.target, "new-thread 0");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "pthread_create");
    ok(ptctl("arm", "it", "--on-call=usleep@@GLIBC_2.2.5"));
    puppet_do(stage.target, "nap 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "usleep");
    assert_contains(ptctl("arm", "it", "--on-call=usleep@GLIBC_2.34").err, "waits for a file");
}

Test(trigger_silence, a_library_that_is_not_loaded_is_told_at_once) {
    Stage stage = stage_start("incidents", NULL);
    Result result =
        ptctl("attach", format("%d", stage.target->pid), "--name=it", "--on-call=f@libnone");

    cr_assert_str_eq(ok(result), "it");
    assert_contains(result.err, "--on-call f@libnone waits for a file with that function");
    assert_contains(ptctl("arm", "it", "--on-call=g@libnone").err, "none is called libnone");
    cr_assert_str_eq(text_at(trigger_state(1), "/state"), "waiting");
}

Test(trigger_silence, calls_that_were_inlined_are_told_of) {
    write_text(scratch("inlined.c"), "volatile int sink;\n"
                                     "int step(void) { return sink; }\n"
                                     "int main(void) { return step(); }\n");
    ok(run("cc", "-O2", "-g", scratch("inlined.c"), "-o", scratch("inlined")));
    stage_start("incidents", NULL);
    assert_contains(run_with("--on-call=step", scratch("inlined")).err, "has inlined some");
}

Test(trigger_silence, any_name_of_a_report_will_do) {
    const char *stripped = scratch("stripped");
    const char *symbol = ok(run("sh", "-c", "nm \"$0\" | grep ' six$'", program("incidents")));

    ok(run("objcopy", "--only-keep-debug", program("incidents"), scratch("stripped.debug")));
    ok(run("objcopy", "-S", format("--add-gnu-debuglink=%s.debug", stripped), program("incidents"),
           stripped));
    Stage stage = stage_start_argv(ARGV(stripped), ARGV("--on-call=plain", UNLIMITED));

    puppet_do(stage.target, "plain 0");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), "plain");

    const char *nameless = format("stripped+%#lx", strtoul(symbol, NULL, 16));
    ok(ptctl("arm", "it", "--on-call", nameless));
    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(next_trigger(&stage), "/function"), nameless);
}

static void restart(Stage *stage, int signal_number) {
    kill(stage->daemon->pid, signal_number);
    child_finish(stage->daemon);
    stage->daemon = daemon_start(NULL);
    stage->watch = watch_start();
}

Test(trigger_silence, what_was_armed_outlasts_the_daemon_but_not_its_session) {
    Stage stage = stage_start("incidents", UNLIMITED);

    ok(ptctl("arm", "it", "--on-call=six", "--for=1h", "--reason=Paged"));
    ok(ptctl("arm", "it", "--on-call=plain", "--for=300ms"));
    await_notice(&stage, "its time is over");
    restart(&stage, SIGKILL);
    restart(&stage, SIGTERM);
    await_state(0, "armed", "--on-call six");
    cr_assert_eq(length_at(session_named("it"), "/triggers"), 1);
    puppet_do(stage.target, "six 1");
    cr_assert_str_eq(text_at(manifest_of(next_recording(&stage)), "/reason"),
                     "Paged: six was called");

    ok(ptctl("stop", "it"));
    attach(stage.target, "--name=it");
    cr_assert_eq(length_at(session_named("it"), "/triggers"), 0);
}
