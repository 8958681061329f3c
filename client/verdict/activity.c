#include "client/verdict/activity.h"

#include "client/verdict/stall-search.h"

enum { ENTRIES_PER_BOOKMARK = 64 };

int activity_init(ThreadActivity *activity, Trace *trace, uint64_t least_ns) {
    *activity =
        (ThreadActivity){trace, .bookmarks = calloc(trace->threads.count + 1, sizeof(Bookmarks))};
    return activity->bookmarks ? stall_search(trace, least_ns, &activity->stalls) : -ENOMEM;
}

void activity_clear(ThreadActivity *activity) {
    for (size_t i = 0; activity->bookmarks && i < activity->trace->threads.count; i++)
        array_clear(&activity->bookmarks[i].readers);
    free(TAKE_PTR(activity->bookmarks));
    stalls_clear(&activity->stalls);
}

/* NULL without memory. */
static const Bookmarks *bookmarks_of(ThreadActivity *activity, size_t thread) {
    Bookmarks *bookmarks = &activity->bookmarks[thread];
    HistoryReader reader = history_reader(activity->trace, &activity->trace->threads.items[thread]);
    size_t count = 0;

    if (bookmarks->readers.count > 0)
        return bookmarks;
    do {
        if (count++ % ENTRIES_PER_BOOKMARK == 0 && ARRAY_PUSH(&bookmarks->readers, reader) < 0)
            return NULL;
        if (reader.entry.kind == ENTRY_BLOCKED && !reader.entry.is_total)
            bookmarks->last_wait = reader.entry;
    } while (history_next(&reader));
    return bookmarks;
}

int activity_seek(ThreadActivity *activity, size_t thread, uint64_t time_ns, HistoryReader *ret) {
    const Bookmarks *bookmarks = bookmarks_of(activity, thread);
    if (!bookmarks)
        return -ENOMEM;

    size_t before = time_ns ? ARRAY_COUNT_UP_TO(&bookmarks->readers, given_ns, time_ns - 1) : 0;
    *ret = bookmarks->readers.items[before > 0 ? before - 1 : 0];
    return 0;
}

int activity_open_wait(ThreadActivity *activity, size_t thread, const HistoryEntry **ret) {
    const Bookmarks *bookmarks = bookmarks_of(activity, thread);
    if (!bookmarks)
        return -ENOMEM;

    const HistoryEntry *wait = &bookmarks->last_wait;
    *ret = wait->length_ns > 0 && entry_end(wait) >= activity_thread(activity, thread)->end_ns
               ? wait
               : NULL;
    return 0;
}

ssize_t activity_find_waker(const ThreadActivity *activity, const Waker *waker, uint64_t time_ns) {
    const TraceThread *thread = trace_find_waker(activity->trace, waker, time_ns);

    return thread ? thread - activity->trace->threads.items : -ESRCH;
}
