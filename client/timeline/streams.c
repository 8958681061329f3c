#include "client/timeline/streams.h"

#include "client/decode/pt/pt-decoder.h"
#include "client/decode/sample/sample-decoder.h"
#include "client/decode/trail/camtrail-decoder.h"
#include "client/decode/trail/trail-decoder.h"

static bool is_sampled(const Trace *trace, const TraceThread *thread) {
    return thread->samples.size > 0 || thread->waits.size > 0 ||
           (trace->manifest.sample.frequency > 0 && thread->off_cpu.count > 0);
}

static int add_stream(const Trace *trace, Stream stream, Streams *streams) {
    const char *chosen = trace->options.engine;

    return chosen && strcasecmp(chosen, stream.track.engine) != 0 ? 0 : ARRAY_PUSH(streams, stream);
}

/* The smaller stream goes first, for the sake of sinks that keep it to merge the two. */
static int add_thread(const Trace *trace, const TraceThread *thread, Streams *streams) {
    Stream sample = {{thread, "sample", TIME_SAMPLED},
                     sample_decode_thread,
                     thread->samples.size + thread->waits.size};
    Stream camtrail = {{thread, "camtrail", TIME_ENTRIES, .by_stack_pointer = true},
                       camtrail_decode_thread,
                       thread->camtrail.size};
    Stream trail = {{thread, "trail", TIME_MEASURED, .by_stack_pointer = true},
                    trail_decode_thread,
                    trail_stream_bytes(thread)};
    Stream pt = {{thread, "pt", pt_time_quality(trace)},
                 pt_decode_thread,
                 thread->pt.size,
                 .slow = !pt_has_fast_path(trace)};

    if ((is_sampled(trace, thread) && add_stream(trace, sample, streams) < 0) ||
        (camtrail.bytes > 0 && add_stream(trace, camtrail, streams) < 0) ||
        (trail.bytes > 0 && add_stream(trace, trail, streams) < 0) ||
        (pt.bytes > 0 && add_stream(trace, pt, streams) < 0))
        return -ENOMEM;

    if (streams->count > 0)
        streams->items[streams->count - 1].track.last_of_thread = true;
    return 0;
}

int streams_list(const Trace *trace, Streams *streams) {
    ARRAY_FOREACH(thread, &trace->threads)
        if (add_thread(trace, thread, streams) < 0)
            return -ENOMEM;
    return 0;
}

uint64_t streams_bytes(const Streams *streams) {
    uint64_t bytes = 0;

    ARRAY_FOREACH(stream, streams)
        bytes += stream->bytes;
    return bytes;
}
