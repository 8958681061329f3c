#include "client/timeline/stack-builder.h"

#include "client/timeline/stack-edit.h"

static void write_total(StackBuilder *builder, const FlowEvent *event) {
    SliceEvent total = {
        .time_ns = event->time_ns,
        .until_ns = event->until_ns,
        .count = event->count,
        .depth = (uint32_t)builder->stack.count - 1,
        .kind = SLICE_TOTAL,
        .evidence = SEEN_SAMPLE,
        .total = event->total,
    };

    stretch_write(builder->out, total);
}

/* Frames that this sample shares with the last are taken to have lasted. Each wait is its own. */
static void on_sample(StackBuilder *builder, const FlowEvent *event) {
    const Frame *frames = builder->sampled.items;
    size_t count = TAKE(builder->sampled.count, 0), shared = 0;
    bool waiting = event->kind == FLOW_WAIT ||
                   (event->kind == FLOW_TOTAL && event->total != TOTAL_FOLDED_SAMPLES);
    size_t functions = waiting && count > 0 ? count - 1 : count;
    FlowEvent entry = {.time_ns = event->time_ns};

    while (shared < MIN(functions, builder->stack.count) &&
           builder->stack.items[shared].symbol == frames[shared].symbol)
        shared++;
    unwind(builder, event, SEEN_SAMPLE, shared);
    if (count == 0)
        return;

    for (size_t depth = shared; depth < count; depth++) {
        entry.symbol = frames[depth].symbol;
        entry.address = frames[depth].address;
        push(builder, &entry, depth < functions ? SEEN_SAMPLE : SEEN_STATE, 0);
    }
    if (event->kind == FLOW_HOLD)
        return;
    if (event->kind == FLOW_TOTAL) {
        write_total(builder, event);
        return;
    }

    entry.address = frames[count - 1].address;
    write_slice(builder, waiting ? SLICE_WAIT : SLICE_SAMPLE, SEEN_SAMPLE, &entry,
                top(builder)->symbol, count - 1);
}

/* A branch with no FLOW_RESUME before it still counts, though its origin has no name. */
static void on_first_branch(StackBuilder *builder, const FlowEvent *event) {
    if (event->kind == FLOW_RETURN) {
        start_stretch(builder, event);
        return;
    }
    stretch_begin(builder->out, event->time_ns);
    push(builder, event, event->kind == FLOW_CALL ? SEEN_CALL : SEEN_JUMP, 0);
}

static inline void on_call(StackBuilder *builder, const FlowEvent *event) {
    Frame *caller = top(builder);

    caller->call_sites |= call_site_bit(event->from);
    push(builder, event, SEEN_CALL, event->from);

    /* A call of the next instruction only asks where it is, and never returns. */
    if (unlikely(event->address == event->from) && caller->symbol == event->symbol)
        pop(builder, event, SEEN_INFERRED);
}

/* Nearly every event is one of these, which need no search. False for any other. */
static inline bool on_plain_branch(StackBuilder *builder, const FlowEvent *event) {
    if (unlikely(builder->stack.count == 0))
        return false;

    if (event->kind == FLOW_CALL)
        on_call(builder, event);
    else if (event->kind == FLOW_RETURN && top(builder)->address == event->address &&
             builder->stack.count > 1)
        pop(builder, event, SEEN_CALL);
    else if (event->kind == FLOW_JUMP &&
             branch_of(&builder->branches, event)->jump == JUMP_TAIL_CALL)
        take_over(builder, event, SEEN_JUMP, SEEN_JUMP);
    else
        return false;
    return true;
}

static void on_odd_branch(StackBuilder *builder, const FlowEvent *event) {
    if (builder->stack.count == 0)
        on_first_branch(builder, event);
    else if (event->kind == FLOW_RETURN)
        on_stray_return(builder, event);
    else
        on_stray_jump(builder, event);
}

static void on_other_event(StackBuilder *builder, const FlowEvent *event) {
    switch (event->kind) {
    case FLOW_CALL:
    case FLOW_RETURN:
    case FLOW_JUMP:
        on_odd_branch(builder, event);
        break;
    case FLOW_RESUME:
        on_resume(builder, event);
        break;
    case FLOW_RUN:
        stretch_write(builder->out, (SliceEvent){.time_ns = event->time_ns,
                                                 .address = event->address,
                                                 .last_address = event->from,
                                                 .kind = SLICE_RUN});
        break;
    case FLOW_UNSEEN:
    case FLOW_LEAVE:
    case FLOW_GAP:
        begin_absence(builder, event);
        break;
    case FLOW_SAMPLE:
    case FLOW_WAIT:
    case FLOW_HOLD:
    case FLOW_TOTAL:
        on_sample(builder, event);
        break;
    case FLOW_IDLE:
        unwind(builder, event, SEEN_SAMPLE, 0);
        break;
    case FLOW_END:
        close_all(builder, event);
        break;
    default: /* FLOW_FRAME, and the kinds that are for a Nesting. */
        break;
    }
}

