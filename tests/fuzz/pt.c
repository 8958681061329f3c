/* PT packets about a small program. The two decoders must agree on whatever they are. */
#include "client/decode/pt/pt-decoder.h"
#include "client/source/source.h"
#include "common/text.h"
#include "tests/fuzz/support.h"

typedef struct Digest {
    FlowSink sink;
    uint64_t hash;
    uint64_t time_ns;
} Digest;

static int add_to_digest(FlowSink *sink, const FlowEvent *events, size_t count,
                         _unused_ Error *error) {
    Digest *digest = CONTAINER_OF(sink, Digest, sink);

    for (const FlowEvent *event = events; event < events + count; event++) {
        uint64_t words[] = {event->kind, event->time_ns, event->address, event->from,
                            (uintptr_t)event->symbol};

        REQUIRE(event->time_ns >= digest->time_ns);
        digest->time_ns = event->time_ns;
        for (size_t i = 0; i < ELEMENTSOF(words); i++)
            digest->hash = digest->hash * 1000003 + words[i];
    }
    return 0;
}

static uint64_t digest_by(DecoderChoice decoder, Trace *trace, const TraceThread *thread) {
    Digest digest = {{add_to_digest}};
    Error error;

    trace->options.decoder = decoder;
    REQUIRE(pt_decode_thread(trace, thread, &digest.sink, &error) >= 0);
    return digest.hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Trace *trace;
    Error error;

    /* The script that made the seeds left the program's recording there. */
    if (!trace) {
        _cleanup_free_ char *path = text_format("%s/pt/recording", getenv("TMPDIR") ?: "/tmp");

        REQUIRE(path && source_open(path, &(DecodeOptions){.jobs = 1}, &trace, &error) >= 0);
    }

    TraceThread thread = trace->threads.items[0];
    thread.streams.items = &(TraceStream){PT_FILE, {data, size}};
    thread.streams.count = 1;
    REQUIRE(digest_by(DECODER_AUTO, trace, &thread) == digest_by(DECODER_LIBIPT, trace, &thread));
    return 0;
}
