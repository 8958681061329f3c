#include "client/verdict/releases.h"

/* A futex's address, or a file's name with a bit that no such address has. 0 for any other wait. */
static uint64_t lock_of(const WaitFacts *facts) {
    if (facts->reason == REASON_FILE_LOCK && facts->object)
        return UINT64_C(1) << 63 | facts->object;
    return facts->reason == REASON_LOCK ? facts->argument : 0;
}

static int compare_releases(const void *left, const void *right) {
    const Release *a = left, *b = right;

    return COMPARE(a->lock, b->lock) ?: COMPARE(a->time_ns, b->time_ns);
}

int releases_read(const Trace *trace, Releases *releases) {
    ARRAY_FOREACH(thread, &trace->threads)
        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);) {
            const WaitFacts *facts = &reader.entry.facts;

            if (lock_of(facts) && facts->waker.kind == WAKER_THREAD && !reader.entry.is_total &&
                ARRAY_PUSH(releases, (Release){lock_of(facts), entry_woken_ns(&reader.entry),
                                               facts->waker, facts->waker_name}) < 0)
                return -ENOMEM;
        }
    ARRAY_SORT(releases, compare_releases);
    return 0;
}

static size_t count_before(const Releases *releases, const Release *key) {
    size_t low = 0;

    for (size_t high = releases->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (compare_releases(&releases->items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Hold releases_find_hold(const Releases *releases, const HistoryEntry *wait) {
    const WaitFacts *facts = &wait->facts;
    Hold hold = {facts->waker, facts->waker_name, {wait->from_ns, entry_woken_ns(wait)}};
    Release middle = {lock_of(facts), wait->from_ns + (hold.window.to_ns - wait->from_ns) / 2};
    size_t next = count_before(releases, &middle);

    if (next > 0 && releases->items[next - 1].lock == middle.lock)
        hold.window.from_ns = MAX(hold.window.from_ns, releases->items[next - 1].time_ns);
    if (next == releases->count)
        return hold;

    const Release *release = &releases->items[next];
    if (release->lock != middle.lock || release->time_ns > hold.window.to_ns)
        return hold;
    return (Hold){release->waker, release->waker_name, {hold.window.from_ns, release->time_ns}};
}
