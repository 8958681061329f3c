/* What the report and the exports make of a history. */
#include <sys/syscall.h>

#include "tests/support/perfetto.h"
#include "tests/unit/history-fixture.h"

SUITE(history_report);

static json_object *row_of(json_object *report, const char *table, const char *name) {
    json_object *row = json_find(json_at(report, table), "name", name);

    cr_assert_not_null(row, "no %s", name);
    return row;
}

/* Ten seconds of totals, a long wait with the stack of one of them, and a little detail. */
static void given_folded_history(void) {
    given_thread(FIXTURE_PID, 0, 11001000);
    given_stream(FIXTURE_PID, 0);
    FOLDED(ENTRY_RUNNING, 0, 2000000, "ab", 2000);
    FOLDED(ENTRY_BLOCKED, 2000000, 10000000, "ac", 500);
    BLOCKED(10000000, 10900000, "ac");
    SAMPLE(10900500, "ad");
    COUNTED(10901000, 11001000, "ae", 30);
}

Test(history_report, totals_have_their_true_counts_and_are_no_stays) {
    given_folded_history();

    json_object *report = fixture_report();
    cr_assert_eq(int_at(row_of(report, "/functions", "0xb"), "/samples"), 2000);
    assert_us(row_of(report, "/functions", "0xb"), "/selfNs", 2000000);
    assert_us(row_of(report, "/functions", "0xb"), "/maxNs", 0);
    assert_us(row_of(report, "/functions", "0xc"), "/offCpuNs", 8900000);
    assert_us(row_of(report, "/functions", "0xc"), "/maxNs", 900000);
    cr_assert_eq(int_at(row_of(report, "/states", "[blocked]"), "/slices"), 531);
    cr_assert_eq(int_at(report, "/waits/0/count"), 501);
    cr_assert_eq(int_at(report, "/waits/1/count"), 30);
    assert_us(report, "/engines/0/cpuNs", 2001000);

    cr_assert_eq(length_at(report, "/slowest"), 2);
    cr_assert_str_eq(text_at(report, "/slowest/0/name"), "0xc");
    assert_us(report, "/slowest/0/startNs", 10000000);
    assert_us(report, "/slowest/0/durationNs", 900000);
    cr_assert_str_eq(text_at(report, "/slowest/1/name"), "0xd");
    cr_assert_eq(length_at(report, "/longWaits"), 1);
}

Test(history_report, a_call_with_counted_waits_between_its_samples_is_one_stay) {
    given_thread(FIXTURE_PID, 0, 20000);
    given_stream(FIXTURE_PID, 0);
    SAMPLE(0, "ab");
    for (uint64_t us = 500; us < 10000; us += 2500) {
        SAMPLE(us, "ac");
        COUNTED(us + 250, us + 2250, "acd", 10);
    }
    SAMPLE(10500, "ab");

    json_object *report = fixture_report();
    cr_assert_str_eq(text_at(report, "/slowest/0/name"), "0xc");
    assert_us(report, "/slowest/0/durationNs", 10000);
    assert_us(report, "/slowest/0/offCpuNs", 8000);
    cr_assert_null(json_find(json_at(report, "/slowest"), "name", "0xd"));
}

Test(history_report, it_says_from_when_there_is_full_detail) {
    given_folded_history();

    json_object *report = fixture_report();
    assert_us(report, "/history/toNs", 11001000);
    assert_us(report, "/history/detailFromNs", 10000000);
    cr_assert_eq(int_at(report, "/history/countedWaits"), 30);

    const char *text = fixture_report_text();
    assert_contains(text, "History  11.0 s of waits and samples, the last 1.00 s in full detail");
    assert_contains(text, " 30 short waits");
    assert_contains(text, "Gaps     none\n");
    assert_lacks(text, "LONGEST WAITS");
}

Test(history_report, lost_and_hidden_time_is_unknown_and_named_once) {
    given_thread(FIXTURE_PID, 0, 9000);
    given_stream(FIXTURE_PID, 0);
    GIVEN(ENTRY_LOST, 1000, 2000, "");
    GIVEN(ENTRY_HIDDEN, 2000, 5000, "");
    GIVEN(ENTRY_LOST, 8000, 9000, "");

    json_object *report = fixture_report();
    cr_assert_eq(int_at(report, "/gaps"), 3);
    assert_us(report, "/history/lostNs", 2000);
    assert_us(report, "/history/hiddenNs", 3000);
    assert_us(report, "/threads/0/unknownNs", 5000);
    assert_us(report, "/threads/0/cpuNs", 0);
    assert_contains(
        fixture_report_text(),
        "Gaps     2, lasting 2 ms: the thread's events were lost\n"
        "         1, lasting 3 ms: the session's owner had no right to the process\n\n");
}

Test(history_report, a_lost_history_is_not_called_free_of_gaps) {
    given_thread(FIXTURE_PID, 0, 9000);
    cr_assert_eq(
        ARRAY_PUSH(&fixture_manifest.gaps, (ManifestGap){GAP_HISTORY_LOST, 0, 0, 9, "it died"}), 0);
    assert_contains(fixture_report_text(), "History  none\nLost     it died\n");
}

