/* What the sinks have in common that pass some of their slices on to another. */
#pragma once

#include "client/timeline/slice.h"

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
