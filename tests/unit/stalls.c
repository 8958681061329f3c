/* What is and is not a stall, in made-up histories of one thread. */
#include "proto/stalls.h"

#include <sys/syscall.h>

#include "tests/support/support.h"

SUITE(stall_rules);

#define START_NS NS_PER_S

/* Chains. Each leaf lies in the call of the same name, and each call in the loop. */
enum { LOOP = 1, HOME, OTHER_WAIT, USUAL_CALL, USUAL_LEAF, RARE_CALL, RARE_LEAF };
enum { HOME_HEIGHT = 1000, INPUT_HEIGHT = 900, HOME_DEPTH = 3 };

static HistoryEntries history;
static uint64_t now_ns = START_NS;

static void add(HistoryEntry entry, uint64_t after_ns) {
    entry.from_ns = now_ns + after_ns;
    entry.count = 1;
    now_ns = entry_end(&entry);
    cr_assert_eq(ARRAY_PUSH(&history, entry), 0);
}

static void wait_at(uint32_t stack, WaitReason reason, uint8_t depth, uint64_t ms) {
    add((HistoryEntry){0, ms * NS_PER_MS, stack, .kind = ENTRY_BLOCKED,
                       .facts = {true, .argument = 5, .reason = reason, depth,
                                 .height = HOME_HEIGHT}},
        50 * NS_PER_US);
}

static void work(uint32_t leaf, uint64_t ms, bool reads_requests) {
    for (uint64_t i = 0; i < ms / 5; i++)
        add(
            (HistoryEntry){
                .stack = leaf, .passed_height = INPUT_HEIGHT, reads_requests ? 100 : 0, true},
            5 * NS_PER_MS);
}

static void serve(WaitReason home, bool reads_requests) {
    for (int round = 0; round < 100; round++) {
        if (round % 10 == 0)
            add((HistoryEntry){.stack = USUAL_LEAF}, NS_PER_US);
        wait_at(HOME, home, HOME_DEPTH, 2);
        history.items[history.count - 1].passed_height = INPUT_HEIGHT;
        history.items[history.count - 1].passes = history.items[history.count - 1].passed_input =
            reads_requests;
    }
}

static int load(_unused_ void *context, _unused_ size_t thread, HistoryEntries *entries,
                ThreadSpan *ret_span) {
    *ret_span = (ThreadSpan){START_NS, now_ns, true};
    ARRAY_FOREACH(entry, &history)
        cr_assert_eq(ARRAY_PUSH(entries, *entry), 0);
    return 0;
}

static uint32_t parent(_unused_ void *context, uint32_t chain) {
    return chain == LOOP ? 0 : chain == USUAL_LEAF || chain == RARE_LEAF ? chain - 1 : LOOP;
}

/* Each as its milliseconds, with "?" if it is doubtful and "+" if it is unfinished. */
static void assert_stalls(const char *expected) {
    _cleanup_(stalls_clear) Stalls stalls = {0};
    const char *found = "";

    cr_assert_eq(stalls_find(&(StallSource){NULL, 1, load, parent, true, LONG_WAIT_NS}, &stalls),
                 0);
    ARRAY_FOREACH(stall, &stalls.all)
        found = format("%s%s%ju%s%s", found, *found ? " " : "",
                       (stall->to_ns - stall->from_ns) / NS_PER_MS, stall->is_doubtful ? "?" : "",
                       stall->is_unfinished ? "+" : "");
    array_clear(&history);
    cr_assert_str_eq(found, expected);
}

Test(stall_rules, a_rest_may_last_any_time) {
    serve(REASON_EVENTS, true);
    wait_at(HOME, REASON_EVENTS, HOME_DEPTH, 3600000);
    assert_stalls("");
}

Test(stall_rules, the_same_call_at_a_deeper_place_is_none) {
    serve(REASON_EVENTS, true);
    wait_at(OTHER_WAIT, REASON_EVENTS, HOME_DEPTH + 5, 900);
    serve(REASON_EVENTS, true);
    assert_stalls("900");
}

Test(stall_rules, a_thread_that_is_still_stuck_counts) {
    serve(REASON_CONDITION, false);
    wait_at(OTHER_WAIT, REASON_LOCK, HOME_DEPTH, 5000);
    assert_stalls("5000+");
}

Test(stall_rules, a_background_thread_may_have_two_rests) {
    serve(REASON_CONDITION, false);
    wait_at(OTHER_WAIT, REASON_CONDITION, HOME_DEPTH, 20000);
    serve(REASON_CONDITION, false);
    assert_stalls("");
}

Test(stall_rules, no_wait_lies_deeper_than_a_home_of_unknown_depth) {
    for (int worker = 0; worker < 4; worker++)
        wait_at(HOME, REASON_SLEEP, 0, 20);
    wait_at(OTHER_WAIT, REASON_POLL, HOME_DEPTH, 1000);
    assert_stalls("");
}

