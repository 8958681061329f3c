/* The inside of a history worker, fed with made-up events: hours of them take a moment. */
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/io.h"
#include "daemon/helper/history/process.h"
#include "daemon/helper/history/reasons.h"
#include "tests/support/support.h"

SUITE(history_worker);

#define START_NS (1000 * NS_PER_S)
#define PERIOD_NS (5 * NS_PER_MS)
#define STALL_NS (900 * NS_PER_MS)

/* With no code known, a stack is just its instruction pointer. */
enum { IN_WORK = 0x1000, IN_OTHER_WORK = 0x2000, IN_REST = 0x3000, IN_STALL = 0x4000, PLACES = 5 };

typedef struct Feed {
    Binaries binaries;
    ProcessHistory *process;
    size_t budget, most_bytes;
    uint64_t now_ns, event_ns;
    uint64_t true_ns[PLACES];
} Feed;

static void feed_free(void *object) {
    _cleanup_free_ Feed *feed = object;

    process_free(feed->process);
    binaries_clear(&feed->binaries);
}

static Feed *feed_new(uint64_t length_ns, size_t budget) {
    Feed *feed = at_teardown(feed_free, calloc(1, sizeof(*feed)));
    HistorySettings settings = {1,         1,      HISTORY_SAMPLES, .start_ns = START_NS,
                                length_ns, budget, PERIOD_NS};

    cr_assert_eq(symbol_pool_new(&feed->binaries.symbols), 0);
    feed->process = process_new(&settings, &feed->binaries, NULL);
    feed->budget = budget;
    feed->now_ns = feed->event_ns = START_NS;
    process_code_replace(&feed->process->code, &(HistoryMappings){0}, START_NS);
    return feed;
}

static void send_event(Feed *feed, HookKind kind, uint64_t place, uint64_t left_ns) {
    RawStack stack = {REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP),
                      {[REGISTER_IP] = place}};
    HookRecord record = {.event = {{kind, 1, 1},
                                   feed->event_ns,
                                   feed->now_ns,
                                   .flags = feed->event_ns == START_NS ? EVENT_FIRST : 0,
                                   .left_ns = left_ns}};

    feed->event_ns = feed->now_ns;
    process_take(feed->process, &record, &stack);
    if (feed->process->own_bytes > feed->budget) {
        process_trim(feed->process, feed->now_ns, feed->budget);
        feed->most_bytes = MAX(feed->most_bytes, feed->process->own_bytes);
    }
}

static void work(Feed *feed, uint64_t place) {
    send_event(feed, HOOK_SAMPLE, place, 0);
    feed->now_ns += PERIOD_NS;
    feed->true_ns[place / IN_WORK] += PERIOD_NS;
}

static void wait_in(Feed *feed, uint64_t place, uint64_t length_ns) {
    feed->now_ns += length_ns;
    feed->true_ns[place / IN_WORK] += length_ns;
    send_event(feed, HOOK_WAIT, place, feed->now_ns - length_ns);
}

static void serve_for(Feed *feed, uint64_t length_ns) {
    for (uint64_t end_ns = feed->now_ns + length_ns, round = 0; feed->now_ns < end_ns; round++) {
        work(feed, round % 4 ? IN_WORK : IN_OTHER_WORK);
        wait_in(feed, IN_REST, 10 * NS_PER_MS + round * 7919 % NS_PER_MS);
    }
}

typedef struct Found {
    uint64_t ns[PLACES], lost_ns;
    uint64_t from_ns, detail_from_ns;
    HistoryEntry stall;
} Found;

static void add_up(Found *found, const HistoryTables *tables) {
    const HistoryStream *stream = &tables->streams.items[0];
    Cursor cursor = cursor_over(stream->entries);
    uint64_t at_ns = found->from_ns = stream->start_ns;

    for (HistoryEntry entry; history_entry_read(&cursor, &at_ns, &entry);) {
        uint64_t place = entry.stack ? tables->links.items[entry.stack - 1].word : 0;

        found->ns[place / IN_WORK] += entry.kind == ENTRY_SAMPLE ? PERIOD_NS : entry.length_ns;
        found->lost_ns += entry.kind == ENTRY_LOST ? entry.length_ns : 0;
        if (place == IN_STALL)
            found->stall = entry;
    }
    cr_assert_not(cursor.failed);
}

static Found take(Feed *feed) {
    _cleanup_close_ int fd = memfd_create("history", MFD_CLOEXEC);
    _cleanup_(history_tables_clear) HistoryTables tables = {0};
    _cleanup_(array_clear) Buffer threads = {0};
    HistoryRequest request = {1, feed->now_ns, feed->now_ns, feed->now_ns};
    HistoryReply reply;

    process_trim(feed->process, feed->now_ns, feed->budget);
    cr_assert_eq(
        process_export(feed->process, &request, &(ThreadStatuses){0}, fd, &reply, &threads), 0);
    cr_assert_eq(history_tables_read(read_file(format("/proc/self/fd/%d", fd)), &tables), 0);
    cr_assert_eq(tables.streams.count, 1);

    Found found = {.detail_from_ns = reply.detail_from_ns};
    add_up(&found, &tables);
    return found;
}

