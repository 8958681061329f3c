/*
 * Context switches say exactly when a thread ran, and it is sampled once in every period of that
 * running time. So a sample stands for the half period of CPU time on either side of it, however
 * many bursts that is spread over, and for no time off the CPU. Running time that no sample stands
 * for is left blank.
 */
#include "client/decode/sample/sample-decoder.h"

#include "client/decode/sample/sample-stream.h"
#include "common/symbols/stack-join.h"
#include "proto/perf-record.h"

/* A thread that runs cannot go so many periods without a sample. */
enum { SILENT_PERIODS = 4 };

/* Turns times, asked for in order, into the thread's CPU time since its start. */
typedef struct CpuClock {
    size_t waits_passed;
    uint64_t waited_ns;
} CpuClock;

typedef struct Decoder {
    const TraceThread *thread;
    Progress *progress;
    size_t bytes; /* Of both streams. */
    uint64_t period_ns;
    const Symbol *blocked, *preempted, *truncated;
    Unwinder unwinder;
    StackJoiner joiner;
    SampleStream to_survey[2];
    Backtrace stack; /* Of the latest sample on the CPU. */
    Backtrace wait_stack, spare_stack;

    SampleStream waits;
    Sample next_wait; /* Read ahead, if `has_next_wait`. */
    bool has_next_wait;

    /* How far the output has come. */
    uint64_t now_ns;
    uint64_t cpu_ns;
    size_t waits_shown;
    size_t gaps_shown;
    enum { SHOWING_NOTHING, SHOWING_STACK, SHOWING_OTHER } showing;
    FlowWriter writer;
} Decoder;

static void decoder_clear(Decoder *decoder) {
    stack_joiner_clear(&decoder->joiner);
    unwinder_clear(&decoder->unwinder);
    backtrace_clear(&decoder->stack);
    backtrace_clear(&decoder->wait_stack);
    backtrace_clear(&decoder->spare_stack);
}

static int survey(StackJoiner *joiner) {
    Decoder *decoder = CONTAINER_OF(joiner, Decoder, joiner);
    _cleanup_(backtrace_clear) Backtrace stack = {0};

    for (size_t i = 0; i < ELEMENTSOF(decoder->to_survey); i++)
        for (Sample sample; sample_stream_next(&decoder->to_survey[i], &sample);)
            if (unwind(&decoder->unwinder, &sample, &stack) < 0 ||
                stack_joiner_note(joiner, &stack) < 0)
                return -ENOMEM;
    return 0;
}

static void emit(Decoder *decoder, FlowKind kind, uint64_t address, const Symbol *symbol) {
    flow_emit(&decoder->writer,
              (FlowEvent){
                  .time_ns = decoder->now_ns, .address = address, .symbol = symbol, .kind = kind});
}

static void emit_gap(Decoder *decoder, const char *cause) {
    flow_emit(&decoder->writer,
              (FlowEvent){.time_ns = decoder->now_ns, .cause = cause, .kind = FLOW_GAP});
    decoder->showing = SHOWING_NOTHING;
}

/* A loss in the manifest does not invalidate the samples around it, so it only gets a marker. */
static void mark_manifest_gaps(Decoder *decoder) {
    for (; decoder->gaps_shown < decoder->thread->gaps.count; decoder->gaps_shown++) {
        const ManifestGap *gap = decoder->thread->gaps.items[decoder->gaps_shown];

        if (gap->from_ns > decoder->now_ns)
            break;
        if (gap->kind == GAP_SIDEBAND_LOST || (gap->kind == GAP_THREAD_MISSED && gap->tid != 0))
            emit_gap(decoder, gap->cause);
    }
}

static void emit_frame(Decoder *decoder, const BacktraceFrame *frame) {
    const Symbol *inlined[MAX_INLINE_DEPTH];
    size_t count = 0;

    for (const InlinedCall *call = frame->inlined; call; call = call->outer)
        inlined[count++] = call->symbol;
    emit(decoder, FLOW_FRAME, frame->address, frame->symbol);
    while (count > 0)
        emit(decoder, FLOW_FRAME, frame->address, inlined[--count]);
}

