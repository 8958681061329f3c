#include "client/decode/sample/sampled-timeline.h"

typedef struct Timeline {
    const TraceThread *thread;
    SampleSource *source;
    const Symbol *blocked, *preempted, *truncated;

    Backtrace stack; /* Of the latest sample, */
    bool has_sample; /* if there has been one since the last mark of another kind. */
    Backtrace other_stack;
    Spell wait; /* The next to be shown, if `has_wait`. */
    bool has_wait;

    /* How far the output has come. */
    uint64_t now_ns;
    uint64_t cpu_ns;
    size_t gaps_shown;
    enum { SHOWING_NOTHING, SHOWING_STACK, SHOWING_OTHER } showing;
    FlowWriter writer;
} Timeline;

static void timeline_clear(Timeline *timeline) {
    backtrace_clear(&timeline->stack);
    backtrace_clear(&timeline->other_stack);
}

static inline void emit(Timeline *timeline, FlowKind kind, uint64_t address, const Symbol *symbol) {
    flow_emit(&timeline->writer,
              (FlowEvent){
                  .time_ns = timeline->now_ns, .address = address, .symbol = symbol, .kind = kind});
}

static void emit_gap(Timeline *timeline, const char *cause) {
    flow_emit(&timeline->writer,
              (FlowEvent){.time_ns = timeline->now_ns, .cause = cause, .kind = FLOW_GAP});
    timeline->showing = SHOWING_NOTHING;
}

static void emit_total(Timeline *timeline, const Spell *total) {
    flow_emit(&timeline->writer, (FlowEvent){.time_ns = timeline->now_ns,
                                             .until_ns = total->to_ns,
                                             .total = total->total,
                                             .kind = FLOW_TOTAL,
                                             .count = total->count});
}

/* A loss in the manifest does not invalidate the samples around it, so it only gets a marker. */
static void mark_manifest_gaps(Timeline *timeline) {
    for (; timeline->gaps_shown < timeline->thread->gaps.count; timeline->gaps_shown++) {
        const ManifestGap *gap = timeline->thread->gaps.items[timeline->gaps_shown];

        if (gap->from_ns > timeline->now_ns)
            break;
        if (gap->kind == GAP_SIDEBAND_LOST || (gap->kind == GAP_THREAD_MISSED && gap->tid != 0))
            emit_gap(timeline, gap->cause);
    }
}

static void emit_inlined(Timeline *timeline, const BacktraceFrame *frame) {
    const Symbol *inlined[MAX_INLINE_DEPTH];
    size_t count = 0;

    for (const InlinedCall *call = frame->inlined; call; call = call->outer)
        inlined[count++] = call->symbol;
    while (count > 0)
        emit(timeline, FLOW_FRAME, frame->address, inlined[--count]);
}

static void emit_frames(Timeline *timeline, const Backtrace *stack) {
    if (!stack->complete)
        emit(timeline, FLOW_FRAME, 0, timeline->truncated);
    for (size_t i = stack->frames.count; i-- > 0;) {
        const BacktraceFrame *frame = &stack->frames.items[i];

        emit(timeline, FLOW_FRAME, frame->address, frame->symbol);
        if (frame->inlined)
            emit_inlined(timeline, frame);
    }
}

static void show_stack(Timeline *timeline, FlowKind kind) {
    const BacktraceFrame *leaf =
        timeline->stack.frames.count > 0 ? timeline->stack.frames.items : NULL;

    mark_manifest_gaps(timeline);
    emit_frames(timeline, &timeline->stack);
    emit(timeline, kind, leaf ? leaf->address : 0, leaf ? leaf->symbol : timeline->truncated);
    timeline->showing = SHOWING_STACK;
}

/* Shows a wait or a total, from now to its end. */
static void show_spell(Timeline *timeline, const Spell *spell, const Backtrace *stack) {
    const Symbol *state = spell->kind == SPELL_BLOCKED     ? timeline->blocked
                          : spell->kind == SPELL_PREEMPTED ? timeline->preempted
                                                           : NULL;

    mark_manifest_gaps(timeline);
    if (stack->frames.count > 0 || !state)
        emit_frames(timeline, stack);
    if (state)
        emit(timeline, FLOW_FRAME, 0, state);
    if (spell->total == TOTAL_NONE)
        emit(timeline, FLOW_WAIT, 0, state);
    else
        emit_total(timeline, spell);

    timeline->showing = SHOWING_OTHER;
    timeline->now_ns = spell->to_ns;
}

static void show_nothing(Timeline *timeline) {
    if (TAKE(timeline->showing, SHOWING_NOTHING) != SHOWING_NOTHING)
        emit(timeline, FLOW_IDLE, 0, NULL);
}

/*
 * Shows the waits that begin now and are over by `limit_ns`. If `sampled`, the latest sample stands
 * for this moment.
 */
static int show_due_waits(Timeline *timeline, uint64_t limit_ns, bool sampled) {
    SampleSource *source = timeline->source;
    Spell *wait = &timeline->wait;

    while (timeline->has_wait && wait->from_ns <= timeline->now_ns && wait->to_ns <= limit_ns) {
        bool is_held = sampled && source->preemption_is_held && wait->kind == SPELL_PREEMPTED;

        if (!is_held && source->wait_stack(source, &timeline->other_stack) < 0)
            return -ENOMEM;
        show_spell(timeline, wait, is_held ? &timeline->stack : &timeline->other_stack);
        timeline->has_wait = source->next_wait(source, wait);
    }
    return 0;
}

/*
 * Goes on until the thread has run for `cpu_ns`, with the waits on the way. While it runs, it shows
 * the latest stack if `sampled`, and otherwise nothing, which `loss` may explain.
 */
