/*
 * Who held a lock during a wait for it. The wait's own waker may not be the one: waiters wake each
 * other in turn, so most are woken by a thread that had the lock for a microsecond. All wake-ups on
 * one lock, in order, show when it changed hands.
 */
#pragma once

#include "client/trace/history.h"

typedef struct Release {
    uint64_t lock;
    pid_t pid; /* Of the waiter, or 0 for a lock that several processes use. */
    uint64_t time_ns;
    Waker waker;
    uint32_t waker_name;
} Release;

typedef ARRAY(Release) Releases; /* By lock, and then by time. */

/* The time for which a waker kept a thread waiting. */
typedef struct Hold {
    Waker waker;
    uint32_t waker_name;
    TimeWindow window;
} Hold;

int releases_read(const Trace *trace, Releases *releases);

/*
 * For a lock, the hold that covers the middle of the wait, as any that took most of it must. For
 * another wait, its own waker and all of its time. `pid` is the waiter's.
 */
Hold releases_find_hold(const Releases *releases, const Trace *trace, pid_t pid,
                        const HistoryEntry *wait);

static inline bool reason_is_lock(WaitReason reason) {
    return reason == REASON_LOCK || reason == REASON_FILE_LOCK;
}
