/* Where Go's goroutines were parked: at the snapshot, and during a call that fired --on-slow. */
#pragma once

#include "client/trace/call-path.h"

/* Goroutines with one reason and stack. */
typedef struct ParkedGroup {
    GoroutineSighting seen; /* For a call, its `count` is that of the looks. */
    const char *reason;     /* Go's own word, or empty. */
    CallPath path;
    size_t first_telling_frame; /* Those before it only carry out the wait. */
    bool is_for_lock;
    bool is_for_others; /* It waits for other goroutines to finish. */
} ParkedGroup;

typedef struct ParkedList {
    ARRAY(ParkedGroup) groups; /* Largest first. The runtime's own idle goroutines are left out. */
    uint64_t unread;           /* Goroutines that are in no group, though they may be parked. */
} ParkedList;

typedef struct Goroutines {
    ParkedList at_snapshot, during_call;
    bool has_list_after_call; /* The snapshot has a list for the process of the slow call. */

    /* The looks at the slow call's own goroutine, and where they found it parked. */
    uint64_t looks, parked_looks;
    TimeWindow looked;
    ParkedList call;

    /* What the process mostly ran during that call, and just before goroutines_at_lock(). */
    CallPath ran_during_call, ran_before_lock;
} Goroutines;

/* `goroutines` starts out zeroed. Fails only without memory. */
int goroutines_read(Trace *trace, Goroutines *goroutines);
void goroutines_clear(Goroutines *goroutines);

static inline bool goroutines_call_was_parked(const Goroutines *goroutines) {
    return goroutines->parked_looks > goroutines->looks / 2;
}

/* The largest group that waited for a lock at the snapshot, or NULL. */
static inline const ParkedGroup *goroutines_at_lock(const Goroutines *goroutines) {
    return ARRAY_FIND(group, &goroutines->at_snapshot.groups, group->is_for_lock);
}

/* How many of the list were parked in the same place as those of `group`. */
uint32_t parked_list_count(const ParkedList *list, const ParkedGroup *group);
