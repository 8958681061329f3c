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
 *     FLOW_THROW   The frames are still there, but are about to be unwound.
 *     FLOW_LANDING A catch goes on in this frame, whose code is `symbol`. Those inside it are over.
 *     FLOW_JUMP    The same for a longjmp, which takes no time.
 *     FLOW_SUSPEND The frames belong to a context that is known as `address`, and whose stack
 *                  pointer is `from`. One of the next two follows.
 *     FLOW_SWITCH  The thread goes on in the context `address`, in this frame.
 *     FLOW_NEW_STACK
 *                  It starts a new context, whose first call will have this frame.
 *     FLOW_FRAME   A frame of a real stack, outermost first. One of the next two follows the last.
 *     FLOW_SAMPLE  That is the stack now. It shows the calls that have no event: older-frames.h.
 *     FLOW_HOLD    It was the stack shortly before the stream, and `count` frames were steady.
 *     FLOW_RESUME  The stream starts, or goes on after a gap, inside frames that will show by their
 *                  exits alone. Slices are then held back; an engine without exits leaves it out.
 *     FLOW_GAP, FLOW_END
 *
 * A call that turns out to have been left without an exit ends at the last event that showed it
 * alive. The time since then, states included, goes to the frame that survives it.
 *
 * Each switch of contexts ends a stretch, so a suspended context collects no time. When it comes
 * back its frames begin again, as inferred, and so do not count as calls.
 *
 * An entry far above the open frames is taken for a signal handler on a stack of its own.
 */
#pragma once

#include "client/timeline/older-frames.h"
#include "client/timeline/stretch.h"
#include "client/timeline/suspended.h"

/* More than a stack of 8 MiB can hold. At this depth, a gap is marked and nesting restarts. */
enum { NESTING_MAX_FRAMES = 1 << 20 };

/* The `site` of an entry and an exit whose frame address is exact. That alone then pairs them. */
enum { EXACT_SITE = 1 };

typedef struct Nesting {
    FlowSink sink; /* Give this to a decoder. */
    StretchWriter *out;
    NestedFrames stack;
    bool in_stretch;
    uint64_t highest_sp; /* In this stretch. Only from there up can a frame be older than it. */
    FlowEvent gap;       /* Lasts until the next event, if it has a cause. */

    uint64_t alive_ns;       /* When the open frames were last known to be there. */
    ARRAY(FlowEvent) states; /* Since then. The next event tells which frame they belong to. */
    bool throwing;           /* Since a FLOW_THROW. */
    size_t untouched;        /* So many frames have been open ever since that. */
    bool unwinds_by_exits;   /* One of those has had an exit, as gcc gives to all that are left. */

    OlderFrames older;
    Suspended suspended;
    uint64_t base; /* The frame of the running context's first call, or 0 if unknown. */
    bool adrift;   /* That call has returned, to some context that no event has named. */
} Nesting;

void nesting_init(Nesting *nesting, StretchWriter *out);
void nesting_clear(Nesting *nesting);
