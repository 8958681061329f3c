/* The sample engine, from attach to report, on a program whose stacks are known. */
#include "tests/system/sampling.h"

SUITE(sample_stacks);

#define CUT "[outer frames unknown]"

static Child *start(const char *name) {
    daemon_start(NULL);
    return target_start(ARGV(program(name)));
}

/* At a rate that fills a test's few milliseconds with samples. */
#define attach_sampler(target, ...) \
    attach(target, "--engine", "sample", "--frequency", "1999", ##__VA_ARGS__)

static void require_wait_stacks(void) {
    if (geteuid() != 0)
        cr_skip_test("only root can take a stack at each context switch");
}

static int64_t cpu_time_of(json_object *report, const char *function) {
    return figure_of(report, function, "/totalNs") - figure_of(report, function, "/offCpuNs");
}

/* Wide, since a busy host steals time that the two clocks count differently. */
static void assert_about(int64_t value, int64_t expected) {
    cr_assert(value > expected * 2 / 3 && value < expected * 3 / 2, "%jd is far from %jd", value,
              expected);
}

static void check_threads(const char *name, const char *method) {
    Child *target = start(name);
    const char *session = attach_sampler(target, "--stacks", method);
    int64_t spent_ns = perform(target, "work 160");
    const char *recording = snapshot(session), *stacks = stacks_of(recording);
    json_object *report = report_of(recording);

    size_t in_alpha = count_lines(stacks, ";main;work;alpha;spin;churn");
    size_t in_beta = count_lines(stacks, ";worker;beta;spin;churn");
    cr_assert(in_alpha > 50 && in_beta > 10, "%.4000s", stacks);
    cr_assert_eq(in_alpha + in_beta, count_lines(stacks, "churn"), "%.4000s", stacks);
    /* The caller of main() has a name only where libc's debug file is installed. */
    assert_stacks(stacks, ";main;work;alpha;spin;churn",
                  strstr(stacks, "call_main;") ? "__libc_start_call_main;main" : "libc.so.6+0x", 1);
    assert_lacks(stacks, CUT ";main");
    assert_lacks(stacks, CUT ";worker");

    assert_about(cpu_time_of(report, "alpha"), spent_ns);
    cr_assert_eq(length_at(report, "/threads"), 3);
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(sample_stacks, threads_without_frame_pointers) {
    check_threads("stacks", "dwarf");
}

Test(sample_stacks, threads_unoptimized) {
    check_threads("stacks-O0", "dwarf");
}

Test(sample_stacks, threads_by_frame_pointers_with_a_frameless_leaf) {
    check_threads("stacks-fp", "fp");
}

Test(sample_stacks, a_small_buffer_does_not_shorten_the_history) {
    Child *target = start("stacks");
    const char *session = attach_sampler(target, "--buffer", "64K");

    perform(target, "deep 10");
    perform(target, "signal 200");
    cr_assert_gt(count_lines(stacks_of(snapshot(session)), "descend;spin;churn"), 5);
}

Test(sample_stacks, the_frequency_sets_the_number_of_samples_and_not_the_time) {
    Child *target = start("stacks");

    for (int64_t frequency = 199; frequency < 2000; frequency *= 5) {
        const char *session =
            attach(target, "--engine", "sample", "--frequency", format("%jd", frequency));
        int64_t spent_ns = perform(target, "signal 150");
        json_object *report = report_of(snapshot(session));
        ok(ptctl("stop", session));

        assert_about(figure_of(report, "churn", "/samples"),
                     spent_ns * frequency / (int64_t)NS_PER_S);
        assert_about(cpu_time_of(report, "spin"), spent_ns);
    }
}

/*
 * A thread's CPU clock also runs for a part of each context switch in which perf events do not, and
 * on a busy host that part is long. So only the time within the bursts is sure to be sampled.
 */
Test(sample_stacks, bursts_far_shorter_than_the_period_add_up) {
    require_wait_stacks();
    Child *target = start("stacks");
    const char *session = attach(target, "--engine", "sample", "--buffer", "32M");
    int64_t spent_ns = perform(target, "bursts 150");
    json_object *report = report_of(snapshot(session));
    int64_t in_bursts_ns = 150 * NS_PER_MS, sampled_ns = cpu_time_of(report, "bursts");

    cr_assert(sampled_ns > in_bursts_ns * 2 / 3 && sampled_ns < spent_ns * 3 / 2,
              "%jd ns sampled, of %jd in bursts and %jd in all", sampled_ns, in_bursts_ns,
              spent_ns);
    cr_assert_lt(figure_of(report, "churn", "/samples"), 60);
    cr_assert_gt(figure_of(report, "nap", "/offCpuNs"), in_bursts_ns / 2);
}

Test(sample_stacks, a_wait_has_its_stack_and_its_length) {
    require_wait_stacks();
    Child *target = start("stacks");
    const char *session = attach_sampler(target);

    perform(target, "nap 50");
    const char *recording = snapshot(session);
    assert_contains(stacks_of(recording), ";main;naps;nap;nanosleep;clock_nanosleep;[blocked]\n");
    cr_assert_gt(figure_of(report_of(recording), "nap", "/offCpuNs"), 45 * (int64_t)NS_PER_MS);
}

Test(sample_stacks, a_thread_asleep_since_before_attach) {
    const char *names[] = {"stacks", "stacks-O0", "stacks-fp"};

    daemon_start(NULL);
    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        Child *target = target_start(ARGV(program(names[i])));
        const char *recording = snapshot(attach_sampler(target)), *stacks = stacks_of(recording);
        json_object *thread = json_at(manifest_of(recording), "/threads/1");

        assert_stacks(stacks, "doze", ";sleeper;doze;pause;[blocked]", 1);
        assert_lacks(stacks, CUT ";sleeper");
        cr_assert_eq(figure_of(report_of(recording), "doze", "/offCpuNs"),
                     int_at(thread, "/endNs") - int_at(thread, "/startNs"));
    }
}

Test(sample_stacks, through_a_signal_handler) {
    Child *target = start("stacks");
    const char *session = attach_sampler(target);

    perform(target, "signal 30");
    const char *stacks = stacks_of(snapshot(session));
    assert_stacks(stacks, "churn", ";[signal];handler;spin;churn", 10);
    assert_stacks(stacks, "churn", ";main;interrupted;", 10);
}

Test(sample_stacks, a_deep_stack_is_joined_to_what_came_before) {
    Child *target = start("stacks");
    const char *session = attach_sampler(target, "--stack-size=8K");
    const char *deepest = ";main;deep;";

    perform(target, "deep 120");
    for (int level = 0; level < 24; level++)
        deepest = format("%sdescend;", deepest);

    const char *stacks = stacks_of(snapshot(session));
    assert_contains(stacks, format("%sspin;churn", deepest));
    assert_lacks(stacks, format("%sdescend", deepest));
}

Test(sample_stacks, callers_that_no_sample_saw_are_not_made_up) {
    Child *target = start("stacks");
    const char *session = attach_sampler(target, "--stack-size=8K");

    perform(target, "signal 5");
    perform(target, "huge 20");
    assert_stacks(stacks_of(snapshot(session)), "huge;spin", CUT ";huge;spin", 10);
}

Test(sample_stacks, by_default_a_stack_is_copied_to_its_end) {
    require_wait_stacks();
    Child *target = start("stacks");
    const char *session = attach_sampler(target);

    perform(target, "huge 20");
    assert_stacks(stacks_of(snapshot(session)), "huge;spin", ";main;huge;spin", 10);
}