static void emit_frames(Decoder *decoder, const Backtrace *stack) {
    if (!stack->complete)
        emit(decoder, FLOW_FRAME, 0, decoder->truncated);
    for (size_t i = stack->frames.count; i-- > 0;)
        emit_frame(decoder, &stack->frames.items[i]);
}

static void show_stack(Decoder *decoder, FlowKind kind) {
    const BacktraceFrame *leaf =
        decoder->stack.frames.count > 0 ? decoder->stack.frames.items : NULL;

    mark_manifest_gaps(decoder);
    emit_frames(decoder, &decoder->stack);
    emit(decoder, kind, leaf ? leaf->address : 0, leaf ? leaf->symbol : decoder->truncated);
    decoder->showing = SHOWING_STACK;
}

/*
 * The kernel takes its sample just before it notes the switch. A thread is found asleep during the
 * wait, or at a moment just outside the recording if the wait reaches that end of it.
 */
static bool tells_of(const Decoder *decoder, const Sample *sample, const OffCpu *wait) {
    if (!sample->found_asleep)
        return sample->time_ns <= wait->from_ns;
    return !wait->preempted &&
           (sample->time_ns >= wait->from_ns || wait->from_ns == decoder->thread->info->start_ns);
}

static bool is_better(const Backtrace *a, const Backtrace *b) {
    return !b->complete && (a->complete || a->frames.count > b->frames.count);
}

/* Unwinds the best record of a wait into `wait_stack`, which stays empty if there is none. */
static int find_wait_stack(Decoder *decoder, const OffCpu *wait) {
    bool is_last = wait->to_ns == decoder->thread->info->end_ns;
    Sample taken = {0}, found = {0};

    while (decoder->has_next_wait && (decoder->next_wait.time_ns < wait->to_ns || is_last)) {
        if (tells_of(decoder, &decoder->next_wait, wait))
            *(decoder->next_wait.found_asleep ? &found : &taken) = decoder->next_wait;
        decoder->has_next_wait = sample_stream_next(&decoder->waits, &decoder->next_wait);
    }

    if (unwind(&decoder->unwinder, &taken, &decoder->wait_stack) < 0 ||
        unwind(&decoder->unwinder, &found, &decoder->spare_stack) < 0)
        return -ENOMEM;

    if (is_better(&decoder->spare_stack, &decoder->wait_stack)) {
        Backtrace worse = decoder->wait_stack;

        decoder->wait_stack = decoder->spare_stack;
        decoder->spare_stack = worse;
    }
    return decoder->wait_stack.frames.count > 0 ? stack_join(&decoder->joiner, &decoder->wait_stack)
                                                : 0;
}

static const OffCpu *coming_wait(const Decoder *decoder) {
    size_t index = decoder->waits_shown;

    return index < decoder->thread->off_cpu.count ? &decoder->thread->off_cpu.items[index] : NULL;
}

static int show_wait(Decoder *decoder, const OffCpu *wait) {
    const Symbol *state = wait->preempted ? decoder->preempted : decoder->blocked;

    if (find_wait_stack(decoder, wait) < 0)
        return -ENOMEM;

    mark_manifest_gaps(decoder);
    if (decoder->wait_stack.frames.count > 0)
        emit_frames(decoder, &decoder->wait_stack);
    emit(decoder, FLOW_FRAME, 0, state);
    emit(decoder, FLOW_WAIT, 0, state);

    decoder->showing = SHOWING_OTHER;
    decoder->now_ns = wait->to_ns;
    decoder->waits_shown++;
    return 0;
}

/* Shows the waits that begin now and are over by `limit_ns`. */
static int show_due_waits(Decoder *decoder, uint64_t limit_ns) {
    for (const OffCpu *wait; (wait = coming_wait(decoder)) && wait->from_ns <= decoder->now_ns &&
                             wait->to_ns <= limit_ns;)
        if (show_wait(decoder, wait) < 0)
            return -ENOMEM;
    return 0;
}

