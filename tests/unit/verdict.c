/* Causes and crashes, in histories that are made up. Times here are milliseconds. */
#include <signal.h>
#include <sys/syscall.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/unit/history-fixture.h"

SUITE(verdict);

enum { END = 3000, START = 1000, LEDGER = 0x1000, JOURNAL = 0x2000, OTHER_PID = 99 };
enum { SERVER = FIXTURE_PID, SECOND, THIRD, KEEPER, BYSTANDER };

#define US(ms) ((uint64_t)(ms)*1000)
#define WAIT(from, to, stack, ...) BLOCKED(US(from), US(to), stack, .facts = {__VA_ARGS__})
#define BY(tid) .waker = {WAKER_THREAD, FIXTURE_PID, tid}
#define OWNED_BY(tid) .waker = {WAKER_LOCK_OWNER, FIXTURE_PID, tid}
#define IN(call, why) true, call, .reason = (why), .depth = 3
#define LOCK(address) IN(SYS_futex, REASON_LOCK), .argument = (address)
#define assert_ms(json, pointer, ms) assert_us(json, pointer, (int64_t)US(ms))
#define assert_text(json, pointer, text) cr_assert_str_eq(text_at(json, pointer), text)
#define assert_json(json, pointer, text) \
    cr_assert_str_eq(json_to_line(json_at(json, pointer)), text)

static void begin_thread(pid_t tid) {
    fixture_manifest.history.hooked = true;
    given_thread(tid, 0, US(END));
    given_stream(tid, 0);
}

/* Each takes 1 ms and then rests for 9. */
static void rounds(uint64_t from, uint64_t to) {
    for (uint64_t at = from; at < to; at += 10) {
        SAMPLE(US(at) + 500, "af");
        WAIT(at + 1, MIN(at + 10, to), "ab", true, SYS_epoll_wait, .reason = REASON_EVENTS,
             .depth = 2);
    }
}

static void work(uint64_t from, uint64_t to, const char *stack) {
    for (uint64_t at = from; at < to; at += 10)
        SAMPLE(US(at), stack);
}

/* A server whose round at START is one wait, up to `to`. */
#define SERVER_WAITS(tid, to, ...) \
    (begin_thread(tid), rounds(0, START), WAIT(START, to, "acd", __VA_ARGS__), rounds(to, END))

static void given_worker(pid_t tid, const char *stack) {
    begin_thread(tid);
    work(0, END, stack);
}

static void given_convoy(void) {
    SERVER_WAITS(SERVER, 1600, LOCK(LEDGER), BY(KEEPER));
    SERVER_WAITS(SECOND, 1601, LOCK(LEDGER), BY(SERVER));
    SERVER_WAITS(THIRD, 1602, LOCK(LEDGER), BY(SECOND));
    given_worker(KEEPER, "ee");
    given_worker(BYSTANDER, "bb");
}

static const char *first_screen(void) {
    char *text = format("%s", fixture_report_text()), *end = text;

    for (int line = 0; line < 24 && *end; line++)
        end += strcspn(end, "\n") + 1;
    *end = '\0';
    return text;
}

Test(verdict, all_waiters_on_a_lock_name_its_holder) {
    given_convoy();

    json_object *report = fixture_report();
    cr_assert_eq(length_at(report, "/stalls"), 3);
    for (int i = 0; i < 3; i++) {
        json_object *stall = json_at(report, format("/stalls/%d", i));

        cr_assert_eq(int_at(stall, "/tid"), THIRD - i);
        assert_ms(stall, "/startNs", START);
        assert_ms(stall, "/durationNs", 603 - i);
        assert_json(stall, "/stack", "[\"0xa\",\"0xc\",\"0xd\"]");
        cr_assert_eq(length_at(stall, "/causes"), 2);
        assert_text(stall, "/causes/0/state", "blocked");
        assert_text(stall, "/causes/0/syscall", "futex");
        cr_assert_eq(int_at(stall, "/causes/1/tid"), KEEPER);
        assert_text(stall, "/causes/1/state", "running");
        assert_ms(stall, "/causes/1/durationNs", 600);
    }
}

Test(verdict, they_are_one_finding_without_the_bystander) {
    given_convoy();

    const char *screen = first_screen();
    assert_contains(screen, "Thread 9 (thread-9) and 2 others stalled for 603 ms");
    assert_contains(screen, "released by thread 10 (thread-10), which ran for 600 ms, in\n    0xe");
    assert_lacks(screen, "0xb");
    assert_lacks(screen, "other stall");
}

Test(verdict, a_chosen_thread_keeps_its_causes) {
    given_convoy();
    fixture_options.threads = (ThreadChoice){{SECOND}, 1};

    json_object *report = fixture_report();
    cr_assert_eq(length_at(report, "/stalls"), 1);
    cr_assert_eq(int_at(report, "/stalls/0/causes/1/tid"), KEEPER);
}

