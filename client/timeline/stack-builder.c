#include "client/timeline/stack-builder.h"

/* How far down a stray return is looked for, lest many of them on a deep stack take for ever. */
enum { SEARCH_FRAMES = 4096 };

static inline Frame *top(const StackBuilder *builder) {
    return &builder->stack.items[builder->stack.count - 1];
}

static inline void write_slice(StackBuilder *builder, SliceKind kind, SliceEvidence evidence,
                               const FlowEvent *event, const Symbol *symbol, size_t depth) {
    SliceEvent slice = {
        .time_ns = event->time_ns,
        .address = event->address,
        .symbol = symbol,
        .depth = (uint32_t)depth,
        .kind = kind,
        .evidence = evidence,
    };

    stretch_write(builder->out, slice);
}

/* Opens a frame for the event's symbol. There is always room: see on_batch(). */
static inline void push(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence,
                        uint64_t return_address) {
    size_t depth = builder->stack.count++;

    builder->stack.items[depth] = (Frame){event->symbol, return_address};
    write_slice(builder, SLICE_BEGIN, evidence, event, event->symbol, depth);
}

static inline Frame pop(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence) {
    size_t depth = --builder->stack.count;
    Frame frame = builder->stack.items[depth];

    write_slice(builder, SLICE_END, evidence, event, frame.symbol, depth);
    return frame;
}

static void unwind(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence,
                   size_t keep) {
    while (builder->stack.count > keep)
        pop(builder, event, evidence);
}

static void close_all(StackBuilder *builder, const FlowEvent *event) {
    unwind(builder, event, SEEN_INFERRED, 0);
    stretch_end(builder->out);
}

/* Takes the function that the event lands in to have been running all along. */
static void land_in_outer_frame(StackBuilder *builder, const FlowEvent *event) {
    stretch_add_outer(builder->out, event->symbol, event->address);
    builder->stack.items[builder->stack.count++] = (Frame){event->symbol};
}

static void start_stretch(StackBuilder *builder, const FlowEvent *event) {
    stretch_begin(builder->out, event->time_ns);
    land_in_outer_frame(builder, event);
}

/*
 * How many frames remain if the event lands in one that is open, or else 0. A return address is
 * proof; failing that, the innermost frame of the same function is the best guess.
 */
static size_t find_landing(const StackBuilder *builder, const FlowEvent *event) {
    const Stack *stack = &builder->stack;
    size_t lowest = stack->count > SEARCH_FRAMES ? stack->count - SEARCH_FRAMES : 1, guess = 0;

    for (size_t depth = stack->count - 1; depth >= lowest; depth--) {
        if (stack->items[depth].address == event->address)
            return depth;
        if (guess == 0 && stack->items[depth - 1].symbol == event->symbol)
            guess = depth;
    }
    return guess;
}

/* A return to anywhere but the address that the innermost call left behind. */
static void on_stray_return(StackBuilder *builder, const FlowEvent *event) {
    size_t keep = find_landing(builder, event);
    Frame left = pop(builder, event, SEEN_CALL);

    if (keep > 0)
        unwind(builder, event, SEEN_INFERRED, keep);
    else if (builder->stack.count == 0)
        land_in_outer_frame(builder, event);
    else
        push(builder, event, SEEN_INFERRED, left.address);
}

/* The target takes the frame over, so neither tail calls nor stubs make the stack deeper. */
static inline void on_jump(StackBuilder *builder, const FlowEvent *event) {
    push(builder, event, SEEN_JUMP, pop(builder, event, SEEN_JUMP).address);
}

/* Whether the code that the thread left has been unmapped since, as by an exec. */
static bool code_is_gone(const StackBuilder *builder, const FlowEvent *leave, uint64_t now_ns) {
    if (leave->from == 0 || builder->track->time_quality == TIME_NONE)
        return false;

    const Region *region =
        address_space_find(builder->track->thread->space, leave->from, leave->time_ns);
    return region && region->until_ns <= now_ns;
}

/* Tracing goes on in another function than the one in which it stopped. */
static void on_resume_elsewhere(StackBuilder *builder, const FlowEvent *event) {
    const FlowEvent *leave = &builder->absence;
    size_t keep = find_landing(builder, event);

    if (keep > 0) {
        unwind(builder, event, SEEN_INFERRED, keep);
    } else if (event->address == leave->from) {
        push(builder, event, SEEN_INFERRED, pop(builder, event, SEEN_INFERRED).address);
    } else if (code_is_gone(builder, leave, event->time_ns)) {
        close_all(builder, event);
        start_stretch(builder, event);
    } else {
        push(builder, event, SEEN_INFERRED, 0); /* A signal handler, or called by untraced code. */
    }
}