static Found check_stall_and_totals(uint64_t length_ns, size_t budget) {
    Feed *feed = feed_new(length_ns, budget);

    serve_for(feed, NS_PER_S);
    uint64_t stalled_ns = feed->now_ns;
    wait_in(feed, IN_STALL, STALL_NS);
    serve_for(feed, length_ns - 2 * NS_PER_S);

    Found found = take(feed);
    cr_assert_eq(found.from_ns, START_NS);
    cr_assert(found.stall.from_ns == stalled_ns && found.stall.length_ns == STALL_NS &&
              !found.stall.is_total);
    for (size_t place = 0; place < PLACES; place++)
        cr_assert_leq(MAX(found.ns[place], feed->true_ns[place]) -
                          MIN(found.ns[place], feed->true_ns[place]),
                      feed->true_ns[place] / 100, "place %zu has %ju ns, not %ju", place,
                      found.ns[place], feed->true_ns[place]);
    cr_assert_leq(feed->most_bytes, budget);
    return found;
}

Test(history_worker, a_futex_is_a_lock_or_a_condition_as_each_libc_uses_it) {
    enum { SP = 0x7000, ELSEWHERE = 0x100000 };
    const struct {
        __u64 arguments[WAIT_ARGUMENTS];
        WaitReason reason;
    } waits[] = {
        {{ELSEWHERE, FUTEX_WAIT_PRIVATE, 2}, REASON_LOCK},
        {{SP + 40, FUTEX_WAIT_PRIVATE, 2}, REASON_CONDITION},
        {{ELSEWHERE, FUTEX_WAIT_PRIVATE, FUTEX_WAITERS | 16}, REASON_LOCK},
        {{ELSEWHERE, FUTEX_WAIT_PRIVATE, FUTEX_WAITERS}, REASON_CONDITION},
        {{ELSEWHERE, FUTEX_WAIT_BITSET_PRIVATE, 0}, REASON_CONDITION},
        {{ELSEWHERE, FUTEX_WAIT_PRIVATE, 0}, REASON_PARKED},
    };

    for (size_t i = 0; i < ELEMENTSOF(waits); i++)
        cr_assert_eq(wait_reason(EVENT_IN_SYSCALL, SYS_futex, waits[i].arguments, SP, false),
                     waits[i].reason, "%zu", i);
}

Test(history_worker, with_room_nothing_is_folded) {
    cr_assert_eq(check_stall_and_totals(60 * NS_PER_S, 16 * MIB).detail_from_ns, 0);
}

Test(history_worker, folding_keeps_each_total_and_the_long_wait) {
    Found found = check_stall_and_totals(600 * NS_PER_S, 128 * KIB);

    cr_assert(found.detail_from_ns > START_NS + 400 * NS_PER_S &&
                  found.detail_from_ns < START_NS + 597 * NS_PER_S,
              "%ju", found.detail_from_ns);
}

Test(history_worker, ten_times_the_time_fits_the_same_memory) {
    check_stall_and_totals(6000 * NS_PER_S, 128 * KIB);
}

Test(history_worker, a_stall_that_ended_just_the_length_of_the_history_ago_is_whole) {
    Feed *feed = feed_new(600 * NS_PER_S, MIB);

    serve_for(feed, 100 * NS_PER_S);
    wait_in(feed, IN_STALL, STALL_NS);
    serve_for(feed, 600 * NS_PER_S);
    cr_assert_eq(take(feed).stall.length_ns, STALL_NS);

    serve_for(feed, 30 * NS_PER_S);
    cr_assert_eq(take(feed).stall.length_ns, 0);
}

Test(history_worker, when_long_waits_alone_fill_the_memory_the_history_is_shorter_and_says_so) {
    Feed *feed = feed_new(100000 * NS_PER_S, 64 * KIB);

    for (int i = 0; i < 50000; i++)
        wait_in(feed, IN_STALL, STALL_NS);

    Found found = take(feed);
    cr_assert_gt(found.from_ns, START_NS);
    cr_assert_eq(found.ns[IN_STALL / IN_WORK], feed->now_ns - found.from_ns);
    cr_assert_leq(feed->most_bytes, feed->budget);
}

Test(history_worker, an_event_that_never_came_is_lost_time_and_not_work) {
    Feed *feed = feed_new(600 * NS_PER_S, MIB);

    serve_for(feed, NS_PER_S);
    feed->event_ns = feed->now_ns += STALL_NS;
    serve_for(feed, NS_PER_S);
    cr_assert_eq(take(feed).lost_ns, STALL_NS);
}