Test(verdict, a_chain_ends_at_a_peer) {
    SERVER_WAITS(SERVER, 1600, LOCK(LEDGER), BY(SECOND));
    SERVER_WAITS(SECOND, 1599, IN(SYS_recvfrom, REASON_INPUT), .argument = 5,
                 .object = text_chain("tcp 10.0.0.7:5432"));

    json_object *report = fixture_report();
    assert_text(report, "/stalls/0/causes/1/syscall", "recvfrom");
    assert_text(report, "/stalls/0/causes/1/object", "tcp 10.0.0.7:5432");
    assert_text(json_find(json_at(report, "/waits"), "syscall", "epoll_wait"), "/stack/1", "0xb");
}

Test(verdict, a_waker_at_its_rest_is_no_cause) {
    SERVER_WAITS(SERVER, 1600, IN(SYS_futex, REASON_CONDITION), BY(SECOND));
    begin_thread(SECOND);
    rounds(0, END);

    cr_assert_eq(length_at(fixture_report(), "/stalls/0/causes"), 1);
    assert_contains(first_screen(), "unknown");
}

Test(verdict, another_process_is_named_and_not_followed) {
    SERVER_WAITS(SERVER, 1600, IN(SYS_flock, REASON_FILE_LOCK),
                 .waker = {WAKER_THREAD, OTHER_PID, OTHER_PID},
                 .waker_name = text_chain("back\033up"));

    cr_assert_eq(length_at(fixture_report(), "/stalls/0/causes"), 1);
    assert_contains(first_screen(), "released by process 99 (back\\x1bup)");
}

Test(verdict, a_cycle_of_owners_is_a_deadlock) {
    SERVER_WAITS(SERVER, END, LOCK(LEDGER), OWNED_BY(SECOND));
    SERVER_WAITS(SECOND, END, LOCK(JOURNAL), OWNED_BY(THIRD));
    SERVER_WAITS(THIRD, END, LOCK(LEDGER), OWNED_BY(SECOND));

    json_object *report = fixture_report();
    assert_json(report, "/stalls/0/deadlock", "true");
    assert_json(report, "/stalls/0/unfinished", "true");
    cr_assert_eq(length_at(report, "/stalls/0/causes"), 3);
    assert_text(report, "/longWaits/0/waker/kind", "lockOwner");
    assert_contains(first_screen(),
                    "A deadlock: thread 8 (thread-8) and 2 others have been stalled for 2 s");
}

Test(verdict, short_waits_for_the_disk_add_up_with_those_that_were_counted) {
    begin_thread(SERVER);
    rounds(0, START);
    for (uint64_t at = START; at < 1600; at += 10) {
        WAIT(at, at + 3, at % 20 ? "acd" : "ace", IN(SYS_fsync, REASON_DISK),
             .object = at % 30 ? 0 : text_chain("/data"));
        COUNTED(US(at + 3), US(at + 6), "acd", 5);
        SAMPLE(US(at + 7), "acf");
    }
    rounds(1600, END);

    json_object *cause = json_at(fixture_report(), "/stalls/0/causes/0");
    assert_text(cause, "/syscall", "fsync");
    assert_text(cause, "/object", "/data");
    assert_ms(cause, "/durationNs", 360);
    assert_text(cause, "/also/0/state", "running");
    assert_ms(cause, "/also/0/durationNs", 241);
}

Test(verdict, the_end_of_a_wait_is_a_lack_of_cpu) {
    SERVER_WAITS(SERVER, 1600, IN(SYS_nanosleep, REASON_SLEEP), .waker = {WAKER_INTERRUPT},
                 .runnable_ns = 500 * NS_PER_MS, .throttled = true);

    json_object *report = fixture_report();
    assert_text(report, "/stalls/0/causes/0/state", "throttled");
    assert_ms(report, "/stalls/0/causes/0/durationNs", 500);
    assert_contains(first_screen(), "quota");
}

Test(verdict, threads_that_were_frozen_together_are_one_finding) {
    SERVER_WAITS(SERVER, 1600, .reason = REASON_FROZEN);
    SERVER_WAITS(SECOND, 1600, .reason = REASON_FROZEN);

    assert_contains(first_screen(),
                    "was frozen for 600 ms, with its cgroup. That stalled 2 threads.");
}

Test(verdict, work_has_the_path_that_most_samples_share_beside_the_usual_one) {
    begin_thread(SERVER);
    rounds(0, START);
    work(START, 1200, "acde");
    work(1200, 1450, "acdf");
    work(1450, 1600, "ace");
    rounds(1600, END);
    fixture_manifest.trigger = (ManifestTrigger){TRIGGER_STALL,    SERVER,
                                                 1601 * NS_PER_MS, .start_ns = START * NS_PER_MS,
                                                 601 * NS_PER_MS,  300 * NS_PER_MS};

    assert_json(fixture_report(), "/stalls/0/stack", "[\"0xa\",\"0xc\",\"0xd\"]");
    assert_contains(first_screen(), "At other times it runs mostly in 0xf < 0xa\n");
}

static void given_two_sleeps(void) {
    begin_thread(SERVER);
    rounds(0, 200);
    WAIT(200, 900, "acd", IN(SYS_nanosleep, REASON_SLEEP));
    rounds(900, 2000);
    WAIT(2000, 2300, "ace", IN(SYS_nanosleep, REASON_SLEEP));
    rounds(2300, END);
    fixture_manifest.frozen_at.realtime_ns = 63 * NS_PER_S;
}

