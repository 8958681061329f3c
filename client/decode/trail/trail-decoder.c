#include "client/decode/trail/trail-decoder.h"

#include "client/decode/trail/real-stacks.h"
#include "client/decode/trail/trail-sites.h"
#include "client/timeline/nesting.h"
#include "common/cursor.h"
#include "common/text.h"
#include "proto/trail-marks.h"

/* No thread leaves the CPU and is back so soon, so between events this close it surely ran. */
#define SHORTEST_ABSENCE_NS NS_PER_US

typedef struct Decoder {
    const TraceThread *thread;
    TrailSites sites;
    RealStacks stacks;
    const Symbol *left; /* If the latest event was an exit, its function. */
    uint64_t now_ns;
    bool running; /* False before the first event, and in a gap. */
    size_t off_cpu_shown;
    size_t switched_off_shown;
    const Symbol *states[OFF_CPU_STATES]; /* Each from its first use. */
    FlowWriter writer;
} Decoder;

static void emit(Decoder *decoder, FlowKind kind, FlowEvent event) {
    event.kind = kind;
    event.time_ns = decoder->now_ns;
    flow_emit(&decoder->writer, event);
}

/* Shows the part of the interval that lies between now and the next event, at `time_ns`. */
static int show_off_cpu(Decoder *decoder, const OffCpu *off, uint64_t time_ns) {
    const Symbol **state = &decoder->states[off->state];

    if (!decoder->running || off->to_ns <= decoder->now_ns ||
        (off->state == OFF_CPU_UNKNOWN && time_ns < decoder->now_ns + SHORTEST_ABSENCE_NS))
        return 0;

    *state =
        *state ?: symbol_pool_state(decoder->sites.trace->symbols, off_cpu_state_name(off->state));
    if (!*state)
        return -ENOMEM;

    decoder->now_ns = MAX(decoder->now_ns, off->from_ns);
    emit(decoder, FLOW_OFF_CPU, (FlowEvent){.symbol = *state});
    decoder->now_ns = MAX(decoder->now_ns, MIN(off->to_ns, time_ns));
    emit(decoder, FLOW_ON_CPU, (FlowEvent){.symbol = *state});
    return 0;
}

/*
 * A handler's events can come before one whose time was read earlier, so times are clamped. An
 * event shows that a wait is over, but unknown time goes on after it.
 */
static int show_absences(Decoder *decoder, uint64_t time_ns) {
    const TraceThread *thread = decoder->thread;

    for (; decoder->off_cpu_shown < thread->off_cpu.count; decoder->off_cpu_shown++) {
        const OffCpu *off = &thread->off_cpu.items[decoder->off_cpu_shown];
        if (likely(off->from_ns >= time_ns))
            break;
        if (show_off_cpu(decoder, off, time_ns) < 0)
            return -ENOMEM;
        if (off->state == OFF_CPU_UNKNOWN && off->to_ns > time_ns)
            break;
    }
    decoder->now_ns = MAX(decoder->now_ns, time_ns);
    return 0;
}

/* Moves on to the next event's time, past the functions that the budget has switched off by then.
 */
static int advance(Decoder *decoder, uint64_t time_ns) {
    const TraceProcess *process = thread_process(decoder->sites.trace, decoder->thread);

    for (; decoder->switched_off_shown < process->switched_off.count;
         decoder->switched_off_shown++) {
        const OffFunction *off = &process->switched_off.items[decoder->switched_off_shown];
        if (likely(off->from_ns >= time_ns))
            break;
        if (decoder->running)
            emit(decoder, FLOW_SWITCHED_OFF, (FlowEvent){.symbol = off->symbol});
    }
    return show_absences(decoder, time_ns);
}

static void emit_stack(Decoder *decoder, FlowKind kind, size_t steady) {
    const Backtrace *stack = &decoder->stacks.stack;

    if (stack->frames.count == 0)
        return;
    for (size_t i = stack->frames.count; i-- > 0;)
        emit(decoder, FLOW_FRAME,
             (FlowEvent){.address = stack->frames.items[i].address,
                         .symbol = stack->frames.items[i].symbol});
    emit(decoder, kind, (FlowEvent){.count = steady});
}

/*
 * Tells of the real stacks up to `time_ns`, when `next` comes. A function has its frame for a
 * moment before its entry and after its exit, and a sample from then would show a call too many.
 */
