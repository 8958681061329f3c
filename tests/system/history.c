/* What a history holds, against the recorded program's own clocks. These run in the guest too. */
#include <linux/bpf.h>
#include <signal.h>
#include <sys/syscall.h>

#include "common/io.h"
#include "tests/system/waiting.h"

SUITE(history);

static Child *start_waits(void) {
    return target_start(ARGV(program("waits")));
}

/* The rest of the program's own measure is its way into the kernel and back. */
static void assert_wait(json_object *report, const char *function, int64_t asked_ms,
                        int64_t own_ns) {
    json_object *wait = long_wait_in(report, function);

    cr_assert_not_null(wait, "no wait in %s: %.3000s", function,
                       json_to_line(json_at(report, "/longWaits")));
    int64_t ns = int_at(wait, "/durationNs");
    cr_assert(ns > asked_ms * (int64_t)NS_PER_MS * 9 / 10 && ns <= own_ns + (int64_t)NS_PER_MS / 5,
              "%jd ns, where the program measured %jd", ns, own_ns);
    assert_contains(json_to_line(json_at(wait, "/stack")), "\"main\"");
}

static int64_t cpu_time_of(json_object *report, const char *function) {
    return figure_of(report, function, "/totalNs") - figure_of(report, function, "/offCpuNs");
}

static void assert_near(int64_t value, int64_t expected, const char *what) {
    cr_assert(value > expected * 3 / 4 && value < expected * 5 / 4, "%s: %jd, not %jd", what, value,
              expected);
}

/*
 * A busy host takes time from a guest that the program's clock counts, and in which no sample can
 * be taken. Either share can lose that, but neither may gain.
 */
static void assert_shares(json_object *report, Child *target) {
    int64_t larger_ns = perform(target, "spent 0"), smaller_ns = perform(target, "spent 1");
    int64_t found_larger_ns = cpu_time_of(report, "larger_share");
    int64_t found_smaller_ns = cpu_time_of(report, "smaller_share");
    int64_t found_ns = found_larger_ns + found_smaller_ns;

    cr_assert(found_larger_ns < larger_ns + smaller_ns / 4 &&
                  found_smaller_ns < smaller_ns + smaller_ns / 4,
              "%jd and %jd ns, not %jd and %jd", found_larger_ns, found_smaller_ns, larger_ns,
              smaller_ns);
    cr_assert(found_ns > (larger_ns + smaller_ns) / 4 &&
              found_ns < (larger_ns + smaller_ns) * 11 / 10);
    assert_near(figure_of(report, "short_rest", "/totalNs"), perform(target, "spent 2"),
                "ns in short_rest");
}