/* Takes the FLOW_FRAMEs with which the events start, and returns their number. */
static size_t take_frames(StackBuilder *builder, const FlowEvent *events, size_t count) {
    Frame *frames = builder->sampled.items + builder->sampled.count;
    size_t taken = 0;

    for (; taken < count && events[taken].kind == FLOW_FRAME; taken++)
        frames[taken] = (Frame){events[taken].symbol, events[taken].address};
    builder->sampled.count += taken;
    return taken;
}

static bool may_look_ahead(const FlowEvent *event) {
    return event->kind == FLOW_RETURN || event->kind == FLOW_JUMP || event->kind == FLOW_RESUME;
}

/*
 * Returns how many events it took. It stops at one that may have to see beyond the last, so that
 * the outcome does not depend on where batches end.
 */
static size_t take_events(StackBuilder *builder, const FlowEvent *events, size_t count) {
    enum { PREFETCH_EVENTS = 32 }; /* Another core has probably written them. */
    bool complete = events[count - 1].kind == FLOW_END;

    for (size_t i = 0; i < count; i++) {
        const FlowEvent *event = &events[i];

        __builtin_prefetch(event + PREFETCH_EVENTS);
        if (unlikely(builder->absent))
            end_absence(builder, event);
        if (unlikely(!on_plain_branch(builder, event))) {
            if (!complete && count - i <= LOOKAHEAD_EVENTS && may_look_ahead(event))
                return i;
            if (event->kind == FLOW_FRAME)
                i += take_frames(builder, event, count - i) - 1;
            else if (!may_look_ahead(event) || !on_kernel_transfer(builder, event))
                on_other_event(builder, event);
        }
        if (unlikely(builder->stack.count + builder->out->outer.count >= STACK_MAX_FRAMES))
            begin_absence(builder, &(FlowEvent){.time_ns = event->time_ns,
                                                .cause = "the stack is too deep to follow",
                                                .kind = FLOW_GAP});
    }
    return count;
}

/* An event adds one frame, or else starts over with a parked stack. One check does for them all. */
static int reserve(StackBuilder *builder, size_t events) {
    enum { STATE_FRAMES = 2 }; /* [syscall], and [blocked] inside it */
    size_t frames = builder->sampled.count + events + CONTEXT_FRAMES + STATE_FRAMES;

    return ARRAY_RESERVE(&builder->stack, frames) ?: ARRAY_RESERVE(&builder->sampled, events);
}

static int keep_waiting(StackBuilder *builder, const FlowEvent *events, size_t count) {
    if (count == 0)
        return 0;
    if (ARRAY_RESERVE(&builder->waiting, count) < 0)
        return -ENOMEM;

    memcpy(builder->waiting.items + builder->waiting.count, events, count * sizeof(*events));
    builder->waiting.count += count;
    return 0;
}

/* Gives the deferred events the start of this batch as lookahead. Returns how much it used. */
static ssize_t take_waiting(StackBuilder *builder, const FlowEvent *events, size_t count) {
    size_t lent = MIN(count, (size_t)LOOKAHEAD_EVENTS);

    if (keep_waiting(builder, events, lent) < 0)
        return -ENOMEM;

    size_t taken = take_events(builder, builder->waiting.items, builder->waiting.count);
    size_t left = builder->waiting.count - taken;
    if (left > lent) {
        ARRAY_REMOVE(&builder->waiting, 0, taken);
        return (ssize_t)lent;
    }
    builder->waiting.count = 0;
    return (ssize_t)(lent - left);
}

static int on_batch(FlowSink *sink, const FlowEvent *events, size_t count, Error *error) {
    StackBuilder *builder = CONTAINER_OF(sink, StackBuilder, sink);

    if (reserve(builder, builder->waiting.count + count) < 0)
        return error_oom(error);

    ssize_t r = builder->waiting.count > 0 ? take_waiting(builder, events, count) : 0;
    if (r < 0)
        return error_oom(error);

    size_t done = (size_t)r;
    if (done < count)
        done += take_events(builder, events + done, count - done);
    return keep_waiting(builder, events + done, count - done) < 0 ? error_oom(error)
                                                                  : builder->out->result;
}

int stack_builder_init(StackBuilder *builder, const Track *track, SymbolPool *symbols,
                       StretchWriter *out, Error *error) {
    *builder = (StackBuilder){
        .sink.write = on_batch,
        .out = out,
        .track = track,
        .filtered = symbol_pool_state(symbols, STATE_FILTERED),
    };
    for (OffCpuState state = 0; state < OFF_CPU_STATES; state++) {
        builder->off_cpu_states[state] = symbol_pool_state(symbols, off_cpu_state_name(state));
        if (!builder->off_cpu_states[state])
            return error_oom(error);
    }
    if (!builder->filtered || branches_init(&builder->branches, track->thread->space) < 0)
        return error_oom(error);
    return 0;
}

void stack_builder_clear(StackBuilder *builder) {
    array_clear(&builder->stack);
    array_clear(&builder->sampled);
    array_clear(&builder->waiting);
    contexts_clear(&builder->contexts);
    branches_clear(&builder->branches);
}