/*
 * Goes on until the thread has run for `cpu_ns`, with the waits on the way. While it runs, it shows
 * the latest stack if `sampled`, and otherwise nothing, which `loss` may explain.
 */
static int advance(Decoder *decoder, uint64_t cpu_ns, bool sampled, const char *loss) {
    uint64_t end_ns = decoder->thread->info->end_ns;

    while (decoder->cpu_ns < cpu_ns) {
        if (show_due_waits(decoder, UINT64_MAX) < 0)
            return -ENOMEM;
        if (decoder->now_ns >= end_ns)
            break;

        if (sampled && decoder->showing != SHOWING_STACK) {
            show_stack(decoder, FLOW_HOLD);
        } else if (!sampled && loss) {
            emit_gap(decoder, TAKE_PTR(loss));
        } else if (!sampled && decoder->showing != SHOWING_NOTHING) {
            emit(decoder, FLOW_IDLE, 0, NULL);
            decoder->showing = SHOWING_NOTHING;
        }

        const OffCpu *wait = coming_wait(decoder);
        uint64_t step =
            MIN(cpu_ns - decoder->cpu_ns, (wait ? wait->from_ns : end_ns) - decoder->now_ns);
        decoder->now_ns += step;
        decoder->cpu_ns += step;
    }
    return 0;
}

static uint64_t cpu_time_at(const TraceThread *thread, CpuClock *clock, uint64_t time_ns) {
    for (; clock->waits_passed < thread->off_cpu.count; clock->waits_passed++) {
        const OffCpu *wait = &thread->off_cpu.items[clock->waits_passed];

        if (time_ns < wait->to_ns) {
            time_ns = MIN(time_ns, wait->from_ns);
            break;
        }
        clock->waited_ns += wait->to_ns - wait->from_ns;
    }
    return time_ns - thread->info->start_ns - clock->waited_ns;
}

/* Shows the time from the previous sample, if there was one, up to this one. */
static int show_sample(Decoder *decoder, const Sample *sample, uint64_t cpu_ns, bool is_first,
                       const char *loss) {
    uint64_t distance = cpu_ns - decoder->cpu_ns, half = decoder->period_ns / 2;
    uint64_t ahead = is_first ? 0 : half, behind = MIN(half, distance);

    /* Timers fire late at times. Only from here on is it likelier that a sample is missing. */
    if (!is_first && distance < decoder->period_ns + half) {
        ahead = distance / 2;
        behind = distance - ahead;
    }

    if (advance(decoder, decoder->cpu_ns + ahead, true, NULL) < 0 ||
        advance(decoder, cpu_ns - behind, false, loss) < 0 ||
        unwind(&decoder->unwinder, sample, &decoder->stack) < 0 ||
        stack_join(&decoder->joiner, &decoder->stack) < 0)
        return -ENOMEM;

    decoder->showing = SHOWING_OTHER;
    if (advance(decoder, cpu_ns, true, NULL) < 0 || show_due_waits(decoder, sample->time_ns) < 0)
        return -ENOMEM;

    show_stack(decoder, FLOW_SAMPLE);
    return 0;
}

static void report_progress(const Decoder *decoder, const SampleStream *samples) {
    progress_update(decoder->progress,
                    decoder->bytes - samples->cursor.left - decoder->waits.cursor.left);
}

static int decode(Decoder *decoder, SampleStream samples) {
    const ManifestThread *info = decoder->thread->info;
    uint64_t last_ns = info->start_ns;
    CpuClock clock = {0};
    bool any = false;

    for (Sample sample; decoder->writer.result >= 0 && sample_stream_next(&samples, &sample);) {
        if (sample.time_ns < last_ns || sample.time_ns > info->end_ns)
            continue;

        uint64_t cpu_ns = cpu_time_at(decoder->thread, &clock, sample.time_ns);
        if (show_sample(decoder, &sample, cpu_ns, !any, samples.loss) < 0)
            return -ENOMEM;
        last_ns = sample.time_ns;
        any = true;
        report_progress(decoder, &samples);
    }

    if ((any && advance(decoder, decoder->cpu_ns + decoder->period_ns / 2, true, NULL) < 0) ||
        advance(decoder, UINT64_MAX, false, samples.loss) < 0)
        return -ENOMEM;

    mark_manifest_gaps(decoder);
    emit(decoder, FLOW_END, 0, NULL);
    return 0;
}

