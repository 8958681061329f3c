#include "client/timeline/timeline.h"

#include "client/pt/pt-decoder.h"
#include "client/sample/sample-decoder.h"
#include "client/timeline/inline-frames.h"
#include "client/timeline/stack-builder.h"

/* Five million slice events. 4 MiB of PT that is dense with calls makes four and a half. */
#define HOLD_LIMIT (160 * MIB / sizeof(SliceEvent))

static int run_pass(Trace *trace, const Track *track, FlowDecoder *decode, StretchWriter *writer,
                    Error *error) {
    _cleanup_(stack_builder_clear) StackBuilder builder = {0};

    int r = stack_builder_init(&builder, track, trace->symbols, writer, error);
    return r < 0 ? r : decode(trace, track->thread, &builder.sink, error);
}

int timeline_write_track(Trace *trace, const Track *track, FlowDecoder *decode, size_t hold_limit,
                         SliceSink *sink, Error *error) {
    _cleanup_(stretch_writer_clear) StretchWriter writer = {0};
    _cleanup_(inline_frames_clear) InlineFrames inliner = {0};

    if (trace->options.inline_frames)
        sink = inline_frames_init(&inliner, sink);

    int r = stretch_writer_init(&writer, sink, hold_limit, error);
    if (r < 0)
        return r;

    r = sink->begin_track(sink, track, error);
    if (r < 0)
        return r;

    do
        r = run_pass(trace, track, decode, &writer, error);
    while (r >= 0 && stretch_writer_finish_pass(&writer));
    return r < 0 ? r : writer.result;
}

static int write_thread(Trace *trace, const TraceThread *thread, SliceSink *sink, Error *error) {
    bool traced = thread->pt.size > 0;
    bool sampled = thread->samples.size > 0 || thread->waits.size > 0 ||
                   (trace->manifest.sample.frequency > 0 && thread->off_cpu.count > 0);
    int r = 0;

    /* The smaller stream goes first, for the sake of sinks that keep it to merge the two. */
    if (sampled) {
        Track track = {thread, "sample", TIME_SAMPLED, .last_of_thread = !traced};

        r = timeline_write_track(trace, &track, sample_decode_thread, HOLD_LIMIT, sink, error);
    }
    if (traced && r >= 0) {
        Track track = {thread, "pt", pt_time_quality(trace), .last_of_thread = true};

        r = timeline_write_track(trace, &track, pt_decode_thread, HOLD_LIMIT, sink, error);
    }
    return r;
}

int timeline_write(Trace *trace, SliceSink *sink, Error *error) {
    ARRAY_FOREACH(thread, &trace->threads) {
        int r = write_thread(trace, thread, sink, error);
        if (r < 0)
            return r;
    }
    return sink->finish(sink, error);
}