Test(stall_rules, a_connection_may_idle_between_requests) {
    for (int connection = 0; connection < 5; connection++) {
        wait_at(OTHER_WAIT, REASON_EVENTS, HOME_DEPTH - 1, 1);
        history.items[history.count - 1].facts.syscall = SYS_accept4;
        wait_at(HOME, REASON_INPUT, HOME_DEPTH, 1);
    }
    wait_at(HOME, REASON_INPUT, HOME_DEPTH, 9000);
    assert_stalls("");
}

Test(stall_rules, a_loop_that_keeps_reading_requests_is_only_saturated) {
    serve(REASON_EVENTS, true);
    work(USUAL_LEAF, 2000, true);
    serve(REASON_EVENTS, true);
    assert_stalls("");
}

Test(stall_rules, one_that_stops_reading_them_is_stalled_even_in_its_usual_code) {
    serve(REASON_EVENTS, true);
    work(USUAL_LEAF, 1000, true);
    work(USUAL_LEAF, 500, false);
    work(USUAL_LEAF, 1000, true);
    assert_stalls("500");
}

Test(stall_rules, a_pool_in_its_usual_code_may_have_a_backlog) {
    serve(REASON_CONDITION, false);
    work(USUAL_LEAF, 500, false);
    serve(REASON_CONDITION, false);
    work(RARE_LEAF, 700, false);
    serve(REASON_CONDITION, false);
    assert_stalls("500? 700");
}

Test(stall_rules, a_tasks_first_sample_does_not_make_its_code_usual) {
    serve(REASON_CONDITION, false);
    add((HistoryEntry){.stack = RARE_LEAF, .passed_height = HOME_HEIGHT, 3}, NS_PER_MS);
    work(RARE_LEAF, 700, false);
    wait_at(HOME, REASON_CONDITION, HOME_DEPTH, 2);
    assert_stalls("700");
}

Test(stall_rules, a_long_job_that_is_the_usual_one_is_none) {
    for (int round = 0; round < 20; round++) {
        wait_at(HOME, REASON_SLEEP, HOME_DEPTH, 5000);
        work(RARE_LEAF, 500, false);
    }
    assert_stalls("");
}

Test(stall_rules, lost_time_is_none) {
    serve(REASON_EVENTS, true);
    add((HistoryEntry){0, NS_PER_S, .kind = ENTRY_LOST}, 0);
    serve(REASON_EVENTS, true);
    assert_stalls("");
}

Test(stall_rules, a_home_that_an_interpreter_has_since_optimised_was_a_rest) {
    wait_at(OTHER_WAIT, REASON_POLL, HOME_DEPTH + 2, 900);
    serve(REASON_POLL, false);
    assert_stalls("");
}

Test(stall_rules, the_same_wait_is_none_once_the_thread_has_been_home) {
    serve(REASON_POLL, false);
    wait_at(OTHER_WAIT, REASON_POLL, HOME_DEPTH + 2, 900);
    serve(REASON_POLL, false);
    assert_stalls("900");
}

Test(stall_rules, a_worker_that_mostly_wakes_for_nothing_stalls_over_one_request) {
    serve(REASON_POLL, true);
    serve(REASON_POLL, false);
    serve(REASON_POLL, false);
    add((HistoryEntry){.stack = USUAL_LEAF, .passed_height = INPUT_HEIGHT, 1, true}, NS_PER_US);
    work(USUAL_LEAF, 500, false);
    serve(REASON_POLL, false);
    assert_stalls("500");
}

Test(stall_rules, the_time_before_the_first_entry_is_none) {
    now_ns += 300 * NS_PER_MS;
    wait_at(HOME, REASON_EVENTS, HOME_DEPTH, 2);
    serve(REASON_EVENTS, true);
    assert_stalls("");
}

static void wait_in_runtime(uint32_t stack, uint8_t depth, uint64_t ms) {
    wait_at(stack, REASON_CONDITION, depth, ms);
    history.items[history.count - 1].facts.role = WAIT_HOUSEKEEPING;
}

Test(stall_rules, a_wait_in_the_runtime_as_a_thread_starts_is_not_its_home) {
    for (int i = 0; i < 5; i++)
        wait_in_runtime(HOME, HOME_DEPTH, 1);
    wait_at(OTHER_WAIT, REASON_CONDITION, HOME_DEPTH + 2, 5000);
    assert_stalls("");
}

/* As the JVM's main thread does, once main() has returned. */
Test(stall_rules, a_thread_may_go_on_to_wait_in_the_runtime) {
    serve(REASON_CONDITION, false);
    wait_in_runtime(OTHER_WAIT, HOME_DEPTH + 5, 5000);
    assert_stalls("");
}

Test(stall_rules, a_pause_is_no_rest_even_at_home) {
    serve(REASON_CONDITION, false);
    wait_at(HOME, REASON_LOCK, HOME_DEPTH, 900);
    history.items[history.count - 1].facts.role = WAIT_PAUSED;
    serve(REASON_CONDITION, false);
    assert_stalls("900");
}
