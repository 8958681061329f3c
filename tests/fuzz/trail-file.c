/* A PTTRAIL_FILE, read and then decoded. */
#include "proto/trail-file.h"
#include "client/source/readers.h"
#include "tests/fuzz/support.h"

/* No mutation would get past the checksums. */
static void seal_events(uint8_t *data, size_t size) {
    TrailChunk chunk;

    for (size_t at = 0; at + sizeof(chunk) <= size; at += sizeof(chunk) + chunk.size) {
        memcpy(&chunk, data + at, sizeof(chunk));

        size_t end = MIN(size, at + sizeof(chunk) + chunk.size);
        for (size_t place = at + sizeof(chunk);
             chunk.kind == TRAIL_CHUNK_EVENTS && place + sizeof(TrailEvent) <= end;
             place += sizeof(TrailEvent)) {
            TrailEvent event;

            memcpy(&event, data + place, sizeof(event));
            if (event.what >> TRAIL_LAP_SHIFT == 1)
                event = trail_seal(event, 0, 0);
            memcpy(data + place, &event, sizeof(event));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ uint8_t *file = malloc(size ?: 1);
    _cleanup_(trace_freep) Trace *trace = NULL;
    Error error = {0};

    REQUIRE(file && trace_new(&trace) >= 0);
    seal_events(memcpy(file, data, size), size);
    trace->options = (DecodeOptions){.symfs = fuzz_directory(), .jobs = 1};
    if (trail_file_read(trace, (Bytes){file, size}, &error) >= 0)
        fuzz_decode(trace);
    else
        REQUIRE(*error.text);
    return 0;
}
