/* A filter for --inline: turns each SLICE_RUN into the slices of the inlined calls on its way. */
#pragma once

#include "client/timeline/filter.h"

enum { INLINE_CACHE_PLACES = 1024 };

typedef struct InlineFrames {
    SliceSink sink;
    FilterOutput out;
    AddressSpace *space;

    /* For each real frame, the innermost of the inlined calls that are open in it, or NULL. */
    ARRAY(const InlinedCall *) frames;
    uint32_t open_calls; /* In all frames together. */

    /* Loops run the same code over and over. */
    struct InlinePlace {
        uint64_t address;
        InlinedSpan span; /* Of no size while the place is free. */
    } cache[INLINE_CACHE_PLACES];
    uint64_t cache_until_ns;
} InlineFrames;

/* For one track, so the returned sink has neither finish() nor free(). */
SliceSink *inline_frames_init(InlineFrames *inliner, SliceSink *next);
void inline_frames_clear(InlineFrames *inliner);
