#include "client/decode/sample/raw-source.h"

#include "client/decode/sample/sample-stream.h"
#include "client/decode/sample/sampled-timeline.h"
#include "common/symbols/stack-join.h"
#include "proto/perf-record.h"

typedef struct RawSource {
    SampleSource source;
    const TraceThread *thread;
    Progress *progress;
    size_t bytes; /* Of both streams. */
    Unwinder unwinder;
    StackJoiner joiner;
    SampleStream to_survey[2];

    SampleStream samples;
    Sample sample;       /* The latest. */
    size_t waits_passed; /* Those before it, */
    uint64_t waited_ns;  /* and their length. */

    size_t waits_given;
    SampleStream wait_records;
    Sample next_record; /* Read ahead, if `has_next_record`. */
    bool has_next_record;
    Backtrace spare_stack;
} RawSource;

static void raw_source_clear(RawSource *raw) {
    stack_joiner_clear(&raw->joiner);
    unwinder_clear(&raw->unwinder);
    backtrace_clear(&raw->spare_stack);
}

static RawSource *raw_of(SampleSource *source) {
    return CONTAINER_OF(source, RawSource, source);
}

static int survey(StackJoiner *joiner) {
    RawSource *raw = CONTAINER_OF(joiner, RawSource, joiner);
    _cleanup_(backtrace_clear) Backtrace stack = {0};

    for (size_t i = 0; i < ELEMENTSOF(raw->to_survey); i++)
        for (Sample sample; sample_stream_next(&raw->to_survey[i], &sample);)
            if (unwind(&raw->unwinder, &sample, &stack) < 0 ||
                stack_joiner_note(joiner, &stack) < 0)
                return -ENOMEM;
    return 0;
}

/* Turns times, asked for in order, into the thread's CPU time since its start. */
static uint64_t cpu_time_at(RawSource *raw, uint64_t time_ns) {
    const TraceThread *thread = raw->thread;

    for (; raw->waits_passed < thread->off_cpu.count; raw->waits_passed++) {
        const OffCpu *wait = &thread->off_cpu.items[raw->waits_passed];

        if (time_ns < wait->to_ns) {
            time_ns = MIN(time_ns, wait->from_ns);
            break;
        }
        raw->waited_ns += wait->to_ns - wait->from_ns;
    }
    return time_ns - thread->info->start_ns - raw->waited_ns;
}

static void next_mark(SampleSource *source, Spell *ret) {
    RawSource *raw = raw_of(source);

    for (Sample sample; sample_stream_next(&raw->samples, &sample);) {
        if (sample.time_ns < raw->sample.time_ns || sample.time_ns > raw->thread->info->end_ns)
            continue;

        raw->sample = sample;
        *ret = (Spell){SPELL_SAMPLE, sample.time_ns, sample.time_ns,
                       .cpu_ns = cpu_time_at(raw, sample.time_ns), .loss = raw->samples.loss};
        progress_update(raw->progress,
                        raw->bytes - raw->samples.cursor.left - raw->wait_records.cursor.left);
        return;
    }
    *ret = (Spell){SPELL_END, .loss = raw->samples.loss};
}

static int mark_stack(SampleSource *source, Backtrace *stack) {
    RawSource *raw = raw_of(source);

    return unwind(&raw->unwinder, &raw->sample, stack) < 0 ? -ENOMEM
                                                           : stack_join(&raw->joiner, stack);
}

static bool next_wait(SampleSource *source, Spell *ret) {
    RawSource *raw = raw_of(source);

    if (raw->waits_given == raw->thread->off_cpu.count)
        return false;

    const OffCpu *wait = &raw->thread->off_cpu.items[raw->waits_given++];
    *ret = (Spell){wait->state == OFF_CPU_PREEMPTED ? SPELL_PREEMPTED : SPELL_BLOCKED,
                   wait->from_ns, wait->to_ns};
    return true;
}

/*
 * The kernel takes its sample just before it notes the switch. A thread is found asleep during the
 * wait, or at a moment just outside the recording if the wait reaches that end of it.
 */
static bool tells_of(const RawSource *raw, const Sample *sample, const OffCpu *wait) {
    if (!sample->found_asleep)
        return sample->time_ns <= wait->from_ns;
    return wait->state == OFF_CPU_BLOCKED &&
           (sample->time_ns >= wait->from_ns || wait->from_ns == raw->thread->info->start_ns);
}

static bool is_better(const Backtrace *a, const Backtrace *b) {
    return !b->complete && (a->complete || a->frames.count > b->frames.count);
}

/* Unwinds the best record of the wait. */
static int wait_stack(SampleSource *source, Backtrace *stack) {
    RawSource *raw = raw_of(source);
    const OffCpu *wait = &raw->thread->off_cpu.items[raw->waits_given - 1];
    bool is_last = wait->to_ns == raw->thread->info->end_ns;
    Sample taken = {0}, found = {0};

    while (raw->has_next_record && (raw->next_record.time_ns < wait->to_ns || is_last)) {
        if (tells_of(raw, &raw->next_record, wait))
            *(raw->next_record.found_asleep ? &found : &taken) = raw->next_record;
        raw->has_next_record = sample_stream_next(&raw->wait_records, &raw->next_record);
    }

    if (unwind(&raw->unwinder, &taken, stack) < 0 ||
        unwind(&raw->unwinder, &found, &raw->spare_stack) < 0)
        return -ENOMEM;

    if (is_better(&raw->spare_stack, stack)) {
        Backtrace worse = *stack;

        *stack = raw->spare_stack;
        raw->spare_stack = worse;
    }
    return stack->frames.count > 0 ? stack_join(&raw->joiner, stack) : 0;
}

int sample_decode_raw(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    const SampleSettings *settings = &thread_manifest(trace, thread)->sample;
    SampleStream samples = sample_stream_over(thread_stream(thread, SAMPLES_FILE), settings);
    SampleStream waits = sample_stream_over(thread_stream(thread, WAITS_FILE), settings);
    uint64_t period_ns = settings->frequency > 0 ? NS_PER_S / settings->frequency : 0;

    /* Timers fire late at times. Only after 1.5 periods is it likelier that a sample is missing. */
    _cleanup_(raw_source_clear) RawSource raw = {
        .source = {next_mark, next_wait, mark_stack, wait_stack, .start_ns = thread->info->start_ns,
                   .reach_ns = period_ns / 2, .neighbours_ns = period_ns + period_ns / 2},
        .thread = thread,
        .progress = &trace->progress,
        .bytes = samples.cursor.left + waits.cursor.left,
        .joiner = {survey},
        .to_survey = {samples, waits},
        .samples = samples,
        .sample.time_ns = thread->info->start_ns,
        .wait_records = waits,
    };

    raw.has_next_record = sample_stream_next(&raw.wait_records, &raw.next_record);
    if (unwinder_init(&raw.unwinder, trace->symbols, thread->space,
                      settings->sample_type & PERF_SAMPLE_CALLCHAIN) < 0)
        return error_oom(error);
    return sampled_timeline_write(trace, thread, &raw.source, sink, error);
}
