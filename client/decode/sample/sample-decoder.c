#include "client/decode/sample/sample-decoder.h"

#include "client/decode/sample/history-source.h"
#include "client/decode/sample/raw-source.h"
#include "client/trace/history.h"
#include "proto/perf-record.h"

/* A thread that runs cannot go so many periods without a sample. */
enum { SILENT_PERIODS = 4 };

static uint64_t samples_whole_from(_unused_ const Trace *trace, const TraceThread *thread) {
    return thread->info->samples_from_ns;
}

static uint64_t waits_whole_from(_unused_ const Trace *trace, const TraceThread *thread) {
    return thread->info->waits_from_ns;
}

static bool describe(const Trace *trace, Track *track) {
    const TraceThread *thread = track->thread;
    const Manifest *manifest = thread_manifest(trace, thread);

    track->time_quality = TIME_SAMPLED;
    if (manifest_has_history(manifest)) {
        track->bytes = history_bytes(thread);
        track->decode = sample_decode_history;
        return track->bytes > 0 && manifest->sample.frequency > 0;
    }

    track->bytes =
        thread_stream(thread, SAMPLES_FILE).size + thread_stream(thread, WAITS_FILE).size;
    track->decode = sample_decode_raw;
    return track->bytes > 0 || (manifest->sample.frequency > 0 && thread->off_cpu.count > 0);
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
    uint64_t from_ns = off_cpu_known_from(thread),
             frequency = thread_manifest(trace, thread)->sample.frequency;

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
