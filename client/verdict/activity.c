#include "client/verdict/activity.h"

enum { ENTRIES_PER_BOOKMARK = 64 };

static int load_thread(void *context, size_t index, HistoryEntries *entries, ThreadSpan *ret_span) {
    const Trace *trace = context;
    const TraceThread *thread = &trace->threads.items[index];
    uint64_t end_ns = thread->info->end_ns;

    /* The finder does arithmetic on the pointer even if there are no entries. */
    if (ARRAY_RESERVE(entries, 1) < 0)
        return -ENOMEM;
    for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);)
        if (ARRAY_PUSH(entries, reader.entry) < 0)
            return -ENOMEM;
    *ret_span = (ThreadSpan){MIN(history_from_ns(thread), end_ns), end_ns,
                             end_ns >= thread_manifest(trace, thread)->frozen_at.ns};
    return 0;
}

static uint32_t parent_of(void *context, uint32_t chain) {
    const Trace *trace = context;

    return chain ? trace->links.items[chain - 1].parent : 0;
}

int activity_init(ThreadActivity *activity, Trace *trace, uint64_t least_ns) {
    StallSource source = {trace,     trace->threads.count,           load_thread,
                          parent_of, trace->manifest.history.hooked, least_ns};

    *activity =
        (ThreadActivity){trace, .bookmarks = calloc(source.thread_count + 1, sizeof(Bookmarks))};
    return activity->bookmarks ? stalls_find(&source, &activity->stalls) : -ENOMEM;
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
    Trace *trace = activity->trace;
    const TraceThread *thread = waker_has_ids(waker) && waker->pid == trace->manifest.process.pid
                                    ? trace_find_thread(trace, waker->tid, time_ns)
                                    : NULL;

    return thread ? thread - trace->threads.items : -ESRCH;
}