Test(verdict, the_longest_stall_leads) {
    given_two_sleeps();
    assert_contains(first_screen(), "stalled for 701 ms at 00:01:00.200");
    assert_contains(first_screen(), "Separately, thread 7 (thread-7) stalled for 301 ms");
}

Test(verdict, unless_another_is_nearer_the_start_of_an_alert) {
    given_two_sleeps();
    fixture_manifest.reason = "alert Slow, firing since 1970-01-01T01:01:02.000+01:00";
    assert_contains(first_screen(), "stalled for 301 ms at 00:01:02.000");
}

Test(verdict, a_calm_process_has_no_stall_and_its_idle_threads_one_line) {
    begin_thread(SERVER);
    rounds(0, END);
    begin_thread(SECOND);
    WAIT(0, END, "ee", IN(SYS_futex, REASON_CONDITION));

    const char *text = fixture_report_text();
    assert_contains(text, "No stall of 100 ms or more was found.\n");
    assert_contains(text, "the waits of 1 idle thread (thread-8)");
    assert_lacks(text, "[blocked] 0xe");
    cr_assert_eq(length_at(fixture_report(), "/stalls"), 0);
    cr_assert_null(json_object_object_get(fixture_report(), "crash"));

    const char *picture = ok(ptctl("decode", fixture_write(), "--format=svg", "-o", "-"));
    assert_contains(picture, "1 idle thread<");
    assert_lacks(picture, "thread-8");
}

Test(verdict, perfetto_has_calls_objects_and_arrows) {
    SERVER_WAITS(SERVER, 1600, IN(SYS_read, REASON_INPUT), BY(KEEPER),
                 .object = text_chain("/queue"));
    given_worker(KEEPER, "ee");

    json_object *found = perfetto_query(
        ok(ptctl("decode", fixture_write(), "-o", scratch("out.pftrace.gz"))),
        "select dur, extract_arg(arg_set_id, 'debug.syscall') as call from slice "
        "where extract_arg(arg_set_id, 'debug.object') = '/queue'",
        "select a.tid as waker, b.tid as woken, b.ts as ts from flow "
        "join (select s.id, tid from slice s join thread_track t on t.id = track_id join thread using (utid)) a on a.id = slice_out "
        "join (select s.id, tid, ts from slice s join thread_track t on t.id = track_id join thread using (utid)) b on b.id = slice_in");
    assert_ms(found, "/0/0/dur", 600);
    assert_text(found, "/0/0/call", "read");
    cr_assert_eq(length_at(found, "/1"), 1);
    cr_assert_eq(int_at(found, "/1/0/waker"), KEEPER);
    cr_assert_eq(int_at(found, "/1/0/woken"), SERVER);
    cr_assert_eq(int_at(found, "/1/0/ts"), 1600 * (int64_t)NS_PER_MS - 1);
}

static void given_fault(const char *stack, uint64_t marked_ns) {
    given_worker(SERVER, "bb");
    fixture_manifest.death = (ManifestDeath){
        true, .signal = SIGSEGV, .fault = {SIGSEGV, 1, 0x10, 100, true}, SERVER, MARK_FAULT};
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.marks,
                            (HistoryMark){MARK_FAULT, SERVER, marked_ns, stack_chain(stack)}),
                 0);
}

Test(verdict, a_recursion_is_folded_in_a_crash) {
    given_fault("acdcdcdcdcde", 100);

    json_object *crash = json_at(fixture_report(), "/crash");
    assert_text(crash, "/signalName", "SIGSEGV");
    assert_text(crash, "/address", "0x10");
    cr_assert_eq(length_at(crash, "/stack"), 12);
    assert_contains(first_screen(),
                    "had a stack overflow at address 0x10, in\n"
                    "  0xe\n  0xd\n  0xc\n  (the last 2 frames, 4 more times)\n  0xa\n");
}

Test(verdict, an_earlier_fault_lends_no_stack) {
    given_fault("ac", 99);
    cr_assert_null(json_object_object_get(json_at(fixture_report(), "/crash"), "stack"));
}

Test(verdict, the_oom_killer_comes_with_the_growth_of_memory) {
    static const MemoryPoint points[] = {
        {1, 8 * MIB}, {NS_PER_S, 8 * MIB}, {2 * NS_PER_S, 32 * MIB}, {3 * NS_PER_S, 64 * MIB}};

    given_worker(SERVER, "bb");
    fixture_manifest.death = (ManifestDeath){true, .signal = SIGKILL, .by_oom_killer = true};
    for (size_t i = 0; i < ELEMENTSOF(points); i++)
        cr_assert_eq(ARRAY_PUSH(&fixture_tables.memory, points[i]), 0);

    assert_json(fixture_report(), "/crash",
                "{\"pid\":7,\"signal\":9,\"signalName\":\"SIGKILL\",\"oomKiller\":true}");
    assert_contains(first_screen(), "OOM killer");
    assert_contains(first_screen(), "from 8 MiB to 64 MiB in 2 s");
}
