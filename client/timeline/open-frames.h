/* The stack of a Nesting: how its frames begin and end, and the slices that this gives. */
#pragma once

#include "client/timeline/nesting.h"

enum {
    /* A signal stack has this much room below its handler, and the kernel's frame above it. */
    HANDLER_ROOM_BELOW = 4096,
    HANDLER_ROOM_ABOVE = 1024,
};

static inline uint64_t sp_of(const FlowEvent *event) {
    return event->from;
}

static inline bool is_span(const NestedFrame *frame) {
    return frame->kind >= NESTED_SPAN;
}

/* It is only waiting for the frames inside it. */
static inline bool is_over(const NestedFrame *frame) {
    return frame->kind == NESTED_ENDED_SPAN || frame->kind == NESTED_SWITCHED_OFF;
}

/* With no frame open, returns a sentinel that lies above every address. */
static inline const NestedFrame *frame_under(const Nesting *nesting, size_t depth) {
    static const NestedFrame outside = {.sp = UINT64_MAX};

    return depth > 0 ? &nesting->stack.items[depth - 1] : &outside;
}

static inline const NestedFrame *top_of(const Nesting *nesting) {
    return frame_under(nesting, nesting->stack.count);
}

static inline void put_slice(Nesting *nesting, SliceKind kind, SliceEvidence evidence,
                             const FlowEvent *event, const Symbol *symbol) {
    SliceEvent slice = {
        .time_ns = event->time_ns,
        .address = event->address,
        .symbol = symbol,
        .depth = (uint32_t)nesting->stack.count,
        .kind = kind,
        .evidence = evidence,
    };

    stretch_write(nesting->out, slice);
}

static inline void show_states(Nesting *nesting) {
    ARRAY_FOREACH(state, &nesting->states)
        put_slice(nesting, state->kind == FLOW_OFF_CPU ? SLICE_BEGIN : SLICE_END, SEEN_STATE, state,
                  state->symbol);
    nesting->states.count = 0;
}

/* The frames that are open have lasted until this event. */
static inline void confirm(Nesting *nesting, const FlowEvent *event) {
    if (unlikely(nesting->states.count > 0))
        show_states(nesting);
    nesting->alive_ns = event->time_ns;
}

static inline void write_slice(Nesting *nesting, SliceKind kind, SliceEvidence evidence,
                               const FlowEvent *event, const Symbol *symbol) {
    confirm(nesting, event);
    put_slice(nesting, kind, evidence, event, symbol);
}

/* There is always room: see on_batch() in nesting.c. */
static inline void push(Nesting *nesting, const FlowEvent *event, NestedFrame frame,
                        SliceEvidence evidence) {
    write_slice(nesting, SLICE_BEGIN, evidence, event, frame.symbol);
    nesting->stack.items[nesting->stack.count++] = frame;
}

static inline void push_span(Nesting *nesting, const FlowEvent *event, const Symbol *symbol,
                             SliceEvidence evidence) {
    const NestedFrame *around = top_of(nesting);

    push(nesting, event, (NestedFrame){symbol, around->sp, around->floor, .kind = NESTED_SPAN},
         evidence);
}

static inline void pop_at(Nesting *nesting, const FlowEvent *event, SliceEvidence evidence) {
    const NestedFrame *frame = &nesting->stack.items[--nesting->stack.count];

    nesting->untouched = MIN(nesting->untouched, nesting->stack.count);
    put_slice(nesting, SLICE_END, frame->kind == NESTED_ENDED_SPAN ? SEEN_CALL : evidence, event,
              frame->symbol);
}

static inline void pop(Nesting *nesting, const FlowEvent *event, SliceEvidence evidence) {
    confirm(nesting, event);
    pop_at(nesting, event, evidence);
}

/*
 * The frames from `depth` on are over, and nobody saw when. A call would have told of its exit, so
 * it was abandoned, and gets no time beyond what is proven. That ends all inside it too.
 */
static inline void end_abandoned(Nesting *nesting, size_t depth) {
    const NestedFrame *frames = nesting->stack.items;

    while (depth < nesting->stack.count && frames[depth].kind != NESTED_CALL)
        depth++;
    if (likely(depth >= nesting->stack.count))
        return;
    while (nesting->stack.count > depth || is_over(top_of(nesting)))
        pop_at(nesting, &(FlowEvent){nesting->alive_ns}, SEEN_INFERRED);
}

/* Ends the frames from `depth` on, and any that were only waiting for them. */
static inline void unwind_to(Nesting *nesting, size_t depth, const FlowEvent *event) {
    end_abandoned(nesting, depth);
    while (nesting->stack.count > depth || is_over(top_of(nesting)))
        pop(nesting, event, SEEN_INFERRED);
}

/* How many frames are still live, which those below `sp` or on an abandoned stack are not. */
static inline size_t depth_at(const Nesting *nesting, uint64_t sp) {
    size_t depth = nesting->stack.count;

    while (depth > 0 &&
           (frame_under(nesting, depth)->sp < sp || frame_under(nesting, depth)->floor >= sp))
        depth--;
    return depth;
}

static inline void close_all(Nesting *nesting, const FlowEvent *event) {
    confirm(nesting, event);
    unwind_to(nesting, 0, event);
    if (!TAKE(nesting->in_stretch, false))
        return;

    for (size_t depth = older_frames_finish(&nesting->older); depth-- > 0;) {
        const OuterFrame *frame = &nesting->older.known.items[depth];

        stretch_add_outer(nesting->out, frame->symbol, frame->address);
        put_slice(nesting, SLICE_END, SEEN_INFERRED, event, frame->symbol);
    }
    stretch_end(nesting->out);
}

static inline void begin_stretch(Nesting *nesting, uint64_t time_ns) {
    stretch_begin(nesting->out, time_ns);
    nesting->in_stretch = true;
    nesting->highest_sp = nesting->base = 0;
    nesting->throwing = nesting->adrift = false;
}

/* Whether the frames from `depth` on, which lie below the entry, have only been interrupted. */
static inline bool is_on_another_stack(const Nesting *nesting, size_t depth,
                                       const FlowEvent *event) {
    if (depth == nesting->stack.count || event->kind == FLOW_ENTRY)
        return false;

    const NestedFrame *below = &nesting->stack.items[depth];
    return below->kind == NESTED_CALL && below->sp < sp_of(event) && top_of(nesting)->floor == 0 &&
           sp_of(event) - below->sp >= HANDLER_ROOM_BELOW &&
           frame_under(nesting, depth)->sp - sp_of(event) >= HANDLER_ROOM_ABOVE;
}

/* The frames below the code that reports a span, or throws, are over. */
static inline void unwind_to_reporter(Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_at(nesting, sp_of(event));

    if (!is_on_another_stack(nesting, depth, event))
        unwind_to(nesting, depth, event);
}
