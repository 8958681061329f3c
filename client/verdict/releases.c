#include "client/verdict/releases.h"

#include "client/trace/history-names.h"

#define FILE_LOCK_BIT (UINT64_C(1) << 63)

/* A futex's address, or a file's name with a bit that no such address has. 0 for any other wait. */
static uint64_t lock_of(const Trace *trace, const WaitFacts *facts) {
    if (facts->reason == REASON_FILE_LOCK && facts->object)
        return FILE_LOCK_BIT | history_object_key(trace, facts);
    return facts->reason == REASON_LOCK ? facts->argument : 0;
}

static int compare_releases(const void *left, const void *right) {
    const Release *a = left, *b = right;

    return COMPARE(a->lock, b->lock) ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->time_ns, b->time_ns);
}

/*
 * Forked processes have their private locks at equal addresses too. Only a wake-up from one process
 * to another shows that a lock is shared.
 */
static void mark_shared(Releases *releases) {
    for (size_t first = 0, end = 0; first < releases->count; first = end) {
        Release *all = releases->items;
        bool is_shared = false;

        for (; end < releases->count && all[end].lock == all[first].lock; end++)
            is_shared |= all[end].waker.pid != all[end].pid;
        for (size_t i = first; is_shared && i < end; i++)
            all[i].pid = 0;
    }
}

int releases_read(const Trace *trace, Releases *releases) {
    ARRAY_FOREACH(thread, &trace->threads)
        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);) {
            const WaitFacts *facts = &reader.entry.facts;
            uint64_t lock = facts->waker.kind == WAKER_THREAD && !reader.entry.is_total
                                ? lock_of(trace, facts)
                                : 0;

            if (lock &&
                ARRAY_PUSH(releases, (Release){lock, thread->pid, entry_woken_ns(&reader.entry),
                                               facts->waker, facts->waker_name}) < 0)
                return -ENOMEM;
        }
    ARRAY_SORT(releases, compare_releases);
    mark_shared(releases);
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

static bool is_of_lock(const Releases *releases, size_t index, const Release *key) {
    return index < releases->count && releases->items[index].lock == key->lock &&
           releases->items[index].pid == key->pid;
}

Hold releases_find_hold(const Releases *releases, const Trace *trace, pid_t pid,
                        const HistoryEntry *wait) {
    const WaitFacts *facts = &wait->facts;
    Hold hold = {facts->waker, facts->waker_name, {wait->from_ns, entry_woken_ns(wait)}};
    Release shared = {lock_of(trace, facts)};
    Release middle = {shared.lock,
                      is_of_lock(releases, count_before(releases, &shared), &shared) ? 0 : pid,
                      wait->from_ns + (hold.window.to_ns - wait->from_ns) / 2};
    size_t next = count_before(releases, &middle);

    if (next > 0 && is_of_lock(releases, next - 1, &middle))
        hold.window.from_ns = MAX(hold.window.from_ns, releases->items[next - 1].time_ns);
    if (!is_of_lock(releases, next, &middle) || releases->items[next].time_ns > hold.window.to_ns)
        return hold;

    const Release *release = &releases->items[next];
    return (Hold){release->waker, release->waker_name, {hold.window.from_ns, release->time_ns}};
}
