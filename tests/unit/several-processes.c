/* Several made-up recordings as one trace. Times here are milliseconds. */
#include <signal.h>
#include <sys/syscall.h>

#include "client/source/source.h"
#include "tests/unit/history-fixture.h"

SUITE(several_processes);

enum { END = 3000, START = 1000, LEDGER = 0x1000, PARENT = 1 };
enum { FIRST = 10, SECOND = 20, THIRD = 30 };

#define NOON_NS                                                                      \
    (UINT64_C(1798632000) * NS_PER_S) /* 2026-12-30T12:00:00Z, when the host booted. \
                                       */

#define US(ms) ((uint64_t)(ms)*1000)
#define WAIT(from, to, stack, ...) BLOCKED(US(from), US(to), stack, .facts = {__VA_ARGS__})
#define BY(pid) .waker = {WAKER_THREAD, pid, pid}
#define BY_TIMER .waker = {WAKER_INTERRUPT}
#define EPOLL(frames) \
    true, SYS_epoll_wait, .reason = REASON_EVENTS, .depth = (frames), .height = 1000 - (frames)
#define LOCK true, SYS_futex, .argument = LEDGER, .reason = REASON_LOCK, .depth = 9
#define ON(name) .object = text_chain(name)

static void begin_process_at(pid_t pid, uint64_t from, uint64_t to) {
    static const uint8_t code[16];

    given_next_recording();
    fixture_manifest.process = (ManifestProcess){pid, pid, .name = "shop", .parent_pid = PARENT};
    fixture_manifest.history.hooked = true;
    given_file(IMAGES_DIRECTORY "/shop", (Bytes){code, sizeof(code)});
    cr_assert_eq(
        ARRAY_PUSH(&fixture_manifest.mappings,
                   (ManifestMapping){0, sizeof(code), .path = "/shop", IMAGES_DIRECTORY "/shop"}),
        0);
    given_thread(pid, US(from), US(to));
    given_stream(pid, US(from));
    fixture_manifest.frozen_at =
        (ClockReading){to * NS_PER_MS, .monotonic_ns = to * NS_PER_MS, NOON_NS + to * NS_PER_MS};
}

static void begin_process(pid_t pid) {
    begin_process_at(pid, 0, END);
}

/* The loop is the function that "ab" calls. Each round takes 1 ms and then rests for 9. */
static void rounds(uint64_t from, uint64_t to) {
    for (uint64_t at = from; at < to; at += 10) {
        SAMPLE(US(at) + 500, "abf");
        WAIT(at + 1, MIN(at + 10, to), "abc", EPOLL(3));
    }
}

static void work(uint64_t from, uint64_t to) {
    for (uint64_t at = from; at < to; at += 10)
        SAMPLE(US(at), "abee");
}

/* Its round at START is one wait, up to `to`. */
#define WAITS(pid, to, ...) \
    (begin_process(pid), rounds(0, START), WAIT(START, to, "abdd", __VA_ARGS__), rounds(to, END))

static void given_busy(pid_t pid) {
    begin_process(pid);
    work(0, END);
}

static void given_title(uint64_t from, uint64_t to, const char *text) {
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.titles,
                            (TitleSpan){from * NS_PER_MS, to * NS_PER_MS, text_chain(text)}),
                 0);
}

static const char *verdict_text(void) {
    char *text = format("%s", fixture_report_text());

    *strstr(text, "\nEngine") = '\0';
    return text;
}

static void assert_not_combined(const char *cause) {
    Trace *trace;
    Error error;

    cr_assert_lt(sources_open(fixture_paths(), &fixture_options, &trace, &error), 0);
    assert_contains(error.text, cause);
}

Test(several_processes, must_be_of_one_host) {
    given_busy(FIRST);
    given_busy(SECOND);
    fixture_manifest.host.name = "elsewhere";
    assert_not_combined("different hosts");
}

Test(several_processes, must_be_of_one_boot) {
    given_busy(FIRST);
    given_busy(SECOND);
    fixture_manifest.frozen_at.realtime_ns += 60 * NS_PER_S;
    assert_not_combined("different boots");
}

Test(several_processes, share_their_binaries_and_may_be_of_version_1) {
    given_busy(FIRST);
    given_busy(SECOND);
    begin_process(THIRD);
    fixture_manifest.version = 1;
    fixture_manifest.sample.frequency = 0;

    cr_assert_eq(fixture_open()->images.count, 1);
    cr_assert_eq(length_at(fixture_report(), "/threads"), 3);
    cr_assert_gt(int_at(fixture_report(), "/threads/1/cpuNs"), 0);
}

Test(several_processes, two_recordings_of_one_process_follow_each_other) {
    begin_process_at(FIRST, 0, START);
    work(0, START);
    begin_process_at(FIRST, 0, END);
    fixture_manifest.covered_ns = START * NS_PER_MS;

    Trace *trace = fixture_open();
    cr_assert_eq(trace->threads.count, 2);
    cr_assert_eq(trace->threads.items[1].info->start_ns, trace->threads.items[0].info->end_ns);
    cr_assert_eq(trace->warnings.count, 0);
}

