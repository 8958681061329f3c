/* --on-slow, for each way in which a call can end. */
#include <signal.h>

#include "tests/system/triggering.h"

SUITE(slow_calls);

/* A quick call takes no time, but a busy machine can hold it up. */
#define THRESHOLD "300ms"
enum { THRESHOLD_MS = 300, SLOW_MS = 600 };

/* Past its threshold, a call has as long again to end before it counts as hung, or else this. */
enum { LEAST_PATIENCE_MS = 1000 };

/* By the test's own clock. */
static uint64_t longest_quick_ns;

static Stage stage_for(const char *name, const char *function) {
    return stage_start(name, "--on-slow", format("%s:" THRESHOLD, function), UNLIMITED);
}

static bool is_unfinished(json_object *trigger) {
    return json_object_get_boolean(json_object_object_get(trigger, "unfinished"));
}

static void play_quick(const Stage *stage, const char *way) {
    uint64_t before_ns = clock_ns(RECORDING_CLOCK);
    puppet_do(stage->target, format("%s 0", way));
    uint64_t taken_ns = clock_ns(RECORDING_CLOCK) - before_ns;

    longest_quick_ns = MAX(longest_quick_ns, taken_ns);
}

/* Whether it fired for a quick call that truly took so long. */
static bool was_held_up(json_object *trigger) {
    return (uint64_t)int_at(trigger, "/durationNs") <= longest_quick_ns &&
           strtoull(text_at(trigger, "/arguments/0"), NULL, 16) == 0;
}

static json_object *next_planted(const Stage *stage) {
    json_object *trigger;

    while (was_held_up(trigger = next_trigger(stage)))
        continue;
    return trigger;
}

static void assert_stops_with_planted(size_t expected) {
    json_object *reply = parse_json(ok(ptctl("stop", "it", "--json")));
    size_t planted = 0;

    for (size_t i = 0; i < length_at(reply, "/recordings"); i++) {
        json_object *manifest = manifest_of(text_at(reply, format("/recordings/%zu/path", i)));

        planted += !was_held_up(json_at(manifest, "/trigger"));
    }
    cr_assert_eq(planted, expected, "%s", json_to_line(reply));
}

static void assert_caught(const Stage *stage, const char *way, int threshold_ms, int slow_ms) {
    uint64_t hung_ns = (uint64_t)(threshold_ms + MAX(threshold_ms, LEAST_PATIENCE_MS)) * NS_PER_MS;
    uint64_t before_ns = clock_ns(RECORDING_CLOCK);
    puppet_do(stage->target, format("%s %d", way, slow_ms));
    uint64_t after_ns = clock_ns(RECORDING_CLOCK);

    json_object *trigger = next_planted(stage);
    int64_t start_ns = int_at(trigger, "/startNs"), ns = int_at(trigger, "/durationNs");
    const char *shown = json_to_line(trigger);

    cr_assert_str_eq(text_at(trigger, "/kind"), "slow");
    cr_assert(!is_unfinished(trigger) || after_ns - before_ns >= hung_ns, "%s", shown);
    cr_assert_eq(int_at(trigger, "/thresholdNs"), threshold_ms * NS_PER_MS);
    cr_assert_str_eq(text_at(trigger, "/arguments/0"), format("%#x", slow_ms), "%s", shown);
    cr_assert_geq(ns, (slow_ms - 1) * NS_PER_MS, "%s", shown);
    cr_assert_geq(start_ns, before_ns - NS_PER_MS, "%s", shown);
    cr_assert_leq(start_ns + ns, after_ns + NS_PER_MS, "%s", shown);
}

/* It returns once the session has done what it was at, such as probing a new caller. */
static void arm_second_trigger(void) {
    ok(ptctl("arm", "it", "--on-slow", format("hanging:%s", THRESHOLD)));
}

/* That trigger's hung call shows when an earlier one would have been reported as hung, too. */
static void outlast_patience(const Stage *stage) {
    child_write_line(stage->target, "hanging 1");
    cr_assert_str_eq(text_at(next_planted(stage), "/function"), "hanging");
    puppet_do(stage->target, "go on");
}

/* The first quick call is from a caller that has no probe yet, and the last from one that has. */
static void check_way(const char *way) {
    Stage stage = stage_for("incidents", way);

    play_quick(&stage, way);
    arm_second_trigger();
    assert_caught(&stage, way, THRESHOLD_MS, SLOW_MS);
    play_quick(&stage, way);
    outlast_patience(&stage);
    assert_stops_with_planted(2);
    ok(child_finish(stage.target));
}

Test(slow_calls, that_return) {
    check_way("plain");
}

Test(slow_calls, that_recurse_count_once_and_whole) {
    check_way("recursive");
}

Test(slow_calls, that_end_in_a_direct_tail_call) {
    check_way("tail_direct");
}