/* Context switches and the trace have clocks of their own, so the intervals are cut to fit. */
static void write_off_cpu(StackBuilder *builder, uint64_t from_ns, uint64_t to_ns) {
    const TraceThread *thread = builder->track->thread;

    for (; builder->next_off_cpu < thread->off_cpu.count; builder->next_off_cpu++) {
        const OffCpu *off = &thread->off_cpu.items[builder->next_off_cpu];
        FlowEvent begin = {
            .time_ns = MAX(off->from_ns, from_ns),
            .symbol = off->preempted ? builder->preempted : builder->blocked,
        };
        FlowEvent end = {.time_ns = MIN(off->to_ns, to_ns)};

        if (begin.time_ns < end.time_ns) {
            push(builder, &begin, SEEN_STATE, 0);
            pop(builder, &end, SEEN_STATE);
            from_ns = end.time_ns;
        }
        if (off->to_ns > to_ns)
            break;
    }
}

static void end_absence(StackBuilder *builder, const FlowEvent *event) {
    const FlowEvent *absence = &builder->absence;

    builder->absent = false;
    if (absence->kind != FLOW_LEAVE) {
        SliceEvent gap = {
            .time_ns = absence->time_ns,
            .until_ns = event->time_ns,
            .cause = absence->cause,
            .kind = SLICE_GAP,
        };

        stretch_write(builder->out, gap);
        return;
    }

    push(builder, absence, SEEN_STATE, 0);
    if (builder->track->time_quality != TIME_NONE)
        write_off_cpu(builder, absence->time_ns, event->time_ns);
    pop(builder, event, event->kind == FLOW_RESUME ? SEEN_STATE : SEEN_INFERRED);
}

static void begin_absence(StackBuilder *builder, const FlowEvent *event) {
    if (event->kind != FLOW_LEAVE)
        close_all(builder, event);
    builder->absence = *event;
    builder->absent = true;
}

/* Frames that this sample shares with the last are taken to have lasted. Each wait is its own. */
static void on_sample(StackBuilder *builder, const FlowEvent *event) {
    const Frame *frames = builder->sampled.items;
    size_t count = TAKE(builder->sampled.count, 0), shared = 0;
    bool waiting = event->kind == FLOW_WAIT;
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

static inline void on_branch(StackBuilder *builder, const FlowEvent *event) {
    if (unlikely(builder->stack.count == 0))
        on_first_branch(builder, event);
    else if (event->kind == FLOW_CALL)
        push(builder, event, SEEN_CALL, event->from);
    else if (event->kind == FLOW_JUMP)
        on_jump(builder, event);
    else if (likely(top(builder)->address == event->address && builder->stack.count > 1))
        pop(builder, event, SEEN_CALL);
    else
        on_stray_return(builder, event);
}

static inline void on_event(StackBuilder *builder, const FlowEvent *event) {
    if (unlikely(builder->absent))
        end_absence(builder, event);

    switch (event->kind) {
    case FLOW_CALL:
    case FLOW_RETURN:
    case FLOW_JUMP:
        on_branch(builder, event);
        break;
    case FLOW_RESUME:
        if (builder->stack.count == 0)
            start_stretch(builder, event);
        else if (top(builder)->symbol != event->symbol)
            on_resume_elsewhere(builder, event);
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
    case FLOW_FRAME:
        builder->sampled.items[builder->sampled.count++] = (Frame){event->symbol, event->address};
        break;
    case FLOW_SAMPLE:
    case FLOW_WAIT:
    case FLOW_HOLD:
        on_sample(builder, event);
        break;
    case FLOW_IDLE:
        unwind(builder, event, SEEN_SAMPLE, 0);
        break;
    case FLOW_END:
        close_all(builder, event);
        break;
    }
}

static int on_batch(FlowSink *sink, const FlowEvent *events, size_t count, Error *error) {
    enum { STATE_FRAMES = 2 }; /* [syscall], and [blocked] inside it */
    StackBuilder *builder = CONTAINER_OF(sink, StackBuilder, sink);

    /* No event adds more than one frame, so one check here spares one for each. */
    if (ARRAY_RESERVE(&builder->stack, builder->sampled.count + count + STATE_FRAMES) < 0 ||
        ARRAY_RESERVE(&builder->sampled, count) < 0)
        return error_oom(error);

    for (const FlowEvent *event = events; event < events + count; event++) {
        on_event(builder, event);
        if (unlikely(builder->stack.count + builder->out->outer.count >= STACK_MAX_FRAMES))
            begin_absence(builder, &(FlowEvent){.time_ns = event->time_ns,
                                                .cause = "the stack is too deep to follow",
                                                .kind = FLOW_GAP});
    }
    return builder->out->result;
}

int stack_builder_init(StackBuilder *builder, const Track *track, SymbolPool *symbols,
                       StretchWriter *out, Error *error) {
    *builder = (StackBuilder){
        .sink.write = on_batch,
        .out = out,
        .track = track,
        .blocked = symbol_pool_state(symbols, STATE_BLOCKED),
        .preempted = symbol_pool_state(symbols, STATE_PREEMPTED),
    };
    return builder->blocked && builder->preempted ? 0 : error_oom(error);
}

void stack_builder_clear(StackBuilder *builder) {
    array_clear(&builder->stack);
    array_clear(&builder->sampled);
}
