/* Pairing the hits of probes into calls. */
#include "daemon/trigger/calls.h"
#include "tests/support/support.h"

SUITE(calls);

enum { THRESHOLD = 100, OUTER = 0x9000, INNER = 0x8000 };

static const char *reports = "";

static void on_slow(_unused_ void *context, const ProbeHit *entry, uint64_t end_ns) {
    reports = format("%s[%d-%d]", reports, (int)entry->time_ns, (int)end_ns);
}

static void on_late_end(_unused_ void *context, const ProbeHit *entry, uint64_t end_ns) {
    reports = format("%s(%d-%d)", reports, (int)entry->time_ns, (int)end_ns);
}

static Calls calls = {THRESHOLD, on_slow, on_late_end};

#define hit(time, kind, ...) calls_take(&calls, &(ProbeHit){time, .role = kind, .sp = __VA_ARGS__})

static void assert_reports(const char *expected) {
    cr_assert_str_eq(reports, expected);
    cr_assert_null(calls.open);
}

Test(calls, are_slow_only_above_the_threshold) {
    hit(0, PROBE_ENTRY, OUTER);
    hit(100, PROBE_RET, OUTER);
    hit(200, PROBE_ENTRY, OUTER);
    hit(301, PROBE_RET, OUTER);
    hit(900, PROBE_RET, OUTER);
    assert_reports("[200-301]");
}

Test(calls, in_a_recursion_count_as_the_outermost) {
    hit(0, PROBE_ENTRY, OUTER);
    hit(10, PROBE_ENTRY, INNER);
    hit(500, PROBE_RET, INNER);
    hit(510, PROBE_RET, OUTER);
    assert_reports("[0-510]");
}

Test(calls, of_two_threads_count_apart) {
    hit(0, PROBE_ENTRY, OUTER, .tid = 1);
    hit(10, PROBE_ENTRY, INNER, .tid = 2);
    hit(20, PROBE_LANDING, OUTER - 8, .tid = 1);
    hit(500, PROBE_RET, INNER, .tid = 2);
    hit(510, PROBE_RETURN, OUTER + 8, .tid = 1);
    assert_reports("[10-500][0-510]");
}

Test(calls, end_at_a_landing_above_them) {
    hit(0, PROBE_ENTRY, OUTER);
    hit(10, PROBE_ENTRY, INNER);
    hit(20, PROBE_LANDING, INNER + 8);
    cr_assert_eq(HASH_COUNT(calls.open), 1);
    hit(200, PROBE_ENTRY, INNER);
    hit(500, PROBE_LANDING, OUTER + 8);
    assert_reports("[0-500]");
}

Test(calls, in_go_survive_a_move_of_stack_and_thread) {
    hit(0, PROBE_ENTRY, 0x1f00, .tid = 1, .goroutine = 7, .stack_base = 0x2000);
    hit(50, PROBE_RET, 0x1f00, .tid = 1, .goroutine = 8, .stack_base = 0x2000);
    hit(500, PROBE_RET, 0x7f00, .tid = 2, .goroutine = 7, .stack_base = 0x8000);
    assert_reports("[0-500]");
}

Test(calls, that_recover_from_a_panic_count_once) {
    hit(0, PROBE_ENTRY, OUTER, .goroutine = 7);
    hit(200, PROBE_PANIC, INNER, .goroutine = 7);
    cr_assert_null(calls_oldest(&calls));
    hit(300, PROBE_RET, OUTER, .goroutine = 7);
    assert_reports("[0-200]");
}

Test(calls, in_doubt_count_only_by_their_own_return) {
    for (ProbeRole role = PROBE_RET; role <= PROBE_LANDING; role++) {
        hit(role, PROBE_ENTRY, OUTER);
        calls.open->sure_from_ns = UINT64_MAX;
        hit(500, role, role == PROBE_RET ? OUTER : OUTER + 8);
    }
    assert_reports("[1-500]");
}

Test(calls, that_hang_cover_the_slow_ones_inside) {
    hit(0, PROBE_ENTRY, OUTER);
    hit(10, PROBE_ENTRY, INNER);
    calls_mark_hung(&calls, calls_oldest(&calls), 1000);
    cr_assert_null(calls_oldest(&calls));
    hit(2000, PROBE_RET, INNER);
    hit(2010, PROBE_RET, OUTER);
    assert_reports("(0-2010)");
}

Test(calls, that_never_end_take_bounded_memory) {
    for (uint64_t i = 0; i < 20000; i++)
        hit(i, PROBE_ENTRY, 8 * i);
    cr_assert_eq(HASH_COUNT(calls.open), 16384);
    calls_forget_all(&calls);
    assert_reports("");
}
