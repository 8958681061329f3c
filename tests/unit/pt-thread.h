/* For tests that decode other packets than a thread came with. */
#pragma once

#include "client/decode/pt/pt-decoder.h"
#include "tests/support/support.h"

static inline Bytes packets_of(const TraceThread *thread) {
    return thread_stream(thread, PT_FILE);
}

/* Gives the copy of a thread one stream of its own, and leaves the original's alone. */
static inline TraceThread *set_packets(TraceThread *copy, Bytes packets) {
    copy->streams.items = at_teardown(free, malloc(sizeof(TraceStream)));
    copy->streams.items[0] = (TraceStream){PT_FILE, packets};
    copy->streams.count = 1;
    return copy;
}
