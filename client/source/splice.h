/* Joins bytes into one range without holding them in memory: in an unlinked file, if need be. */
#pragma once

#include "client/trace/trace.h"

/* Starts out zeroed. A failure is remembered, and splice_finish() reports it. */
typedef struct Splice {
    Bytes only; /* While one range is all there is, nothing is copied. */
    FILE *file;
    int result;
} Splice;

void splice_clear(Splice *splice);

/* Appends bytes that last as long as the Trace. */
void splice_refer(Splice *splice, Bytes bytes);

/* Appends any others. */
void splice_copy(Splice *splice, Bytes bytes);

/* The result lasts as long as the Trace. */
int splice_finish(Splice *splice, Trace *trace, Bytes *ret, Error *error);

/* Maps a regular file for as long as the Trace lasts. */
int map_for_trace(Trace *trace, int fd, Bytes *ret);
