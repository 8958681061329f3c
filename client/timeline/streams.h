/* The streams that a trace holds, and what decodes each. */
#pragma once

#include "client/timeline/timeline.h"

typedef struct Stream {
    Track track;
    FlowDecoder *decode;
    uint64_t bytes;
    bool slow; /* Decoding it twice is worth avoiding. */
} Stream;

typedef ARRAY(Stream) Streams;

/* Appends them in the order in which sinks expect their tracks. */
int streams_list(const Trace *trace, Streams *streams);

uint64_t streams_bytes(const Streams *streams);