Test(several_processes, waiters_on_a_shared_lock_are_one_finding_that_names_its_holder) {
    WAITS(FIRST, 1600, LOCK, BY(THIRD));
    WAITS(SECOND, 1601, LOCK, BY(FIRST));
    given_busy(THIRD);

    cr_assert_eq(int_at(fixture_report(), "/stalls/0/causes/1/pid"), THIRD);
    assert_contains(verdict_text(),
                    "Process 20 (shop) and 1 other stalled for 602 ms at 12:00:01.000");
}

Test(several_processes, private_locks_at_one_address_are_kept_apart) {
    WAITS(FIRST, 1600, LOCK, .waker = {WAKER_THREAD, FIRST, FIRST + 1});
    WAITS(SECOND, 1700, LOCK, .waker = {WAKER_THREAD, SECOND, SECOND + 1});

    cr_assert_eq(int_at(fixture_report(), "/stalls/0/causes/0/waker/tid"), SECOND + 1);
    assert_contains(verdict_text(), "Separately, process 10");
}

Test(several_processes, those_that_wait_for_one_peer_are_one_finding) {
    WAITS(FIRST, 1600, EPOLL(9), ON("tcp 10.0.0.7:5432"), BY_TIMER);
    WAITS(SECOND, 1700, EPOLL(9), ON("tcp 10.0.0.7:5432"), BY_TIMER);
    assert_contains(verdict_text(), "and 1 other stalled");
}

static void given_titled_holder(void) {
    WAITS(FIRST, 1600, LOCK, BY(SECOND));
    given_title(0, 1100, "shop: earlier");
    given_title(1500, END, "shop: later");
    given_busy(SECOND);
    given_title(1100, 1700, "shop: \033[2Jsecret");
}

Test(several_processes, a_title_is_given_only_for_its_time) {
    given_titled_holder();
    assert_contains(verdict_text(), "Process 10 (shop) stalled");
    assert_contains(verdict_text(), "process 20 (shop: \\x1b[2Jsecret)");
}

Test(several_processes, nor_for_a_time_at_which_nobody_read_it) {
    begin_process(FIRST);
    rounds(0, START);
    WAIT(START, 1090, "abdd", LOCK, BY(SECOND));
    WAIT(1090, 1150, "abdd", LOCK, BY(SECOND));
    WAIT(1150, 1160, "abc", EPOLL(3));
    rounds(1160, END);
    given_title(0, END, "shop: idle");
    given_busy(SECOND);
    assert_contains(verdict_text(), "Process 10 (shop) stalled");
}

Test(several_processes, program_data_can_be_withheld) {
    given_titled_holder();
    fixture_manifest.trigger = (ManifestTrigger){TRIGGER_CALL, SECOND, .function = "f"};
    cr_assert_eq(ARRAY_PUSH(&fixture_manifest.trigger.arguments, 0x5ec4e7), 0);
    assert_contains(verdict_text(), "0x5ec4e7");

    fixture_options.withholds_program_data = true;
    assert_lacks(fixture_report_text(), "0x5ec4e7");
    assert_lacks(fixture_report_text(), "secret");
    assert_lacks(json_to_line(fixture_report()), "secret");
}

Test(several_processes, a_wait_that_a_timer_breaks_into_is_for_whoever_ends_it) {
    begin_process(FIRST);
    rounds(0, START);
    WAIT(START, 2000, "abdd", EPOLL(9), BY_TIMER);
    WAIT(2001, 2020, "abdd", EPOLL(9), ON("[signalfd]"), BY(SECOND));
    rounds(2020, END);
    given_busy(SECOND);
    cr_assert_eq(int_at(fixture_report(), "/stalls/0/causes/1/pid"), SECOND);
}

Test(several_processes, a_waker_that_only_went_round_its_loop_is_no_cause) {
    WAITS(FIRST, 1600, EPOLL(9), BY(SECOND));
    begin_process(SECOND);
    rounds(0, END);
    cr_assert_eq(length_at(fixture_report(), "/stalls/0/causes"), 1);
    assert_contains(verdict_text(), "process 20 (shop), which was not seen busy");
}

/* It is born, and has waited in just one place since. */
static void given_newcomer(pid_t pid, const char *stack) {
    begin_process_at(pid, START, END);
    WAIT(START + 5, END, stack, EPOLL(9));
}

Test(several_processes, a_newcomer_learns_from_the_siblings_whose_loop_it_is_in) {
    begin_process(FIRST);
    rounds(0, END);
    given_newcomer(SECOND, "abdd");
    given_newcomer(THIRD, "acdd");

    json_object *report = fixture_report();
    cr_assert_eq(length_at(report, "/stalls"), 1);
    cr_assert_eq(int_at(report, "/stalls/0/pid"), SECOND);
    cr_assert_gt(int_at(report, "/stalls/0/usualNs"), 0);
    assert_contains(verdict_text(), "unknown until the wait has ended");
}

