/* Events of kind TRAIL_MARK, which tell of frames that are left or put aside without an exit. */
#pragma once

#include "proto/trail.h"

typedef enum TrailMark {
    /* The registers are those of the code that throws or catches. */
    TRAIL_MARK_THROW,
    TRAIL_MARK_CATCH,

    TRAIL_MARK_JUMP, /* A longjmp, with the registers that it is about to load. */

    /* swapcontext() gives the first and one of the other two, and setcontext() only that. */
    TRAIL_MARK_SUSPEND,   /* With the caller's sp, and a number for the context that is saved. */
    TRAIL_MARK_SWITCH,    /* With the number and the registers of the context that is loaded. */
    TRAIL_MARK_NEW_STACK, /* To a fresh one from makecontext(). sp is its first call's frame. */
} TrailMark;

enum { TRAIL_MARK_BITS = 4 };

static inline uint64_t trail_mark_subject(TrailMark mark, uint64_t context) {
    return context << TRAIL_MARK_BITS | mark;
}

static inline TrailMark trail_mark(const TrailEvent *event) {
    return (TrailMark)(event->what % (1 << TRAIL_MARK_BITS));
}

static inline uint64_t trail_mark_context(const TrailEvent *event) {
    return trail_address(event->what) >> TRAIL_MARK_BITS;
}