static int advance(Timeline *timeline, uint64_t cpu_ns, bool sampled, const char *loss) {
    uint64_t end_ns = timeline->thread->info->end_ns;

    while (timeline->cpu_ns < cpu_ns && timeline->writer.result >= 0) {
        if (show_due_waits(timeline, UINT64_MAX, sampled) < 0)
            return -ENOMEM;
        if (timeline->now_ns >= end_ns)
            break;

        if (sampled && timeline->showing != SHOWING_STACK)
            show_stack(timeline, FLOW_HOLD);
        else if (!sampled && loss)
            emit_gap(timeline, TAKE_PTR(loss));
        else if (!sampled)
            show_nothing(timeline);

        uint64_t until_ns = timeline->has_wait ? timeline->wait.from_ns : end_ns;
        uint64_t step = MIN(cpu_ns - timeline->cpu_ns, until_ns - timeline->now_ns);
        timeline->now_ns += step;
        timeline->cpu_ns += step;
    }
    return 0;
}

/* Shows the time from the previous mark up to this sample. */
static int show_sample(Timeline *timeline, const Spell *sample) {
    SampleSource *source = timeline->source;
    uint64_t distance = sample->cpu_ns - timeline->cpu_ns;
    uint64_t ahead = timeline->has_sample ? source->reach_ns : 0;
    uint64_t behind = MIN(source->reach_ns, distance);

    if (timeline->has_sample && distance < source->neighbours_ns) {
        ahead = distance / 2;
        behind = distance - ahead;
    }

    if (advance(timeline, timeline->cpu_ns + ahead, true, NULL) < 0 ||
        advance(timeline, sample->cpu_ns - behind, false, sample->loss) < 0 ||
        source->mark_stack(source, &timeline->stack) < 0)
        return -ENOMEM;

    timeline->has_sample = true;
    timeline->showing = SHOWING_OTHER;
    if (advance(timeline, sample->cpu_ns, true, NULL) < 0 ||
        show_due_waits(timeline, sample->from_ns, true) < 0)
        return -ENOMEM;

    show_stack(timeline, FLOW_SAMPLE);
    return 0;
}

/* Shows the time from the previous mark up to one that is no sample. */
static int advance_to_break(Timeline *timeline, uint64_t cpu_ns, uint64_t time_ns,
                            const char *loss) {
    uint64_t distance = cpu_ns - timeline->cpu_ns, reach_ns = timeline->source->reach_ns;
    bool has_sample = TAKE(timeline->has_sample, false);

    if (has_sample && advance(timeline, timeline->cpu_ns + MIN(reach_ns, distance), true, NULL) < 0)
        return -ENOMEM;
    return advance(timeline, cpu_ns, false, loss)
               ?: show_due_waits(timeline, time_ns, has_sample && distance <= reach_ns);
}

/*
 * Folded CPU time without a stack is what no sample stood for, and stays blank. Samples whose
 * stacks could not be had are in the same total, and get no more of it than they can reach.
 */
static int show_folded(Timeline *timeline, Spell total) {
    uint64_t to_ns = total.to_ns, each_ns = timeline->source->neighbours_ns;

    if (timeline->source->mark_stack(timeline->source, &timeline->other_stack) < 0)
        return -ENOMEM;

    bool is_blank = total.kind == SPELL_RUNNING && timeline->other_stack.frames.count == 0;
    if (is_blank && total.count > 0 && (to_ns - total.from_ns) / total.count > each_ns)
        total.to_ns = total.from_ns + total.count * each_ns;
    if (!is_blank || total.count > 0)
        show_spell(timeline, &total, &timeline->other_stack);
    if (timeline->now_ns < to_ns)
        show_nothing(timeline);
    timeline->now_ns = to_ns;
    return 0;
}

static int show_mark(Timeline *timeline, const Spell *mark) {
    if (mark->kind == SPELL_SAMPLE)
        return show_sample(timeline, mark);
    if (mark->kind == SPELL_END)
        return advance_to_break(timeline, UINT64_MAX, 0, mark->loss);

    if (advance_to_break(timeline, mark->cpu_ns, mark->from_ns, NULL) < 0)
        return -ENOMEM;
    if (mark->kind != SPELL_LOST)
        return show_folded(timeline, *mark);

    emit_gap(timeline, mark->loss);
    timeline->showing = SHOWING_OTHER; /* A gap lasts until the next event, so one is due. */
    timeline->now_ns = mark->to_ns;
    return 0;
}

int sampled_timeline_write(Trace *trace, const TraceThread *thread, SampleSource *source,
                           FlowSink *sink, Error *error) {
    _cleanup_(timeline_clear) Timeline timeline = {
        .thread = thread,
        .source = source,
        .blocked = symbol_pool_state(trace->symbols, STATE_BLOCKED),
        .preempted = symbol_pool_state(trace->symbols, STATE_PREEMPTED),
        .truncated = symbol_pool_state(trace->symbols, STATE_TRUNCATED),
        .now_ns = source->start_ns,
        .writer = {.sink = sink, .error = error},
    };
    Spell mark;

    if (!timeline.blocked || !timeline.preempted || !timeline.truncated)
        return error_oom(error);

    timeline.has_wait = source->next_wait(source, &timeline.wait);
    do {
        source->next_mark(source, &mark);
        if (show_mark(&timeline, &mark) < 0)
            return error_oom(error);
    } while (mark.kind != SPELL_END && timeline.writer.result >= 0);

    mark_manifest_gaps(&timeline);
    emit(&timeline, FLOW_END, 0, NULL);
    return flow_flush(&timeline.writer);
}