Test(several_processes, but_not_from_strangers_nor_about_a_wait_older_than_its_history) {
    begin_process(FIRST);
    rounds(0, END);
    given_newcomer(SECOND, "abdd");
    fixture_manifest.process.parent_pid = FIRST;
    begin_process(THIRD);
    WAIT(0, END, "abdd", EPOLL(9));
    cr_assert_eq(length_at(fixture_report(), "/stalls"), 0);
}

/* FIRST sleeps from START for 600 ms. Late in that, it ends a short rest of SECOND. */
static json_object *stalls_with_reader_of(const char *object) {
    begin_process(FIRST);
    rounds(0, START);
    WAIT(START, 1600, "abdd", true, SYS_nanosleep, .reason = REASON_SLEEP, .depth = 9,
         .height = 900);
    rounds(1600, END);
    begin_process(SECOND);
    rounds(0, 1590);
    BLOCKED(US(1591), US(1600) + 500, "abc", .facts = {EPOLL(3), ON(object), BY(FIRST)});
    rounds(1601, END);
    return json_at(fixture_report(), "/stalls");
}

Test(several_processes, a_busy_proxy_has_waited_for_the_whole_stall) {
    assert_us(stalls_with_reader_of("tcp 127.0.0.1:8000"), "/1/durationNs", 600500);
    assert_contains(verdict_text(), "Process 10 (shop) stalled");
    assert_contains(verdict_text(),
                    "Process 20 (shop) waited 600 ms for process 10 in epoll_wait on tcp");
}

Test(several_processes, a_busy_logger_has_not) {
    cr_assert_eq(length_at(stalls_with_reader_of("udp 127.0.0.1:514"), ""), 1);
}

Test(several_processes, the_earliest_crash_leads_and_a_mere_exit_code_hides_no_stall) {
    WAITS(FIRST, 1600, LOCK, BY(THIRD));
    given_busy(SECOND);
    fixture_manifest.death = (ManifestDeath){true, 1};
    assert_contains(verdict_text(), "Process 20 (shop) ended with exit code 1");
    assert_contains(verdict_text(), "Process 10 (shop) stalled");

    for (pid_t pid = THIRD; pid <= THIRD + 1; pid++) {
        given_busy(pid);
        fixture_manifest.death = (ManifestDeath){true, .signal = SIGSEGV};
        fixture_manifest.process.exit_ns = END * NS_PER_MS - (uint64_t)pid;
    }
    cr_assert_eq(int_at(fixture_report(), "/crash/pid"), THIRD + 1);
    cr_assert_eq(length_at(fixture_report(), "/otherCrashes"), 2);
}

static void given_two_stalls(void) {
    WAITS(FIRST, 1600, LOCK, BY(THIRD));
    begin_process(SECOND);
    rounds(0, 2500);
    WAIT(2500, 2700, "abdd", EPOLL(9), BY_TIMER);
    rounds(2700, END);
}

Test(several_processes, the_stall_at_the_alerts_start_leads) {
    given_two_stalls();
    fixture_manifest.alert.starts_at = "2026-12-30T13:00:02.9+01:00";
    cr_assert_eq(labels_set(&fixture_manifest.alert.annotations, "summary", "Slow\n\033[2J"), 0);

    assert_contains(verdict_text(),
                    "Alert    firing since 12:00:02.900: Slow\\x0a\\x1b[2J\n\nProcess 20");
}

Test(several_processes, times_of_day_and_names_select_from_all) {
    given_two_stalls();

#define STALLS_WITH(...)                                                       \
    json_at(parse_json(ok(ptctl("report", "--json", fixture_paths()->items[0], \
                                fixture_paths()->items[1], __VA_ARGS__))),     \
            "/stalls")

    cr_assert_eq(int_at(STALLS_WITH("--from=12:00:02"), "/0/pid"), SECOND);
    cr_assert_eq(int_at(STALLS_WITH("--thread=thread-20"), "/0/pid"), SECOND);
    cr_assert_eq(length_at(STALLS_WITH("--from=11:59", "--to=2026-12-30 07:00:02.4-05:00"), ""), 1);
    cr_assert_eq(length_at(STALLS_WITH("--to=12:00:00.9Z"), ""), 0);
    assert_refused(ptctl("report", fixture_write(), "--from=25:00"), 2, "is not a time");
}

static const char *pt_recording(const char *name, const char *timing, const char *returns) {
    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch(name), "--limit=64K", timing,
           returns, program("known-calls")));
    return scratch(format("%s/recording", name));
}

static int64_t count_calls(Result report) {
    json_object *functions = json_at(parse_json(ok(report)), "/functions");
    int64_t calls = 0;

    for (size_t i = 0; i < json_object_array_length(functions); i++)
        calls += int_at(json_object_array_get_idx(functions, i), "/calls");
    return calls;
}

Test(several_processes, each_pt_stream_is_decoded_with_its_own_settings) {
    const char *one = pt_recording("one", "--timing=mtc", "--awkward");
    const char *other = pt_recording("other", "--timing=cyc", "--noretcomp");
    int64_t apart =
        count_calls(ptctl("report", "--json", one)) + count_calls(ptctl("report", "--json", other));

    cr_assert_gt(apart, 0);
    cr_assert_eq(count_calls(ptctl("report", "--json", one, other)), apart);
}