static int show_stacks(Decoder *decoder, uint64_t time_ns, const TrailEvent *next) {
    RealStacks *stacks = &decoder->stacks;
    const Symbol *entered = NULL;
    bool is_lost = next && trail_kind(next) == TRAIL_LOST; /* It may have been any entry. */

    if (next && (trail_kind(next) == TRAIL_ENTRY || trail_kind(next) == TRAIL_CALL)) {
        const TrailSite *site = trail_sites_get(&decoder->sites, next, time_ns);
        if (!site)
            return -ENOMEM;
        entered = site->symbol;
    }
    while (stacks->next_ns < time_ns) {
        if (real_stacks_take(stacks) < 0)
            return -ENOMEM;
        if (!decoder->running || is_lost || stacks->stack.frames.count == 0)
            continue;

        const Symbol *innermost = stacks->stack.frames.items[0].symbol;
        if (!(entered && symbol_is_part_of(innermost, entered)) &&
            !(decoder->left && symbol_is_part_of(innermost, decoder->left)))
            emit_stack(decoder, FLOW_SAMPLE, 0);
    }
    return 0;
}

static void resume(Decoder *decoder) {
    decoder->running = true;
    emit(decoder, FLOW_RESUME, (FlowEvent){0});
}

static int begin_with_recalled_stack(Decoder *decoder, uint64_t time_ns) {
    size_t steady;

    if (real_stacks_recall(&decoder->stacks, time_ns, &steady) < 0 || advance(decoder, time_ns) < 0)
        return -ENOMEM;
    if (steady > 0) {
        resume(decoder);
        emit_stack(decoder, FLOW_HOLD, steady);
    }
    return 0;
}

static void lose(Decoder *decoder, uint64_t loss) {
    decoder->running = false;
    emit(decoder, FLOW_GAP,
         (FlowEvent){.cause = loss == TRAIL_LOSS_PAUSE
                                  ? "tracing was paused for an earlier snapshot"
                                  : "the ring was damaged here"});
}

static int take_frame_event(Decoder *decoder, const TrailEvent *event) {
    const TrailSite *site = trail_sites_get(&decoder->sites, event, decoder->now_ns);
    if (!site)
        return -ENOMEM;

    FlowEvent flow = {.from = trail_frame_address(site, event), .symbol = site->symbol};
    if (unlikely(!decoder->running))
        resume(decoder);

    switch (trail_kind(event)) {
    case TRAIL_ENTRY:
        flow.address = trail_address(event->what);
        flow.site = (uint32_t)event->site;
        decoder->left = NULL;
        emit(decoder, site->own_code ? FLOW_CALL : FLOW_INLINE, flow);
        break;
    case TRAIL_EXIT:
        flow.address = trail_address(event->what);
        decoder->left = site->symbol;
        emit(decoder, FLOW_RETURN, flow);
        break;
    case TRAIL_CALL:
    case TRAIL_RETURN:
        flow.address = trail_address(event->what);
        flow.site = EXACT_SITE;
        decoder->left = trail_kind(event) == TRAIL_RETURN ? site->symbol : NULL;
        emit(decoder, trail_kind(event) == TRAIL_CALL ? FLOW_CALL : FLOW_RETURN, flow);
        break;
    case TRAIL_NAMED_ENTRY:
        flow.from--; /* Just inside its function, which may have an entry of its own. */
        emit(decoder, FLOW_ENTRY, flow);
        break;
    default:
        emit(decoder, trail_kind(event) == TRAIL_SPAN_BEGIN ? FLOW_SPAN_BEGIN : FLOW_SPAN_END,
             flow);
    }
    return 0;
}

static int take_mark(Decoder *decoder, const TrailEvent *event) {
    TrailMark mark = trail_mark(event);
    const TrailSite *site = trail_sites_get(&decoder->sites, event, decoder->now_ns);
    if (!site)
        return -ENOMEM;

    FlowEvent flow = {.address = trail_mark_context(event),
                      .from = trail_frame_address(site, event),
                      .symbol = site->symbol};
    if (!decoder->running)
        resume(decoder);

    switch (mark) {
    case TRAIL_MARK_THROW:
        emit(decoder, FLOW_THROW, flow);
        break;
    case TRAIL_MARK_CATCH:
        flow.inlined = site->has_rule ? site->inlined : UINT32_MAX;
        emit(decoder, FLOW_LANDING, flow);
        break;
    case TRAIL_MARK_SUSPEND:
        emit(decoder, FLOW_SUSPEND, flow);
        break;
    case TRAIL_MARK_NEW_STACK:
        emit(decoder, FLOW_NEW_STACK, flow);
        break;
    case TRAIL_MARK_JUMP:
    case TRAIL_MARK_SWITCH:
        /* Compilers inline no function that calls setjmp() or getcontext(). */
        flow.inlined = site->has_rule ? 0 : UINT32_MAX;
        emit(decoder, mark == TRAIL_MARK_JUMP ? FLOW_JUMP : FLOW_SWITCH, flow);
        break;
    }
    return 0;
}

