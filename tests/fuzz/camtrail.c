/* camtrail's index and then its records, straight from memory so that ASan sees their bounds. */
#include "client/decode/trail/camtrail-decoder.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Bytes records = {data, size}, index = fuzz_next_part(&records);
    TraceThread thread = {.info = &(ManifestThread){0}};

    camtrail_is_plausible(records);
    REQUIRE(thread_add_stream(&thread, CAMTRAIL_RECORDS, records) >= 0 &&
            thread_add_stream(&thread, CAMTRAIL_INDEX, index) >= 0);
    REQUIRE(trace_new(&trace) >= 0 && ARRAY_PUSH(&trace->threads, thread) >= 0);

    /* Every other size goes through the filters too. */
    if (size % 2) {
        trace->options.from = (Moment){AFTER_START, size};
        trace->options.to = (Moment){BEFORE_END, size};
        trace->options.min_duration_ns = size;
    }
    fuzz_decode(trace);
    return 0;
}
