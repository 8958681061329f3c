/*
 * Works out a thread's stack from the stack pointers that instrumented functions report, and writes
 * it as slices. It takes the place of the stack builder for a Track that is `by_stack_pointer`.
 *
 * A frame is known by its stack pointer, an event's `from`. It must be the same at its entry and
 * its exit, and lower in all that it calls. `symbol` is the function that the event happens in.
 *
 *     FLOW_CALL    An entry. Frames at or below it must be over, so their ends are inferred. That
 *                  covers longjmp, exceptions, unreported tail calls, and engines without exits.
 *     FLOW_JUMP    An entry that is known to be a tail call by the frame that is there.
 *     FLOW_RETURN  An exit.
 *     FLOW_RESUME  The stream starts, or goes on after a gap, inside frames that will show by their
 *                  exits alone. Slices are then held back; an engine without exits leaves it out.
 *     FLOW_GAP, FLOW_END
 *
 * There is one stack. A switch to a higher one, as by a coroutine, ends the frames on the lower.
 */
#pragma once

#include "client/timeline/stretch.h"

/* More than a stack of 8 MiB can hold. At this depth a gap is marked and the stack starts afresh.
 */
enum { NESTING_MAX_FRAMES = 1 << 20 };

typedef struct NestedFrame {
    const Symbol *symbol;
    uint64_t sp;
} NestedFrame;

typedef struct Nesting {
    FlowSink sink; /* Give this to a decoder. */
    StretchWriter *out;
    ARRAY(NestedFrame) stack; /* Outermost first. */
    bool in_stretch;
    uint64_t highest_sp; /* In this stretch. Only above it can a frame be older than the stretch. */
    FlowEvent gap;       /* Lasts until the next event, if it has a cause. */
} Nesting;

void nesting_init(Nesting *nesting, StretchWriter *out);
void nesting_clear(Nesting *nesting);
