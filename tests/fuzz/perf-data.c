/* A perf.data, read and then decoded. */
#include "client/source/perf-data.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Error error;

    REQUIRE(trace_new(&trace) >= 0);
    trace->options.jobs = 1;
    if (perf_data_parse(trace, (Bytes){data, size}, -1, &error) < 0)
        return 0;

    ARRAY_FOREACH(thread, &trace->threads)
        fuzz_touch(thread_stream(thread, PT_FILE));
    fuzz_decode(trace);
    return 0;
}
