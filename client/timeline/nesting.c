#include "client/timeline/nesting.h"

#include "client/timeline/nesting-marks.h"
#include "client/timeline/open-frames.h"

enum {
    SPAN_SEARCH_DEPTH = 4096, /* Keeps ends without a begin from taking quadratic time. */
};

#define NOWHERE SIZE_MAX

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

    if (frame_under(nesting, depth)->floor != 0)
        return;
    for (depth = nesting->stack.count; frame_under(nesting, depth)->floor != 0;)
        depth--;
    end_abandoned(nesting, depth);
    while (top_of(nesting)->floor != 0)
        pop(nesting, event, SEEN_INFERRED);
}

static void on_entry(Nesting *nesting, const FlowEvent *event) {
    NestedFrame frame = {event->symbol, sp_of(event), .site = event->site,
                         .kind = event->kind == FLOW_ENTRY ? NESTED_ENTRY : NESTED_CALL,
                         .inlined = event->kind == FLOW_INLINE};

    if (unlikely(top_of(nesting)->floor != 0))
        end_left_handler(nesting, event);

    size_t depth = depth_at(nesting, frame.sp);
    if (unlikely(is_on_another_stack(nesting, depth, event))) {
        frame.floor = nesting->stack.items[depth].sp;
    } else {
        unwind_to(nesting, depth_in_frame(nesting, depth, event), event);
        frame.floor = top_of(nesting)->floor;
    }
    if (unlikely(nesting->older.source == OLDER_RECALLED) && event->kind == FLOW_CALL &&
        (nesting->stack.count == 0 || top_of(nesting)->inlined || is_span(top_of(nesting))))
        older_frames_on_entry(&nesting->older, event->symbol);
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

    end_abandoned(nesting, depth + 1);
    nesting->unwinds_by_exits |= depth < nesting->untouched;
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
        older_frames_on_exit(&nesting->older, event->symbol);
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

static void on_span_end(Nesting *nesting, const FlowEvent *event) {
    size_t count = nesting->stack.count, at = count;
    bool calls_inside = false;

    for (; at > 0 && count - at < SPAN_SEARCH_DEPTH; at--) {
        NestedFrame *frame = &nesting->stack.items[at - 1];

        calls_inside |= frame->kind == NESTED_CALL && frame->sp >= sp_of(event);
        if (frame->kind == NESTED_SPAN && frame->symbol == event->symbol) {
            if (!calls_inside)
                end_abandoned(nesting, at);
            frame->kind = NESTED_ENDED_SPAN;
            if (!calls_inside)
                unwind_to(nesting, at, event);
            return;
        }
    }
    unwind_to_reporter(nesting, event);
    end_unseen(nesting, event, nesting->stack.count == 0);
}

static void on_switched_off(Nesting *nesting, const FlowEvent *event) {
    ARRAY_FOREACH(frame, &nesting->stack)
        if (frame->symbol == event->symbol && frame->kind == NESTED_CALL)
            frame->kind = NESTED_SWITCHED_OFF;
    unwind_to(nesting, nesting->stack.count, event);
}

/* These events say nothing of whether the open frames are still there. */
static int on_aside(Nesting *nesting, const FlowEvent *event) {
    if (event->kind == FLOW_FRAME)
        return ARRAY_PUSH(&nesting->older.next, (OuterFrame){event->symbol, event->address});
    if (event->kind == FLOW_OFF_CPU || event->kind == FLOW_ON_CPU)
        return ARRAY_PUSH(&nesting->states, *event);

    if (!nesting->in_stretch || nesting->adrift)
        nesting->older.next.count = 0;
    else if (event->kind == FLOW_SAMPLE)
        older_frames_observe(&nesting->older, &nesting->stack);
    else
        older_frames_recall(&nesting->older, event->count);
    return 0;
}

static bool is_aside(FlowKind kind) {
    return kind == FLOW_FRAME || kind == FLOW_SAMPLE || kind == FLOW_HOLD || kind == FLOW_OFF_CPU ||
           kind == FLOW_ON_CPU;
}

static void begin_gap(Nesting *nesting, const FlowEvent *event) {
    close_all(nesting, event);
    nesting->adrift = false;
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

static int on_event(Nesting *nesting, const FlowEvent *event) {
    if (unlikely(nesting->gap.cause))
        end_gap(nesting, event);
    if (unlikely(is_aside(event->kind)))
        return on_aside(nesting, event);
    if (unlikely(nesting->adrift) && nesting->stack.count == 0 && event->kind != FLOW_SWITCH &&
        event->kind != FLOW_NEW_STACK)
        nesting_find_linked_context(nesting, event);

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
        if (unlikely(sp_of(event) == nesting->base) && nesting->stack.count == 0)
            nesting_on_context_end(nesting, event);
        break;
    case FLOW_SPAN_BEGIN:
        unwind_to_reporter(nesting, event);
        push_span(nesting, event, event->symbol, SEEN_CALL);
        break;
    case FLOW_SPAN_END:
        on_span_end(nesting, event);
        break;
    case FLOW_SWITCHED_OFF:
        on_switched_off(nesting, event);
        break;
    case FLOW_THROW:
        nesting_on_throw(nesting, event);
        break;
    case FLOW_JUMP:
        nesting_on_jump(nesting, event);
        break;
    case FLOW_LANDING:
        nesting_on_landing(nesting, event);
        break;
    case FLOW_SUSPEND:
        return nesting_on_suspend(nesting, event);
    case FLOW_SWITCH:
    case FLOW_NEW_STACK:
        nesting_on_switch(nesting, event);
        break;
    case FLOW_RESUME:
        close_all(nesting, event);
        suspended_clear(&nesting->suspended);
        begin_stretch(nesting, event->time_ns);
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
    confirm(nesting, event);
    return 0;
}

static int on_batch(FlowSink *sink, const FlowEvent *events, size_t count, Error *error) {
    Nesting *nesting = CONTAINER_OF(sink, Nesting, sink);

    if (ARRAY_RESERVE(&nesting->stack, nesting->suspended.deepest + count) < 0)
        return error_oom(error);

    for (const FlowEvent *event = events; event < events + count; event++) {
        if (on_event(nesting, event) < 0)
            return error_oom(error);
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
    array_clear(&nesting->states);
    older_frames_clear(&nesting->older);
    suspended_clear(&nesting->suspended);
}