int sample_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    const SampleSettings *settings = &trace->manifest.sample;
    SampleStream samples = sample_stream_over(thread_stream(thread, SAMPLES_FILE), settings);
    SampleStream waits = sample_stream_over(thread_stream(thread, WAITS_FILE), settings);
    _cleanup_(decoder_clear) Decoder decoder = {
        .thread = thread,
        .progress = &trace->progress,
        .bytes = samples.cursor.left + waits.cursor.left,
        .period_ns = settings->frequency > 0 ? NS_PER_S / settings->frequency : 0,
        .blocked = symbol_pool_state(trace->symbols, STATE_BLOCKED),
        .preempted = symbol_pool_state(trace->symbols, STATE_PREEMPTED),
        .truncated = symbol_pool_state(trace->symbols, STATE_TRUNCATED),
        .joiner = {survey},
        .to_survey = {samples, waits},
        .waits = waits,
        .now_ns = thread->info->start_ns,
        .writer = {.sink = sink, .error = error},
    };

    decoder.has_next_wait = sample_stream_next(&decoder.waits, &decoder.next_wait);
    if (!decoder.blocked || !decoder.preempted || !decoder.truncated ||
        unwinder_init(&decoder.unwinder, trace->symbols, thread->space,
                      settings->sample_type & PERF_SAMPLE_CALLCHAIN) < 0 ||
        decode(&decoder, samples) < 0)
        return error_oom(error);
    return flow_flush(&decoder.writer);
}

static uint64_t samples_whole_from(_unused_ const Trace *trace, const TraceThread *thread) {
    return thread->info->samples_from_ns;
}

static uint64_t waits_whole_from(_unused_ const Trace *trace, const TraceThread *thread) {
    return thread->info->waits_from_ns;
}

static bool describe(const Trace *trace, Track *track) {
    const TraceThread *thread = track->thread;

    track->time_quality = TIME_SAMPLED;
    track->bytes =
        thread_stream(thread, SAMPLES_FILE).size + thread_stream(thread, WAITS_FILE).size;
    track->decode = sample_decode_thread;
    return track->bytes > 0 || (trace->manifest.sample.frequency > 0 && thread->off_cpu.count > 0);
}

static bool has_record_since(Bytes stream, uint32_t type, uint64_t time_ns) {
    Cursor cursor = cursor_over(stream);
    PerfOrigin origin;

    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;)
        if (record.type == type && perf_record_origin(&record, &origin) >= 0 &&
            origin.time >= time_ns)
            return true;
    return false;
}

static Activity activity(const Trace *trace, const TraceThread *thread) {
    uint64_t from_ns = off_cpu_known_from(thread), frequency = trace->manifest.sample.frequency;

    if (has_record_since(thread_stream(thread, SAMPLES_FILE), PERF_RECORD_SAMPLE, from_ns))
        return ACTIVITY_RAN;
    if (has_record_since(thread_stream(thread, WAITS_FILE), RECORD_ASLEEP, 0))
        return ACTIVITY_ASLEEP;
    if (frequency == 0)
        return ACTIVITY_NONE_SEEN;
    return thread->info->end_ns > from_ns + SILENT_PERIODS * NS_PER_S / frequency
               ? ACTIVITY_ASLEEP
               : ACTIVITY_POSSIBLE;
}

const DecoderType sample_decoder = {
    "sample",
    {{SAMPLES_FILE, .whole_from = samples_whole_from},
     {WAITS_FILE, .whole_from = waits_whole_from}},
    describe,
    activity,
};
