/*
 * The history's long waits, each with what the kernel saw of it. They are there with every engine.
 *
 * Threads that wake once a second have hundreds each, which would crowd out a single shorter one
 * that matters. So the limit is for each thread and stack, and keeps the longest of those.
 */
#pragma once

#include "client/trace/history.h"
#include "common/hash.h"

typedef struct LongWait {
    const TraceThread *thread;
    HistoryEntry entry;
    size_t first_frame; /* Within `frames`. */
    size_t frame_count;
} LongWait;

typedef ARRAY(LongWait) LongWaitList;

typedef struct LongWaits {
    LongWaitList list;            /* Once finished, longest first. */
    ARRAY(const Symbol *) frames; /* Their stacks, each innermost first. */
    uint64_t count;               /* With those that were left out. */
    struct StackWaits *by_stack;  /* A hash table, for the thread at hand. */
} LongWaits;

void long_waits_clear(LongWaits *waits);

/* Takes any entry of a thread. These two return 0 or -ENOMEM. */
int long_waits_add(LongWaits *waits, const Trace *trace, const HistoryEntry *entry);
int long_waits_end_thread(LongWaits *waits, Trace *trace, const TraceThread *thread);

void long_waits_finish(LongWaits *waits);

static inline const Symbol *const *long_wait_frames(const LongWaits *waits, const LongWait *wait) {
    return wait->frame_count > 0 ? waits->frames.items + wait->first_frame : NULL;
}

static inline const char *long_wait_state(const LongWait *wait) {
    return wait->entry.kind == ENTRY_BLOCKED ? STATE_BLOCKED : STATE_PREEMPTED;
}

/* Whether the thread was still waiting when the snapshot was taken. */
static inline bool long_wait_is_unfinished(const Trace *trace, const LongWait *wait) {
    return entry_end(&wait->entry) >= thread_manifest(trace, wait->thread)->frozen_at.ns;
}
