#include "client/timeline/timeline.h"

#include "client/timeline/inline-frames.h"
#include "client/timeline/nesting.h"
#include "client/timeline/selection.h"
#include "client/timeline/stack-builder.h"
#include "client/timeline/streams.h"
#include "common/text.h"

/* Enough for 4 MiB of PT: of the densest kind if a second pass would hurt, else of the usual. */
static size_t hold_limit_of(const Stream *stream) {
    return (stream->slow ? 160 * MIB : 64 * MIB) / sizeof(SliceEvent);
}

static int run_pass(Trace *trace, const Track *track, FlowDecoder *decode, StretchWriter *writer,
                    Error *error) {
    _cleanup_(stack_builder_clear) StackBuilder builder = {0};
    _cleanup_(nesting_clear) Nesting nesting = {0};

    if (track->by_stack_pointer) {
        nesting_init(&nesting, writer);
        return decode(trace, track->thread, &nesting.sink, error);
    }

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

    while ((r = run_pass(trace, track, decode, &writer, error)) >= 0 &&
           stretch_writer_finish_pass(&writer))
        progress_repeat_stream(&trace->progress, "decoding, second pass");
    return r < 0 ? r : writer.result;
}

static int write_streams(Trace *trace, SliceSink *sink, Error *error) {
    _cleanup_(array_clear) Streams streams = {0};

    if (streams_list(trace, &streams) < 0)
        return error_oom(error);

    progress_start(&trace->progress, trace->options.progress, streams_bytes(&streams));
    ARRAY_FOREACH(stream, &streams) {
        progress_next_stream(&trace->progress, stream->bytes, "decoding");

        int r = timeline_write_track(trace, &stream->track, stream->decode, hold_limit_of(stream),
                                     sink, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int timeline_write(Trace *trace, SliceSink *sink, Error *error) {
    _cleanup_(selection_clear) Selection selection = {0};

    int r = selection_init(&selection, trace, sink, error);
    if (r >= 0)
        r = write_streams(trace, selection.sink, error);
    progress_stop(&trace->progress);
    return r < 0 ? r : selection.sink->finish(selection.sink, error);
}

int timeline_write_again(Trace *trace, const Track *track, SliceSink *sink, Error *error) {
    _cleanup_(array_clear) Streams streams = {0};

    int r = streams_list(trace, &streams) < 0 ? error_oom(error) : 0;
    progress_start(&trace->progress, NULL, 0);
    ARRAY_FOREACH(stream, &streams)
        if (r >= 0 && stream->track.thread == track->thread &&
            streq(stream->track.engine, track->engine))
            r = timeline_write_track(trace, &stream->track, stream->decode, hold_limit_of(stream),
                                     sink, error);
    return r < 0 ? r : sink->finish(sink, error);
}