static void given_long_waits(void) {
    fixture_manifest.sample.frequency = 0;
    given_thread(FIXTURE_PID, 0, 2000000);
    given_thread(8, 0, 2000000);
    given_stream(FIXTURE_PID, 0);
    BLOCKED(0, 99999, "ab");
    BLOCKED(100000, 1000000, "ac",
            .facts = {true,
                      SYS_recvfrom,
                      text_chain("tcp 10.0.0.7:5432"),
                      3,
                      {WAKER_THREAD, FIXTURE_PID, 8},
                      .runnable_ns = 5000});
    PREEMPTED(1000000, 1100000, "");
    BLOCKED(1800000, 2000000, "?d", .facts = {true, 9999});
}

Test(history_report, long_waits_have_their_facts_without_the_sample_engine) {
    given_long_waits();
    cr_assert_str_eq(
        json_to_line(json_at(fixture_report(), "/longWaits")),
        "[{\"pid\":7,\"tid\":7,\"startNs\":100000000,\"durationNs\":900000000,\"state\":\"[blocked]\","
        "\"syscall\":\"recvfrom\",\"object\":\"tcp 10.0.0.7:5432\","
        "\"waker\":{\"kind\":\"thread\",\"pid\":7,\"tid\":8},\"runnableNs\":5000,"
        "\"stack\":[\"0xa\",\"0xc\"]},"
        "{\"pid\":7,\"tid\":7,\"startNs\":1800000000,\"durationNs\":200000000,\"state\":\"[blocked]\","
        "\"unfinished\":true,\"syscall\":\"syscall 9999\","
        "\"stack\":[\"[outer frames unknown]\",\"0xd\"]},"
        "{\"pid\":7,\"tid\":7,\"startNs\":1000000000,\"durationNs\":100000000,\"state\":\"[preempted]\","
        "\"stack\":[]}]");
    assert_contains(fixture_report_text(),
                    "   900 ms        7  [blocked] in recvfrom on tcp 10.0.0.7:5432, woken by "
                    "thread 8 (thread-8)\n"
                    "                    0xc < 0xa\n");
}

Test(history_report, a_window_keeps_the_long_waits_that_it_touches_whole) {
    given_long_waits();
    fixture_options.to = (Moment){ON_CLOCK, 200 * NS_PER_MS};

    json_object *report = fixture_report();
    cr_assert_eq(length_at(report, "/longWaits"), 1);
    assert_us(report, "/longWaits/0/durationNs", 900000);
    assert_us(report, "/history/toNs", 200000);
}

Test(history_report, a_relative_window_needs_no_track) {
    given_long_waits();
    fixture_options.from = (Moment){BEFORE_END, 500 * NS_PER_MS};

    json_object *report = fixture_report();
    cr_assert_eq(length_at(report, "/longWaits"), 1);
    assert_us(report, "/longWaits/0/startNs", 1800000);
}

Test(history_report, many_idle_waits_do_not_crowd_out_a_shorter_one) {
    const uint64_t rounds = 1000, round_us = 2000000;

    given_thread(FIXTURE_PID, 0, rounds * round_us + 200000);
    given_stream(FIXTURE_PID, 0);
    for (uint64_t i = 0; i < rounds; i++)
        BLOCKED(i * round_us, i * round_us + 1000000 + i * 7 % rounds, "ab");
    BLOCKED(rounds * round_us, rounds * round_us + 150000, "ac");

    json_object *report = fixture_report();
    cr_assert_eq(int_at(report, "/longWaitCount"), 1001);
    cr_assert_eq(length_at(report, "/longWaits"), 201);
    assert_us(report, "/longWaits/0/durationNs", 1000999);
    assert_us(report, "/longWaits/199/durationNs", 1000800);
    assert_us(report, "/longWaits/200/durationNs", 150000);
}

static const char *export_as(const char *name) {
    return ok(ptctl("decode", "--format", name, "-o", "-", fixture_write()));
}

Test(history_report, exports_mark_totals) {
    given_folded_history();

    json_object *events = parse_json_lines(export_as("events"));
    cr_assert_str_eq(json_to_line(json_at(events, "/1")),
                     "{\"ts\":2000000000,\"tid\":7,\"kind\":\"total\",\"address\":\"0x0\","
                     "\"name\":\"[blocked]\",\"count\":500,\"durationNs\":8000000000,\"depth\":2,"
                     "\"timing\":\"sampled\",\"stack\":[\"0xa\",\"0xc\",\"[blocked]\"]}");
    assert_contains(export_as("folded"), "0xa;0xc;[blocked] 8900000000\n");
    assert_contains(export_as("svg"), "<title>[total]\n8 s, from 2 s");
}

Test(history_report, perfetto_shows_a_total_inside_its_stack) {
    const char *path = scratch("totals.pftrace.gz");

    given_folded_history();
    ok(ptctl("decode", "-o", path, fixture_write()));

    json_object *rows =
        json_at(perfetto_query(
                    path, "select s.dur, p.name, extract_arg(s.arg_set_id, 'debug.waits') as waits "
                          "from slice s join slice p on s.parent_id = p.id "
                          "where s.name = '[total]' and s.category = 'total' order by s.ts"),
                "/0");
    cr_assert_eq(length_at(rows, ""), 3);
    cr_assert_str_eq(text_at(rows, "/0/name"), "0xb");
    cr_assert_str_eq(text_at(rows, "/1/name"), "[blocked]");
    cr_assert_str_eq(text_at(rows, "/1/waits"), "500");
    assert_us(rows, "/1/dur", 8000000);
}
