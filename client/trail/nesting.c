#include "client/trail/nesting.h"

static uint64_t sp_of(const FlowEvent *event) {
    return event->from;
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
static void push(Nesting *nesting, const FlowEvent *event, SliceEvidence evidence) {
    write_slice(nesting, SLICE_BEGIN, evidence, event, event->symbol);
    nesting->stack.items[nesting->stack.count++] = (NestedFrame){event->symbol, sp_of(event)};
}

static void pop(Nesting *nesting, const FlowEvent *event, SliceEvidence evidence) {
    const Symbol *symbol = nesting->stack.items[--nesting->stack.count].symbol;

    write_slice(nesting, SLICE_END, evidence, event, symbol);
}

/* Ends the frames that lie below the event's. Returns the one that lies just there, or NULL. */
static const NestedFrame *unwind_to(Nesting *nesting, const FlowEvent *event) {
    while (nesting->stack.count > 0) {
        const NestedFrame *top = &nesting->stack.items[nesting->stack.count - 1];

        if (top->sp >= sp_of(event))
            return top->sp == sp_of(event) ? top : NULL;
        pop(nesting, event, SEEN_INFERRED);
    }
    return NULL;
}

static void close_all(Nesting *nesting, const FlowEvent *event) {
    while (nesting->stack.count > 0)
        pop(nesting, event, SEEN_INFERRED);
    if (TAKE(nesting->in_stretch, false))
        stretch_end(nesting->out);
}

static void on_entry(Nesting *nesting, const FlowEvent *event) {
    bool jump = event->kind == FLOW_JUMP;

    if (unwind_to(nesting, event))
        pop(nesting, event, jump ? SEEN_JUMP : SEEN_INFERRED);
    push(nesting, event, jump ? SEEN_JUMP : SEEN_CALL);
}

static void on_exit_event(Nesting *nesting, const FlowEvent *event) {
    const NestedFrame *frame = unwind_to(nesting, event);

    if (frame && frame->symbol == event->symbol) {
        pop(nesting, event, SEEN_CALL);
    } else if (nesting->in_stretch && sp_of(event) > nesting->highest_sp) {
        stretch_add_outer(nesting->out, event->symbol, event->address);
        write_slice(nesting, SLICE_END, SEEN_CALL, event, event->symbol);
    } else {
        /* Its entry went unseen, and there is no telling when that was. */
        if (frame)
            pop(nesting, event, SEEN_INFERRED);
        push(nesting, event, SEEN_INFERRED);
        pop(nesting, event, SEEN_CALL);
    }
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
    case FLOW_JUMP:
        on_entry(nesting, event);
        break;
    case FLOW_RETURN:
        on_exit_event(nesting, event);
        break;
    case FLOW_RESUME:
        close_all(nesting, event);
        stretch_begin(nesting->out, event->time_ns);
        nesting->in_stretch = true;
        nesting->highest_sp = 0;
        return;
    case FLOW_GAP:
        begin_gap(nesting, event);
        return;
    case FLOW_END:
        close_all(nesting, event);
        return;
    default:
        return;
    }
    nesting->highest_sp = MAX(nesting->highest_sp, sp_of(event));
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
