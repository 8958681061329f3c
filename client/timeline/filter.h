/* Sinks that pass some of their slices on to `next`, which stays the caller's. */
#pragma once

#include "client/timeline/slice.h"

/* Keeps what lies between two times, both included, cut to fit. Warns if that is nothing. */
int window_filter_new(uint64_t from_ns, uint64_t to_ns, Strings *warnings, SliceSink *next,
                      SliceSink **ret);

/*
 * Drops the slices that are shorter than `min_ns`, and warns if that is all of them. Their samples
 * go to the innermost slice that is left, as their time does. Gaps stay, however short.
 */
int duration_filter_new(uint64_t min_ns, Strings *warnings, SliceSink *next, SliceSink **ret);

enum { FILTER_BATCH_SLICES = 512 };

typedef struct FilterOutput {
    SliceSink *next;
    Error *error; /* That of the write() under way. */
    int result;   /* After a failure, slices are dropped. */
    size_t count;
    SliceEvent slices[FILTER_BATCH_SLICES];
} FilterOutput;

static inline int filter_flush(FilterOutput *out) {
    if (out->count > 0 && out->result >= 0)
        out->result = out->next->write(out->next, out->slices, out->count, out->error);
    out->count = 0;
    return out->result;
}

static inline void filter_pass(FilterOutput *out, SliceEvent slice) {
    out->slices[out->count++] = slice;
    if (unlikely(out->count == FILTER_BATCH_SLICES))
        filter_flush(out);
}