static int take_event(Decoder *decoder, const TrailEvent *event) {
    TrailKind kind = trail_kind(event);

    if (kind == TRAIL_THREAD_NAME || kind > TRAIL_MARK)
        return 0;

    /* Damage in a file is marked without a time. */
    const ManifestThread *info = decoder->thread->info;
    const Manifest *manifest = thread_manifest(decoder->sites.trace, decoder->thread);
    uint64_t time_ns = event->tsc ? tsc_to_ns(&manifest->tsc, event->tsc) : info->start_ns;
    time_ns = MIN(time_ns, info->end_ns);
    if (unlikely(decoder->stacks.next_ns < time_ns) &&
        (decoder->now_ns == 0 ? begin_with_recalled_stack(decoder, time_ns)
                              : show_stacks(decoder, time_ns, event)) < 0)
        return -ENOMEM;
    if (advance(decoder, time_ns) < 0)
        return -ENOMEM;

    if (likely(kind <= TRAIL_NAMED_ENTRY || kind == TRAIL_CALL || kind == TRAIL_RETURN))
        return take_frame_event(decoder, event);
    if (kind == TRAIL_MARK)
        return take_mark(decoder, event);
    if (kind == TRAIL_LOST)
        lose(decoder, trail_address(event->what));
    else
        resume(decoder); /* That ends what a thread's exit or an exec has left open. */
    return 0;
}

/* A PTTRAIL_FILE gives a thread many streams of events, beside the one of names. */
static Bytes events_of(const TraceStream *stream) {
    return streq(stream->kind, TRAIL_FILE) ? stream->bytes : (Bytes){0};
}

static void decoder_clear(Decoder *decoder) {
    real_stacks_clear(&decoder->stacks);
    trail_sites_clear(&decoder->sites);
}

static int decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    _cleanup_(decoder_clear)
        Decoder decoder = {thread,
                           {trace, thread->space, thread_stream(thread, TRAIL_NAMES_FILE)},
                           .writer = {sink, error}};
    uint64_t done = 0;

    real_stacks_init(&decoder.stacks, &decoder.sites, thread);
    ARRAY_FOREACH(stream, &thread->streams)
        for (Cursor cursor = cursor_over(events_of(stream));
             cursor.left >= sizeof(TrailEvent) && decoder.writer.result >= 0;) {
            TrailEvent event;

            cursor_read(&cursor, &event, sizeof(event));
            progress_update(&trace->progress, done += sizeof(event));
            if (take_event(&decoder, &event) < 0)
                return error_oom(error);
        }

    if (show_stacks(&decoder, thread->info->end_ns, NULL) < 0 ||
        advance(&decoder, thread->info->end_ns) < 0)
        return error_oom(error);
    emit(&decoder, FLOW_END, (FlowEvent){0});
    return flow_flush(&decoder.writer);
}

/* A ring that has not wrapped starts with the thread's first event. */
static uint64_t whole_from(const Trace *trace, const TraceThread *thread) {
    Cursor cursor = cursor_over(thread_stream(thread, TRAIL_FILE));
    TrailEvent first;

    cursor_read(&cursor, &first, sizeof(first));
    if (trail_kind(&first) == TRAIL_THREAD_BEGIN)
        return thread->info->start_ns;
    return first.tsc ? tsc_to_ns(&thread_manifest(trace, thread)->tsc, first.tsc)
                     : WHOLE_FROM_UNKNOWN;
}

static bool describe(_unused_ const Trace *trace, Track *track) {
    track->time_quality = TIME_MEASURED;
    track->by_stack_pointer = true;
    track->decode = decode_thread;
    ARRAY_FOREACH(stream, &track->thread->streams)
        track->bytes += events_of(stream).size;
    return track->bytes > 0;
}

static Activity activity(_unused_ const Trace *trace, const TraceThread *thread) {
    return thread_stream(thread, TRAIL_FILE).size > 0 ? ACTIVITY_RAN : ACTIVITY_NONE_SEEN;
}

const DecoderType trail_decoder = {
    "trail",
    {{TRAIL_FILE, .whole_from = whole_from}, {TRAIL_NAMES_FILE, .shared = true}},
    describe,
    activity};
