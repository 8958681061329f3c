#include "tests/unit/pt-generated.h"

#include "client/source/source.h"

static void free_trace(void *trace) {
    trace_free(trace);
}

Trace *open_generated(const char *directory) {
    Trace *trace;
    Error error;

    int r = source_open(format("%s/recording", directory), &(DecodeOptions){0}, &trace, &error);
    cr_assert_eq(r, 0, "%s", error.text);
    return at_teardown(free_trace, trace);
}

static int collect(FlowSink *sink, const FlowEvent *batch, size_t count, _unused_ Error *error) {
    Collector *collector = CONTAINER_OF(sink, Collector, sink);
    int r = 0;

    for (size_t i = 0; r >= 0 && i < count; i++)
        r = ARRAY_PUSH(&collector->events, batch[i]);
    return r;
}

Collector collect_flow(Trace *trace, const TraceThread *thread, DecoderChoice decoder) {
    Collector collector = {{collect}};
    Error error;

    trace->options.decoder = decoder;
    trace->slow_path_bytes = 0;
    if (pt_decode_thread(trace, thread, &collector.sink, &error) < 0)
        cr_assert_fail("%s", error.text);
    return collector;
}
