#include "tests/unit/page-fixture.h"

#include <sys/syscall.h>

#define US(ms) ((uint64_t)(ms)*1000)

static const char *names[] = {"main",         "await_request",  "handle_request",
                              "read_balance", "compact_ledger", "parse"};

void given_function_name(char letter, const char *name) {
    names[letter - 'a'] = name;
}

static void begin_thread(pid_t tid, const char *name, uint64_t end_ms) {
    given_thread(tid, 0, US(end_ms));
    fixture_manifest.threads.items[fixture_manifest.threads.count - 1].name = (char *)name;
    given_stream(tid, 0);
}

static void given_rounds(uint64_t from_ms, uint64_t to_ms, uint64_t rounds_per_sample) {
    HistoryEntry sample = {.stack = stack_chain("acf"), .kind = ENTRY_SAMPLE};
    HistoryEntry rest = {.length_ns = (ROUND_MS - 1) * NS_PER_MS,
                         .stack = stack_chain("ab"),
                         .kind = ENTRY_BLOCKED,
                         .facts = {true, SYS_epoll_wait, .reason = REASON_EVENTS, .depth = 2}};

    for (uint64_t at_ms = from_ms; at_ms < to_ms; at_ms += ROUND_MS) {
        sample.from_ns = at_ms * NS_PER_MS + NS_PER_MS / 2;
        rest.from_ns = (at_ms + 1) * NS_PER_MS;
        if (at_ms / ROUND_MS % rounds_per_sample == 0)
            given_entry(sample);
        given_entry(rest);
    }
}

void given_service(int servers, uint64_t stall_ms, uint64_t end_ms) {
    uint64_t over_ms = stall_ms + STALL_MS;

    fixture_manifest.history.hooked = true;
    begin_thread(KEEPER, "keeper", end_ms);
    BLOCKED(0, US(stall_ms), "a",
            .facts = {true, SYS_nanosleep, .reason = REASON_SLEEP, .depth = 1});
    for (uint64_t at_ms = stall_ms; at_ms < over_ms; at_ms++)
        SAMPLE(US(at_ms) + 500, "ae");
    BLOCKED(US(over_ms), US(end_ms), "a",
            .facts = {true, SYS_nanosleep, .reason = REASON_SLEEP, .depth = 1});

    begin_thread(FIRST_SERVER, "server", end_ms);
    given_rounds(0, stall_ms, 1);
    BLOCKED(US(stall_ms), US(over_ms), "acd",
            .facts = {true, SYS_futex, .reason = REASON_LOCK, .depth = 3, .argument = 0x1000,
                      .waker = {WAKER_THREAD, FIXTURE_PID, KEEPER}});
    given_rounds(over_ms, end_ms, 1);

    for (int i = 1; i < servers; i++) {
        begin_thread(FIRST_SERVER + i, "worker", end_ms);
        given_rounds(0, end_ms, WORKER_ROUNDS_PER_SAMPLE);
    }

    /* It ends at 2026-01-01T12:00:00Z plus its own length. */
    fixture_manifest.frozen_at.realtime_ns = 1767268800 * NS_PER_S + fixture_manifest.frozen_at.ns;
}

const char *fixture_page_with(const char *const *options) {
    static int count;
    const char *path = scratch(format("page-%d.html", ++count)), *map = "";
    const char *argv[16] = {
        product("ptctl"), "decode", fixture_write(), "--perf-map", scratch("map"), "-o", path};

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        map = format("%s%zx 1 %s\n", map, 0xa + i, names[i]);
    write_text(scratch("map"), map);
    for (size_t i = 7; *options; i++)
        argv[i] = *options++;
    ok(run_argv(argv));
    return path;
}
