#include "client/timeline/timeline.h"

#include "client/timeline/decoder.h"
#include "client/timeline/inline-frames.h"
#include "client/timeline/nesting.h"
#include "client/timeline/selection.h"
#include "client/timeline/stack-builder.h"

static int add_tracks(const Trace *trace, const TraceThread *thread, Tracks *tracks) {
    const char *chosen = trace->options.engine;

    for (const DecoderType *const *decoder = trace->decoders; *decoder; decoder++) {
        Track track = {thread, (*decoder)->engine};

        if ((!chosen || strcasecmp(chosen, track.engine) == 0) &&
            (*decoder)->describe(trace, &track) && ARRAY_PUSH(tracks, track) < 0)
            return -ENOMEM;
    }
    if (tracks->count > 0)
        tracks->items[tracks->count - 1].last_of_thread = true;
    return 0;
}

int timeline_list_tracks(const Trace *trace, Tracks *tracks) {
    ARRAY_FOREACH(thread, &trace->threads)
        if (add_tracks(trace, thread, tracks) < 0)
            return -ENOMEM;
    return 0;
}

uint64_t tracks_bytes(const Tracks *tracks) {
    uint64_t bytes = 0;

    ARRAY_FOREACH(track, tracks)
        bytes += track->bytes;
    return bytes;
}

/*
 * Enough for some 4 MiB of branch trace, and for more if a second pass would hurt. A sink that
 * takes drafts need only be spared the short stretches.
 */
static size_t hold_limit_of(const Track *track, const SliceSink *sink) {
    return (track->slow ? 160 * MIB : sink->drafting ? 128 * KIB : 64 * MIB) / sizeof(SliceEvent);
}

static int run_pass(Trace *trace, const Track *track, StretchWriter *writer, Error *error) {
    _cleanup_(stack_builder_clear) StackBuilder builder = {0};
    _cleanup_(nesting_clear) Nesting nesting = {0};

    if (track->by_stack_pointer) {
        nesting_init(&nesting, writer);
        return track->decode(trace, track->thread, &nesting.sink, error);
    }

    int r = stack_builder_init(&builder, track, trace->symbols, writer, error);
    return r < 0 ? r : track->decode(trace, track->thread, &builder.sink, error);
}

int timeline_write_track(Trace *trace, const Track *track, size_t hold_limit, SliceSink *sink,
                         Error *error) {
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

    while ((r = run_pass(trace, track, &writer, error)) >= 0 && stretch_writer_finish_pass(&writer))
        progress_repeat_stream(&trace->progress, "decoding, second pass");
    return r < 0 ? r : writer.result;
}

static int write_tracks(Trace *trace, SliceSink *sink, Error *error) {
    _cleanup_(array_clear) Tracks tracks = {0};

    if (timeline_list_tracks(trace, &tracks) < 0)
        return error_oom(error);

    progress_start(&trace->progress, trace->options.progress, tracks_bytes(&tracks));
    ARRAY_FOREACH(track, &tracks) {
        progress_next_stream(&trace->progress, track->bytes, "decoding");

        int r = timeline_write_track(trace, track, hold_limit_of(track, sink), sink, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int timeline_write(Trace *trace, SliceSink *sink, Error *error) {
    _cleanup_(selection_clear) Selection selection = {0};

    int r = selection_init(&selection, trace, sink, error);
    if (r >= 0)
        r = write_tracks(trace, selection.sink, error);
    progress_stop(&trace->progress);
    return r < 0 ? r : selection.sink->finish(selection.sink, error);
}

int timeline_write_again(Trace *trace, const Track *track, SliceSink *sink, Error *error) {
    progress_start(&trace->progress, NULL, 0);

    int r = timeline_write_track(trace, track, hold_limit_of(track, sink), sink, error);
    return r < 0 ? r : sink->finish(sink, error);
}
