#include "client/timeline/nesting.h"

enum {
    /* A signal stack has this much room below its handler, and the kernel's frame above it. */
    HANDLER_ROOM_BELOW = 4096,
    HANDLER_ROOM_ABOVE = 1024,
    SPAN_SEARCH_DEPTH = 4096, /* Keeps ends without a begin from taking quadratic time. */
};

#define NOWHERE SIZE_MAX

static uint64_t sp_of(const FlowEvent *event) {
    return event->from;
}

static bool is_span(const NestedFrame *frame) {
    return frame->kind >= NESTED_SPAN;
}

/* With no frame open, returns a sentinel that lies above every address. */
static const NestedFrame *frame_under(const Nesting *nesting, size_t depth) {
    static const NestedFrame outside = {.sp = UINT64_MAX};

    return depth > 0 ? &nesting->stack.items[depth - 1] : &outside;
}

static const NestedFrame *top_of(const Nesting *nesting) {
    return frame_under(nesting, nesting->stack.count);
}

static void write_slice(Nesting *nesting, SliceKind kind, SliceEvidence evidence,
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

/* There is always room: see on_batch(). */
static void push(Nesting *nesting, const FlowEvent *event, NestedFrame frame,
                 SliceEvidence evidence) {
    write_slice(nesting, SLICE_BEGIN, evidence, event, frame.symbol);
    nesting->stack.items[nesting->stack.count++] = frame;
}

static void push_span(Nesting *nesting, const FlowEvent *event, const Symbol *symbol,
                      SliceEvidence evidence) {
    const NestedFrame *around = top_of(nesting);

    push(nesting, event, (NestedFrame){symbol, around->sp, around->floor, .kind = NESTED_SPAN},
         evidence);
}

static void pop(Nesting *nesting, const FlowEvent *event, SliceEvidence evidence) {
    const NestedFrame *frame = &nesting->stack.items[--nesting->stack.count];

    write_slice(nesting, SLICE_END, frame->kind == NESTED_ENDED_SPAN ? SEEN_CALL : evidence, event,
                frame->symbol);
}

/* Ends the frames from `depth` on, and any that were only waiting for them. */
static void unwind_to(Nesting *nesting, size_t depth, const FlowEvent *event) {
    while (nesting->stack.count > depth || top_of(nesting)->kind == NESTED_ENDED_SPAN ||
           top_of(nesting)->kind == NESTED_SWITCHED_OFF)
        pop(nesting, event, SEEN_INFERRED);
}

/* How many frames are still live, which those below `sp` or on an abandoned stack are not. */
static size_t depth_at(const Nesting *nesting, uint64_t sp) {
    size_t depth = nesting->stack.count;

    while (depth > 0 &&
           (frame_under(nesting, depth)->sp < sp || frame_under(nesting, depth)->floor >= sp))
        depth--;
    return depth;
}

static void close_all(Nesting *nesting, const FlowEvent *event) {
    unwind_to(nesting, 0, event);
    if (TAKE(nesting->in_stretch, false))
        stretch_end(nesting->out);
}

/* Whether the frames from `depth` on, which lie below the entry, have only been interrupted. */
static bool is_on_another_stack(const Nesting *nesting, size_t depth, const FlowEvent *event) {
    if (depth == nesting->stack.count || event->kind == FLOW_ENTRY)
        return false;

    const NestedFrame *below = &nesting->stack.items[depth];
    return below->kind == NESTED_CALL && below->sp < sp_of(event) && top_of(nesting)->floor == 0 &&
           sp_of(event) - below->sp >= HANDLER_ROOM_BELOW &&
           frame_under(nesting, depth)->sp - sp_of(event) >= HANDLER_ROOM_ABOVE;
}

/*
 * Several entries share a frame where functions have been inlined into its host. The host is over
 * if another function's own code takes the frame, and any of them is if its entry runs again.
 */
static size_t depth_in_frame(const Nesting *nesting, size_t depth, const FlowEvent *event) {
    size_t host = depth;

    for (size_t at = depth; at > 0 && frame_under(nesting, at)->sp == sp_of(event); at--) {
        const NestedFrame *frame = frame_under(nesting, at);

        if (is_span(frame))
            continue;
        if (frame->site == event->site)
            return at - 1;
        host = at - 1;
    }
    if (host < depth && event->kind == FLOW_CALL &&
        nesting->stack.items[host].symbol != event->symbol)
        return host;
    return depth;
}

/* After a jump out of a signal handler, the next entry may be another's, on the same stack. */
static void end_left_handler(Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_in_frame(nesting, depth_at(nesting, sp_of(event)), event);

    if (frame_under(nesting, depth)->floor == 0)
        while (top_of(nesting)->floor != 0)
            pop(nesting, event, SEEN_INFERRED);
}

static void on_entry(Nesting *nesting, const FlowEvent *event) {
    NestedFrame frame = {event->symbol, sp_of(event), .site = event->site,
                         .kind = event->kind == FLOW_ENTRY ? NESTED_ENTRY : NESTED_CALL};

    if (unlikely(top_of(nesting)->floor != 0))
        end_left_handler(nesting, event);

    size_t depth = depth_at(nesting, frame.sp);
    if (unlikely(is_on_another_stack(nesting, depth, event))) {
        frame.floor = nesting->stack.items[depth].sp;
    } else {
        unwind_to(nesting, depth_in_frame(nesting, depth, event), event);
        frame.floor = top_of(nesting)->floor;
    }
    push(nesting, event, frame, SEEN_CALL);
}

/* The depth of the call that the exit ends, or NOWHERE. */
static size_t find_call(const Nesting *nesting, size_t depth, const FlowEvent *event) {
    for (; depth > 0 && frame_under(nesting, depth)->sp == sp_of(event); depth--)
        if (frame_under(nesting, depth)->symbol == event->symbol ||
            (event->site == EXACT_SITE && frame_under(nesting, depth)->site == EXACT_SITE))
            return depth - 1;

    /* Without unwind tables, its address can have moved. */
    return event->site != EXACT_SITE && top_of(nesting)->symbol == event->symbol
               ? nesting->stack.count - 1
               : NOWHERE;
}

static void end_call(Nesting *nesting, size_t depth, const FlowEvent *event) {
    size_t spans_end = depth + 1;

    while (spans_end < nesting->stack.count && is_span(&nesting->stack.items[spans_end]))
        spans_end++;
    while (nesting->stack.count > depth + 1)
        pop(nesting, event, SEEN_INFERRED);
    pop(nesting, event, SEEN_CALL);
    unwind_to(nesting, depth, event);

    /* Each is read before a push can reach its place. */
    for (size_t at = depth + 1; at < spans_end; at++)
        if (nesting->stack.items[at].kind == NESTED_SPAN)
            push_span(nesting, event, nesting->stack.items[at].symbol, SEEN_INFERRED);
}

static void end_unseen(Nesting *nesting, const FlowEvent *event, bool may_be_older) {
    if (may_be_older && nesting->in_stretch) {
        unwind_to(nesting, 0, event);
        stretch_add_outer(nesting->out, event->symbol, event->address);
    } else {
        /* There is no telling when it began. */
        write_slice(nesting, SLICE_BEGIN, SEEN_INFERRED, event, event->symbol);
    }
    write_slice(nesting, SLICE_END, SEEN_CALL, event, event->symbol);
}

static void on_exit_event(Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_at(nesting, sp_of(event)), call = find_call(nesting, depth, event);

    if (likely(call != NOWHERE)) {
        end_call(nesting, call, event);
        return;
    }
    unwind_to(nesting, depth, event);
    end_unseen(nesting, event,
               sp_of(event) >= nesting->highest_sp && top_of(nesting)->sp == UINT64_MAX);
}

/* The frames below the code that reports a span are over. */
static void unwind_for_span(Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_at(nesting, sp_of(event));

    if (!is_on_another_stack(nesting, depth, event))
        unwind_to(nesting, depth, event);
}

static void on_span_end(Nesting *nesting, const FlowEvent *event) {
    size_t count = nesting->stack.count, at = count;
    bool calls_inside = false;

    for (; at > 0 && count - at < SPAN_SEARCH_DEPTH; at--) {
        NestedFrame *frame = &nesting->stack.items[at - 1];

        calls_inside |= frame->kind == NESTED_CALL && frame->sp >= sp_of(event);
        if (frame->kind == NESTED_SPAN && frame->symbol == event->symbol) {
            frame->kind = NESTED_ENDED_SPAN;
            if (!calls_inside)
                unwind_to(nesting, at, event);
            return;
        }
    }
    unwind_for_span(nesting, event);
    end_unseen(nesting, event, nesting->stack.count == 0);
}

static void on_switched_off(Nesting *nesting, const FlowEvent *event) {
    ARRAY_FOREACH(frame, &nesting->stack)
        if (frame->symbol == event->symbol && frame->kind == NESTED_CALL)
            frame->kind = NESTED_SWITCHED_OFF;
    unwind_to(nesting, nesting->stack.count, event);
}

static void begin_gap(Nesting *nesting, const FlowEvent *event) {
    close_all(nesting, event);
    nesting->gap = *event;
}

static void end_gap(Nesting *nesting, const FlowEvent *event) {
    SliceEvent gap = {
        .time_ns = nesting->gap.time_ns,
        .until_ns = event->time_ns,
        .cause = TAKE_PTR(nesting->gap.cause),
        .kind = SLICE_GAP,
    };

    stretch_write(nesting->out, gap);
}

static void on_event(Nesting *nesting, const FlowEvent *event) {
    if (unlikely(nesting->gap.cause))
        end_gap(nesting, event);

    switch (event->kind) {
    case FLOW_CALL:
    case FLOW_INLINE:
    case FLOW_ENTRY:
        on_entry(nesting, event);
        if (top_of(nesting)->floor == 0)
            nesting->highest_sp = MAX(nesting->highest_sp, sp_of(event));
        break;
    case FLOW_RETURN:
        on_exit_event(nesting, event);
        break;
    case FLOW_SPAN_BEGIN:
        unwind_for_span(nesting, event);
        push_span(nesting, event, event->symbol, SEEN_CALL);
        break;
    case FLOW_SPAN_END:
        on_span_end(nesting, event);
        break;
    case FLOW_SWITCHED_OFF:
        on_switched_off(nesting, event);
        break;
    case FLOW_OFF_CPU:
        write_slice(nesting, SLICE_BEGIN, SEEN_STATE, event, event->symbol);
        break;
    case FLOW_ON_CPU:
        write_slice(nesting, SLICE_END, SEEN_STATE, event, event->symbol);
        break;
    case FLOW_RESUME:
        close_all(nesting, event);
        stretch_begin(nesting->out, event->time_ns);
        nesting->in_stretch = true;
        nesting->highest_sp = 0;
        break;
    case FLOW_GAP:
        begin_gap(nesting, event);
        break;
    case FLOW_END:
        close_all(nesting, event);
        break;
    default:
        break;
    }
}

static int on_batch(FlowSink *sink, const FlowEvent *events, size_t count, Error *error) {
    Nesting *nesting = CONTAINER_OF(sink, Nesting, sink);

    if (ARRAY_RESERVE(&nesting->stack, count) < 0)
        return error_oom(error);

    for (const FlowEvent *event = events; event < events + count; event++) {
        on_event(nesting, event);
        if (unlikely(nesting->stack.count + nesting->out->outer.count >= NESTING_MAX_FRAMES))
            begin_gap(nesting, &(FlowEvent){.time_ns = event->time_ns,
                                            .cause = "the stack is too deep to follow"});
    }
    return nesting->out->result;
}

void nesting_init(Nesting *nesting, StretchWriter *out) {
    *nesting = (Nesting){.sink.write = on_batch, .out = out};
}

void nesting_clear(Nesting *nesting) {
    array_clear(&nesting->stack);
}
