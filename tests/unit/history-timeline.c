/* From a history's entries to slices, with the sample engine and with the others. */
#include "client/source/source.h"
#include "client/trace/history-names.h"
#include "client/trace/history.h"
#include "proto/trail.h"
#include "tests/unit/history-fixture.h"

SUITE(history_timeline);

static void given_one_thread(uint64_t end_us) {
    given_thread(FIXTURE_PID, 0, end_us);
    given_stream(FIXTURE_PID, 0);
}

Test(history_timeline, neighbours_meet_halfway_and_a_lone_sample_has_the_files_reach) {
    given_one_thread(9000);
    SAMPLE(1000, "ab");
    SAMPLE(1800, "ac");
    SAMPLE(5000, "ad");
    assert_slices("a(@500 b(@500 *b@1000 )@1400 c(@1400 *c@1800 )@2300 )@2300 "
                  "a(@4500 d(@4500 *d@5000 )@5500 )@5500");
}

Test(history_timeline, preemption_does_not_cut_a_call_but_blocking_elsewhere_does) {
    given_one_thread(9000);
    SAMPLE(100, "ab");
    PREEMPTED(200, 3000, "");
    GIVEN(ENTRY_PREEMPTED, 3100, 4000, "", .is_total = true, .count = 9);
    SAMPLE(4100, "ab");
    BLOCKED(4200, 9000, "ac");
    assert_slices("a(@0 b(@0 *b@100 [preempted](@200 *[preempted]@200 )@3000 "
                  "[preempted](@3100 x9@3100-4000 )@4000 *b@4100 )@4200 "
                  "c(@4200 [blocked](@4200 *[blocked]@4200 ?)@9000 ?)@9000 ?)@9000");
}

Test(history_timeline, preemption_that_no_sample_reaches_stands_alone) {
    given_one_thread(3000);
    SAMPLE(0, "a");
    PREEMPTED(1000, 2000, "");
    assert_slices("a(@0 *a@0 )@500 [preempted](@1000 *[preempted]@1000 )@2000");
}

Test(history_timeline, marks_in_a_stack_are_named) {
    given_one_thread(100);
    BLOCKED(0, 100, "?a_b");
    assert_contains(fixture_slices(),
                    "[outer frames unknown](@0 a(@0 [frames unknown](@0 b(@0 [blocked](");
}

Test(history_timeline, a_stack_is_named_by_the_code_of_its_time) {
    ManifestMapping mappings[] = {{0, 0x1000, 0, 0, "/old"},
                                  {0, 0x1000, 0, 50 * NS_PER_US, "/new"}};
    _cleanup_(backtrace_clear) Backtrace stack = {0};
    uint32_t chain = stack_chain("a");

    fixture_manifest.mappings.items = mappings;
    fixture_manifest.mappings.count = ELEMENTSOF(mappings);
    given_one_thread(100);
    Trace *trace = fixture_open();
    for (size_t i = 0; i < 3; i++) {
        cr_assert_eq(history_name_stack(trace, chain, i % 2 * 60 * NS_PER_US, &stack), 0);
        assert_contains(stack.frames.items[0].symbol->name, i % 2 ? "new" : "old");
    }
}

Test(history_timeline, no_sample_reaches_across_folded_time_or_a_loss) {
    given_one_thread(9000);
    SAMPLE(0, "a");
    FOLDED(ENTRY_RUNNING, 100, 200, "", 0);
    FOLDED(ENTRY_RUNNING, 200, 3000, "b", 3);
    FOLDED(ENTRY_PREEMPTED, 3000, 4000, "", 5);
    SAMPLE(4300, "c");
    GIVEN(ENTRY_LOST, 4400, 6000, "");
    SAMPLE(7000, "d");
    assert_slices("a(@0 *a@0 )@100 b(@200 x3@200-3000 )@3000 [preempted](@3000 x5@3000-4000 )@4000 "
                  "c(@4000 *c@4300 ?)@4400 the thread's events were lost@4400-6000 "
                  "d(@6500 *d@7000 )@7500");
}

Test(history_timeline, a_window_takes_its_share_of_a_total) {
    given_one_thread(1000);
    FOLDED(ENTRY_BLOCKED, 0, 1000, "a", 40);
    fixture_options.from = (Moment){ON_CLOCK, 250 * NS_PER_US};
    fixture_options.to = (Moment){ON_CLOCK, 500 * NS_PER_US};
    assert_slices("|a(@250 |[blocked](@250 x10@250-500 |)@500 |)@500");
}

Test(history_timeline, streams_go_to_the_thread_that_had_their_tid_then) {
    given_thread(8, 100, 200);
    given_thread(8, 300, 900);
    given_thread(9, 0, 900);
    given_stream(8, 600);
    BLOCKED(600, 2000, "c");
    given_stream(8, 100);
    BLOCKED(150, 200, "a");
    given_stream(8, 250);
    BLOCKED(250, 650, "b");
    given_stream(5, 0);
    BLOCKED(0, 100, "d");

    Trace *trace = fixture_open();
    const char *text = "";
    ARRAY_FOREACH(thread, &trace->threads) {
        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);)
            text = format("%s%ju-%ju ", text, reader.entry.from_ns / NS_PER_US,
                          entry_end(&reader.entry) / NS_PER_US);
        text = format("%s| ", text);
    }
    cr_assert_str_eq(text, "150-200 | 300-650 650-900 | | ");
}

