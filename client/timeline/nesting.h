/*
 * Flow events to slices, for engines that tell each function's stack pointer. It takes the stack
 * builder's place for a Track that is `by_stack_pointer`.
 *
 * A frame is known by an address, an event's `from`. It must be the same at its entry and its exit,
 * and lower in all that it calls. `symbol` is the function that the event happens in.
 *
 *     FLOW_CALL    An entry. Frames at or below it must be over, so their ends are inferred. That
 *                  covers longjmp, exceptions and tail calls.
 *     FLOW_INLINE  An entry that may share its frame with those that are there.
 *     FLOW_ENTRY   An entry that no exit will follow.
 *     FLOW_RETURN  An exit.
 *     FLOW_SPAN_BEGIN, FLOW_SPAN_END
 *                  A span has no frame. It is split where it outlasts the call that began it, and
 *                  its end waits for the calls that were made inside it.
 *     FLOW_SWITCHED_OFF
 *                  No exit of `symbol` will follow. Its calls end once those inside them have.
 *     FLOW_OFF_CPU, FLOW_ON_CPU
 *                  A state, with no event in between.
 *     FLOW_RESUME  The stream starts, or goes on after a gap, inside frames that will show by their
 *                  exits alone. Slices are then held back; an engine without exits leaves it out.
 *     FLOW_GAP, FLOW_END
 *
 * An entry far above the open frames is taken for a signal handler on a stack of its own.
 */
#pragma once

#include "client/timeline/stretch.h"

/* More than a stack of 8 MiB can hold. At this depth, a gap is marked and nesting restarts. */
enum { NESTING_MAX_FRAMES = 1 << 20 };

/* The `site` of an entry and an exit whose frame address is exact. That alone then pairs them. */
enum { EXACT_SITE = 1 };

typedef enum NestedKind {
    NESTED_CALL,
    NESTED_ENTRY,
    NESTED_SPAN,
    NESTED_ENDED_SPAN,
    NESTED_SWITCHED_OFF,
} NestedKind;

typedef struct NestedFrame {
    const Symbol *symbol;
    uint64_t sp;    /* A span has that of the frame around it. */
    uint64_t floor; /* On a handler's own stack, the highest of the interrupted frames below it. */
    uint32_t site;
    NestedKind kind;
} NestedFrame;

typedef struct Nesting {
    FlowSink sink; /* Give this to a decoder. */
    StretchWriter *out;
    ARRAY(NestedFrame) stack; /* Outermost first. */
    bool in_stretch;
    uint64_t highest_sp; /* In this stretch. Only from there up can a frame be older than it. */
    FlowEvent gap;       /* Lasts until the next event, if it has a cause. */
} Nesting;

void nesting_init(Nesting *nesting, StretchWriter *out);
void nesting_clear(Nesting *nesting);
