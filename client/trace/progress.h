/*
 * A line on a terminal that tells how far a long decode has come. A zeroed Progress shows nothing.
 * Decoders call progress_update() alone, from the thread that they were called on.
 */
#pragma once

#include "common/macro.h"

typedef struct Progress {
    FILE *terminal;
    uint64_t total;  /* Bytes in all the streams, */
    uint64_t before; /* in those that are done, */
    uint64_t stream; /* and in this one. */
    uint64_t due;    /* How much of this one must be done before the line changes. */
    const char *activity;
    int width; /* Of the line that stands now. */
} Progress;

/* Less than this is done before anyone could read about it. */
#define PROGRESS_MIN_BYTES (2 * MIB)

/* Starts from 0%. `terminal` may be NULL. */
void progress_start(Progress *progress, FILE *terminal, uint64_t total_bytes);

/* Counts the last stream as done, and turns to the next. */
void progress_next_stream(Progress *progress, uint64_t bytes, const char *activity);

/* Goes back to the start of the stream, and says why. */
void progress_repeat_stream(Progress *progress, const char *activity);

/* Wipes the line, and shows no more. */
void progress_stop(Progress *progress);

void progress_draw(Progress *progress, uint64_t done_bytes);

/* `done_bytes` counts from the start of the stream. Cheap enough to call for each record. */
static inline void progress_update(Progress *progress, uint64_t done_bytes) {
    if (unlikely(progress->terminal && done_bytes >= progress->due))
        progress_draw(progress, done_bytes);
}