Test(slow_calls, that_end_in_a_tail_call_through_the_plt) {
    check_way("tail_plt");
}

Test(slow_calls, that_end_in_an_indirect_tail_call) {
    check_way("tail_indirect");
}

Test(slow_calls, that_end_in_longjmp) {
    check_way("jumping");
}

Test(slow_calls, that_end_their_thread) {
    check_way("quitting");
}

/* The call is timed only from when its caller has a probe, which takes long on a busy machine. */
Test(slow_calls, the_first_tail_call_is_caught_in_a_stripped_caller_too) {
    ok(run("strip", "--keep-symbol=tail_direct", "-o", scratch("stripped"), program("incidents")));
    Stage stage = stage_start_argv(ARGV(scratch("stripped")), ARGV("--on-slow=tail_direct:2s"));

    assert_caught(&stage, "tail_direct", 2000, 3800);
}

Test(slow_calls, a_quick_tail_call_is_not_blamed_for_the_next_callee_of_its_caller) {
    Stage stage = stage_for("incidents", "tail_direct");
    size_t probes = count_probes(stage.target);

    puppet_do(stage.target, "tail_direct 0");
    while (count_probes(stage.target) == probes)
        continue;
    ok(ptctl("snapshot", "it")); /* Behind the look at the call, in the session's lane. */
    ok(ptctl("snapshot", "it"));
    puppet_do(stage.target, format("nap %d", SLOW_MS));
    puppet_do(stage.target, "tail_direct 0");
    next_recording(&stage);
    next_recording(&stage);
    arm_second_trigger();
    outlast_patience(&stage);
    assert_stops_with(3);
}

Test(slow_calls, that_hang_fire_once_and_their_end_is_told) {
    Stage stage = stage_for("incidents", "hanging");

    child_write_line(stage.target, "hanging 3");
    const char *recording = next_recording(&stage);
    json_object *manifest = manifest_of(recording);

    cr_assert(is_unfinished(json_at(manifest, "/trigger")));
    cr_assert_str_eq(text_at(manifest, "/trigger/arguments/0"), "0x3");
    assert_contains(text_at(manifest, "/reason"), "hanging has not returned after");
    cr_assert_not_null(function_in(report_of(recording), "hanging"));

    puppet_do(stage.target, "go on");
    await_notice(&stage, format("hanging has ended in thread %d, after", stage.target->pid));
    assert_stops_with(1);
}

Test(slow_calls, that_end_the_process) {
    for (int ms = 0; ms <= SLOW_MS; ms += SLOW_MS) {
        Stage stage = stage_for("incidents", "exiting");

        child_write_line(stage.target, format("exiting %d", ms));
        watch_await(stage.watch, "exited");
        cr_assert(ms == 0 || is_unfinished(next_trigger(&stage)));
        assert_stops_with(ms > 0);
        kill(stage.daemon->pid, SIGTERM);
        ok(child_finish(stage.daemon));
    }
}

/* Plays quick, slow, quick; and compares what the program says with a run that has no probes. */
static void check_language(const char *name, const char *function, const char *way) {
    Stage stage = stage_for(name, function);
    Child *alone = target_start(ARGV(program(name)));
    const char *quick = format("%s 0", way);

    for (int i = 0; i < 3; i++)
        puppet_do(alone, quick);
    play_quick(&stage, way);
    assert_caught(&stage, way, THRESHOLD_MS, SLOW_MS);
    play_quick(&stage, way);

    /* Had the quick call stayed open, it would be slow by the time of the exit. */
    puppet_do(alone, format("%s %d", way, SLOW_MS));
    Result probed = child_finish(stage.target), plain = child_finish(alone);
    ok(probed);
    cr_assert(skip_prefix(plain.err, probed.err), "%s\nagainst\n%s", probed.err, plain.err);
    cr_assert(*probed.err || streq(way, "recover"));
    watch_await(stage.watch, "exited");
    assert_stops_with_planted(1);
}

Test(slow_calls, that_throw) {
    check_language("incidents-c++", "shop::fail", "throw");
}

Test(slow_calls, that_an_exception_passes_through) {
    check_language("incidents-c++", "shop::work(unsigned int)", "throw");
}

Test(slow_calls, that_catch_an_exception_and_go_on) {
    check_language("incidents-c++", "shop::recover", "recover");
}

Test(slow_calls, whose_stack_go_moves) {
    check_language("incidents-go", "main.growing", "growing");
}

Test(slow_calls, that_panic_in_go) {
    check_language("incidents-go", "main.panicking", "panicking");
}

Test(slow_calls, a_probe_in_the_function_that_grows_the_stack_is_harmless) {
    Stage stage = stage_start("incidents-go", "--on-slow=main.descend:1min");

    puppet_do(stage.target, "growing 0");
    Result result = child_finish(stage.target);
    ok(result);
    cr_assert_str_eq(result.err, "20100\n<nil>\n");
}