Test(history_timeline, a_stack_that_is_not_there_is_a_gap_to_the_streams_end) {
    given_one_thread(900);
    BLOCKED(0, 100, "");
    given_entry((HistoryEntry){200 * NS_PER_US, .stack = 77});
    BLOCKED(300, 400, "");
    assert_slices("[blocked](@0 *[blocked]@0 ?)@100 history.bin is damaged here@100-900");
}

Test(history_timeline, a_torn_entry_is_a_gap) {
    given_one_thread(900);
    BLOCKED(0, 100, "");
    BLOCKED(300, 400, "");
    fixture_entries.count--;
    assert_slices("[blocked](@0 *[blocked]@0 ?)@100 history.bin is damaged here@100-900");
}

Test(history_timeline, damaged_tables_are_refused) {
    Trace *trace;
    Error error;

    given_one_thread(900);
    given_file(HISTORY_FILE, (Bytes){(const uint8_t *)"no history", 10});
    cr_assert_eq(source_open(fixture_write(), &fixture_options, &trace, &error), -EBADMSG);
    assert_contains(error.text, "history.bin is damaged");
}

/* A span named "s" from the first time to the last, and another inside it between any others. */
static void given_trail(const uint64_t *times_ns, size_t count) {
    TrailEvent events[4];

    for (size_t i = 0; i < count; i++)
        events[i] = (TrailEvent){trail_what(i < count / 2 ? TRAIL_SPAN_BEGIN : TRAIL_SPAN_END, 0),
                                 times_ns[i]};
    fixture_manifest.sample.frequency = 0;
    given_file(TRAIL_NAMES_FILE, (Bytes){(const uint8_t *)"s", 2});
    given_file(THREADS_DIRECTORY "/7/" TRAIL_FILE,
               (Bytes){(uint8_t *)events, count * sizeof(*events)});
}

Test(history_timeline, trail_has_the_waits_and_calls_the_rest_unknown) {
    given_thread(FIXTURE_PID, 0, 1000);
    given_stream(FIXTURE_PID, 100);
    FOLDED(ENTRY_RUNNING, 100, 150, "", 0);
    FOLDED(ENTRY_BLOCKED, 150, 200, "a", 4);
    BLOCKED(300, 400, "a");
    PREEMPTED(450, 500, "");
    COUNTED(550, 560, "a", 2);
    BLOCKED(600, 700, "a");
    GIVEN(ENTRY_HIDDEN, 800, 850, "");
    given_trail((uint64_t[]){50000, 900000}, 2);
    assert_slices("s(@50 [unknown](@50 )@200 [blocked](@300 )@400 [preempted](@450 )@500 "
                  "[unknown](@500 )@600 [blocked](@600 )@700 [unknown](@800 )@850 )@900");

    json_object *report = fixture_report();
    const char *const places[] = {"/threads/0", "/functions/0", "/tree/0"};
    for (size_t i = 0; i < ELEMENTSOF(places); i++) {
        assert_us(json_at(report, places[i]), "/offCpuNs", 250);
        assert_us(json_at(report, places[i]), "/unknownNs", 300);
    }
    assert_us(report, "/threads/0/cpuNs", 300);
    assert_us(report, "/engines/0/cpuNs", 300);
    assert_us(report, "/functions/0/selfNs", 300);
    assert_contains(fixture_report_text(), "with 300 us of CPU time and 300 us unknown\n");
    assert_contains(fixture_report_text(),
                    "Gaps     1, lasting 50 us: the session's owner had no right");
}

Test(history_timeline, without_a_history_only_events_close_together_show_cpu_time) {
    given_thread(FIXTURE_PID, 0, 1000);
    given_trail((uint64_t[]){100000, 200000, 200500, 900000}, 4);

    json_object *report = fixture_report();
    cr_assert_eq(int_at(report, "/engines/0/cpuNs"), 500);
    cr_assert_eq(int_at(report, "/engines/0/unknownNs"), 899500);
    assert_contains(fixture_report_text(), "History  none\n");
}

Test(history_timeline, a_wrapped_trail_does_not_claim_the_reach_of_the_samples) {
    const TrailEvent whole[] = {{trail_what(TRAIL_THREAD_BEGIN, 8), 1}};

    fixture_manifest.covered_ns = NS_PER_MS;
    given_one_thread(1000);
    given_thread(8, 0, 1000);
    given_stream(8, 0);
    BLOCKED(1, 1000, "a");
    given_trail((uint64_t[]){800000, 900000}, 2);
    given_file(THREADS_DIRECTORY "/8/" TRAIL_FILE, (Bytes){(const uint8_t *)whole, sizeof(whole)});
    fixture_manifest.sample.frequency = 1000;

    const char *text = fixture_report_text();
    assert_contains(text, "Covers   999 us (the last 200 us for every thread), with 100 us of CPU");
    assert_contains(text, "Covers   999 us, with 0 ns of CPU");
}
