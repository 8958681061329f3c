#include "client/decode/sample/sample-stream.h"

#include "common/symbols/perf-sample.h"

static const char damaged[] = "the recording has a damaged sample";

static int read_asleep(const PerfRecord *record, Sample *ret) {
    PerfAsleep asleep;

    int r = perf_record_asleep(record, &asleep);
    if (r < 0)
        return r;

    *ret = (Sample){.time_ns = asleep.origin.time,
                    .found_asleep = true,
                    .machine = {.stack_address = asleep.sp, .stack = asleep.stack}};
    machine_set(&ret->machine, REGISTER_IP, asleep.ip);
    machine_set(&ret->machine, REGISTER_SP, asleep.sp);
    return 0;
}

bool sample_stream_next(SampleStream *stream, Sample *ret) {
    PerfRecord record;
    int r;

    stream->loss = NULL;
    while ((r = perf_record_next(&stream->cursor, &record)) > 0) {
        if (record.type == PERF_RECORD_LOST) {
            stream->loss = "the kernel dropped samples";
        } else if (record.type == PERF_RECORD_THROTTLE) {
            stream->loss = "the kernel throttled sampling; lower --frequency";
        } else if (record.type == PERF_RECORD_SAMPLE || record.type == RECORD_ASLEEP) {
            r = record.type == RECORD_ASLEEP
                    ? read_asleep(&record, ret)
                    : sample_from_perf_record(&record, stream->settings->sample_type,
                                              stream->settings->register_mask, ret);
            if (r >= 0)
                return true;
            stream->loss = damaged;
        }
    }

    if (r < 0)
        stream->loss = damaged;
    stream->cursor = (Cursor){0};
    return false;
}