static void check_known_costs(void) {
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample", "--frequency=997");

    perform(target, "mix 200");
    int64_t stall_ns = perform(target, "stall 300");
    perform(target, "mix 200");

    json_object *report = report_of(snapshot(session));
    assert_shares(report, target);
    assert_wait(report, "stall", 300, stall_ns);
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(history, time_by_function_and_a_long_wait_agree_with_the_program) {
    daemon_start_with_hooks(NULL);
    check_known_costs();
}

Test(history, the_same_from_perf_events) {
    daemon_start(NO_HOOKS);
    assert_contains(ptctl("doctor").out, "hooks = no is set; each thread needs perf events");
    check_known_costs();
}

Test(history, waits_too_many_for_an_event_each_still_add_up) {
    enum { WAITS = 10000, ALLOWED_AT_FIRST = 1000, ALLOWED_EACH_SECOND = 500 };
    daemon_start_with_hooks(NULL);
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample");

    int64_t chatter_ns = perform(target, format("chatter %d", WAITS));
    int64_t stall_ns = perform(target, "stall 120");
    const char *recording = snapshot(session);
    json_object *report = report_of(recording);

    assert_near(figure_of(report, "chatter", "/totalNs"), chatter_ns, "chatter");
    assert_wait(report, "stall", 120, stall_ns);

    /* A guest on a busy host can be too slow to pass the allowance of judge_wait(). */
    if (WAITS > 2 * (ALLOWED_AT_FIRST + ALLOWED_EACH_SECOND * chatter_ns / (int64_t)NS_PER_S))
        assert_contains(ok(ptctl("decode", recording, "--format=events")), "\"kind\":\"total\"");
}

/* The limit on rings is the one way to leave a history less than the least of --memory. */
Test(history, a_long_wait_outlasts_the_detail_around_it) {
    daemon_start_with_hooks("max-ring-memory-per-user = 330K");
    Child *target = start_waits();
    const char *session =
        attach(target, "--engine=sample", "--frequency=1999", "--stack-size=1024");
    json_object *detail_from;
    const char *recording;

    perform(target, "mix 100");
    int64_t stall_ns = perform(target, "stall 300");
    do {
        perform(target, "mix 300");
        recording = snapshot(session);
    } while (json_pointer_get(manifest_of(recording), "/history/detailFromNs", &detail_from) < 0 ||
             json_object_get_int64(detail_from) <
                 int_at(long_wait_in(report_of(recording), "stall"), "/startNs"));

    assert_wait(report_of(recording), "stall", 300, stall_ns);
    assert_contains(ok(ptctl("report", recording)), "full detail");
}

Test(history, what_is_older_than_asked_for_goes) {
    daemon_start(NULL);
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample", "--history=200ms");

    perform(target, "secret");
    perform(target, "stall 500");
    json_object *report = report_of(snapshot(session));
    cr_assert_null(function_in(report, "secret_work"));

    int64_t length_ns = int_at(parse_json(ok(ptctl("list", "--json"))), "/sessions/0/historyNs");
    cr_assert(length_ns >= 200 * (int64_t)NS_PER_MS && length_ns < 220 * (int64_t)NS_PER_MS);
}

Test(history, that_of_a_process_that_has_exited_does_not_age) {
    daemon_start(NULL);
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample", "--history=1s");

    /* It ends in the midst of its work, so that the work is in its last second. */
    child_write_line(target, "flood 1000000");
    AWAIT(function_in(report_of(snapshot(session)), "flood"));
    kill(target->pid, SIGKILL);
    child_finish(target);
    AWAIT(strstr(ok(ptctl("list")), "exited"));
    perform(start_waits(), "stall 1200");
    cr_assert_not_null(function_in(report_of(snapshot(session)), "flood"));
}

Test(history, bad_sizes_are_refused_by_name) {
    daemon_start("max-ring-memory-per-user = 32M");
    const char *pid = format("%d", start_waits()->pid);

    assert_refused(ptctl("attach", pid, "--history=1ms"), 1, "--history 1 ms is under");
    assert_refused(ptctl("attach", pid, "--memory=4K"), 1, "--memory 4 KiB is not between");
    assert_refused(ptctl("attach", pid, "--memory=64M"), 1, "max-ring-memory-per-user");
    ok(ptctl("attach", pid, "--memory=16M"));
}

Test(history, threads_are_seen_from_their_first_instruction) {
    enum { THREADS = 300 };
    daemon_start_with_hooks(NULL);
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample");

    perform(target, format("brief %d", THREADS));
    const char *recording = snapshot(session);
    json_object *report = parse_json(ok(ptctl("report", "--json", "--top=1000", recording)));

    cr_assert_eq(length_at(manifest_of(recording), "/threads"), THREADS + 1);
    cr_assert_geq(count_long_waits(report, "live_briefly"), THREADS * 9 / 10);
    cr_assert_gt(figure_of(report, "live_briefly", "/offCpuNs"), THREADS * 90 * (int64_t)NS_PER_MS);
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(history, a_wait_has_its_call_its_object_and_its_waker) {
    daemon_start_with_hooks(NULL);
    Child *reader = start_waits(), *writer = start_waits();
    const char *session = attach(reader, "--engine=sample"),
               *path = pass_through_fifo(reader, writer);
    json_object *wait = long_wait_in(report_of(snapshot(session)), "read_fifo");

    cr_assert_str_eq(text_at(wait, "/syscall"), "read");
    cr_assert_str_eq(text_at(wait, "/object"), path);
    cr_assert_eq(int_at(wait, "/waker/pid"), writer->pid);
}

Test(history, stacks_follow_an_exec) {
    daemon_start_with_hooks(NULL);
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample");

    int64_t before_ns = perform(target, "stall 120");
    ok(run("cp", program("waits"), scratch("other")));
    perform(target, format("exec %s", scratch("other")));
    perform(target, "secret");

    json_object *report = report_of(snapshot(session));
    assert_wait(report, "stall", 120, before_ns);
    assert_wait(report, "secret_work", 120, INT32_MAX * (int64_t)NS_PER_S);
}

static void check_killed_worker(Child *daemon) {
    Child *target = start_waits();
    const char *session = attach(target, "--engine=sample"), *first = history_workers(daemon),
               *next;

    assert_lacks(read_text(format("/proc/%s/status", first)), "Uid:\t0\t");
    perform(target, "secret");
    snapshot(session); /* Or the wait may still be in a ring, which outlasts the worker. */
    cr_assert_eq(kill((pid_t)strtol(first, NULL, 10), SIGKILL), 0);
    AWAIT(*(next = history_workers(daemon)) && !streq(next, first));
    snapshot(session); /* By its end, the new worker knows the session. */

    int64_t stall_ns = perform(target, "stall 120");
    const char *recording = snapshot(session);
    assert_contains(text_at(gap_in(recording, "historyLost"), "/cause"), "worker died");
    assert_wait(report_of(recording), "stall", 120, stall_ns);
    cr_assert_null(function_in(report_of(recording), "secret_work"));
}

Test(history, a_killed_worker_is_replaced_and_leaves_a_gap) {
    check_killed_worker(daemon_start_with_hooks(NULL));
}

Test(history, a_killed_worker_of_perf_events_too) {
    check_killed_worker(daemon_start(NO_HOOKS));
}

/* The ids of the links and perf events by which the daemon's programs are attached. */
static const char *attachments_of(const Child *daemon) {
    return ok(run(
        "sh", "-c",
        "cat /proc/$0/fdinfo/* 2>&1 | sed -n 's/^link_id:\t//p'; ls -l /proc/$0/fd | grep -o perf_event; true",
        format("%d", daemon->pid)));
}

static bool program_exists(uint32_t id) {
    _cleanup_close_ int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID,
                                          &(union bpf_attr){.prog_id = id}, sizeof(union bpf_attr));

    cr_assert(fd >= 0 || errno == ENOENT);
    return fd >= 0;
}

Test(history, hooks_are_attached_only_for_sessions_and_go_with_a_killed_daemon) {
    Child *daemon = daemon_start_with_hooks(NULL), *target = start_waits();

    const char *unused = attachments_of(daemon);
    cr_assert_null(strpbrk(unused, "0123456789"), "%s", unused);
    ok(ptctl("stop", attach(target, "--engine=sample")));
    AWAIT(streq(attachments_of(daemon), unused));

    attach(target, "--engine=sample");
    cr_assert_gt(count_lines(attachments_of(daemon), "perf_event"),
                 count_lines(unused, "perf_event"));

    char *ids = ok(run(
        "sh", "-c", format("cat /proc/%d/fdinfo/* 2>&1 | sed -n 's/^prog_id:\t//p'", daemon->pid)));
    cr_assert(program_exists((uint32_t)strtoul(ids, NULL, 10)));
    kill(daemon->pid, SIGKILL);
    child_finish(daemon);
    for (uint32_t id; (id = (uint32_t)strtoul(ids, &ids, 10));)
        AWAIT(!program_exists(id));
    cr_assert_gt(perform(target, "stall 1"), 0);
}
