/*
 * A stretch is an unbroken part of a stream. It starts somewhere inside a stack, and the frames
 * that were already there show only as execution returns into them. So nobody knows the depth of
 * its first slice before its last return.
 *
 * A StretchWriter holds a stretch's slices back until the end, and then delivers the outer frames
 * followed by the slices. If one is too long to hold, it only surveys the rest of the stream,
 * noting the outer frames of long stretches. The stream is then decoded again, and those flow
 * straight through.
 *
 * A sink that is `drafting` spares both: it gets a long stretch at once, as a draft, and the outer
 * frames afterwards. Only if the draft has to be discarded is there a second pass.
 */
#pragma once

#include "client/timeline/slice-store.h"

/* Few enough to stay in the cache between being written and being read. */
enum { BATCH_SLICES = 512 };

typedef struct OuterFrame {
    const Symbol *symbol;
    uint64_t address;
} OuterFrame;

typedef ARRAY(OuterFrame) OuterFrames; /* Innermost first, as they are found. */

typedef struct StretchWriter {
    SliceEvent slices[BATCH_SLICES]; /* Their depths lack the outer frames that were found later. */
    size_t count;
    size_t room; /* How many there may be before stretch_make_room() is due. */
    OuterFrames outer;
    uint64_t start_ns;
    size_t outer_delivered;
    bool holding;
    bool too_long;

    bool drafting;
    uint64_t before_draft; /* What `delivered` was. */
    int32_t deepest;       /* In the draft, as in `slices`. */

    bool second_pass;
    bool surveying;
    ARRAY(OuterFrames) surveys; /* One for each stretch that was too long. */
    size_t surveys_used;
    uint64_t produced;  /* Slices of this pass... */
    uint64_t delivered; /* ...and how many of them the sink has had, in either pass. */

    SliceStore held; /* The stretch's slices before those in `slices`. */
    SliceSink *sink;
    Error *error;
    int result; /* After a failure, slices are dropped. */
} StretchWriter;

/* It holds slices in as much memory as `hold_limit` SliceEvents would take. */
int stretch_writer_init(StretchWriter *writer, SliceSink *sink, size_t hold_limit, Error *error);
void stretch_writer_clear(StretchWriter *writer);

/* Call this after the stream's last slice. If true, the same stream must be written once more. */
bool stretch_writer_finish_pass(StretchWriter *writer);

/* Slices outside a stretch, such as sampled ones, know their depth and are not held. */
void stretch_begin(StretchWriter *writer, uint64_t time_ns);
void stretch_end(StretchWriter *writer);

/* Tells of a frame that has been open since the stretch began, outside all that are known. */
void stretch_add_outer(StretchWriter *writer, const Symbol *symbol, uint64_t address);

void stretch_make_room(StretchWriter *writer);

/* The slice's depth counts from the outermost frame that is known so far. */
static inline void stretch_write(StretchWriter *writer, SliceEvent slice) {
    if (unlikely(writer->count == writer->room))
        stretch_make_room(writer);

    /* A member at a time, for the reason that flow_emit() gives. */
    SliceEvent *slot = &writer->slices[writer->count++];
    slot->time_ns = slice.time_ns;
    slot->address = slice.address;
    slot->symbol = slice.symbol;
    slot->depth = slice.depth - (uint32_t)writer->outer.count; /* Wraps, and back on delivery. */
    slot->kind = slice.kind;
    slot->evidence = slice.evidence;
    slot->total = slice.total;
}
