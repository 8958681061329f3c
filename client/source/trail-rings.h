/* The events that a crash has left in the rings beside a PTTRAIL_FILE. See proto/trail-file.h. */
#pragma once

#include "client/trace/trace.h"

typedef struct LeftRing {
    uint64_t run;
    uint64_t slot;
    uint64_t next;       /* About the index of the first event that the file lacks. */
    const uint8_t *last; /* The last that it has from this ring and thread, or NULL. */
} LeftRing;

/*
 * Gives the events that follow, which live as long as the trace. -ENOENT if the ring is not there,
 * or does not go on from where the file ends.
 */
int left_ring_read(Trace *trace, const LeftRing *ring, Bytes *ret);
