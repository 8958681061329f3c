/*
 * What each thread did at any given time. A history can only be read from its start, so this keeps
 * a bookmark every so many entries, for the threads that are asked about.
 */
#pragma once

#include "client/trace/history.h"
#include "proto/stalls.h"

typedef struct Bookmarks {
    ARRAY(HistoryReader) readers; /* In time order. */
    HistoryEntry last_wait;       /* Zero if the thread never blocked. */
} Bookmarks;

/* A thread goes by its index in the trace. */
typedef struct ThreadActivity {
    Trace *trace;
    Stalls stalls;
    Bookmarks *bookmarks; /* By thread. */
} ThreadActivity;

/* Finds the stalls of at least `least_ns`, and each thread's rests. */
int activity_init(ThreadActivity *activity, Trace *trace, uint64_t least_ns);
void activity_clear(ThreadActivity *activity);

/* A reader that has passed no entry which reaches `time_ns`. */
int activity_seek(ThreadActivity *activity, size_t thread, uint64_t time_ns, HistoryReader *ret);

/* Gives the wait that the thread was in when its history ended, or NULL. */
int activity_open_wait(ThreadActivity *activity, size_t thread, const HistoryEntry **ret);

/* The thread that the waker was at that time, or -ESRCH. */
ssize_t activity_find_waker(const ThreadActivity *activity, const Waker *waker, uint64_t time_ns);

static inline const ManifestThread *activity_thread(const ThreadActivity *activity, size_t thread) {
    return activity->trace->threads.items[thread].info;
}

static inline const TraceProcess *activity_process(const ThreadActivity *activity, size_t thread) {
    return thread_process(activity->trace, &activity->trace->threads.items[thread]);
}
