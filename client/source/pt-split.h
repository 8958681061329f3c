/*
 * Deals a PT stream out to the threads that took turns in it. A turn need not begin at a PSB, so it
 * gets a made-up one that restates the time, and its first address is written out in full.
 */
#pragma once

#include "client/trace/trace.h"

typedef struct Excerpt Excerpt;

/* One thread's share of any number of streams. Starts out zeroed. */
typedef ARRAY(Excerpt *) Share;

typedef struct Turn {
    uint64_t earliest_ns; /* When the turn before ended. Tracing can start before `from_ns`. */
    uint64_t from_ns;
    Share *share; /* NULL if nobody wants it. */
} Turn;

/* The turns in one stream, in time order. The first also stands for all time before it. */
typedef struct Schedule {
    ARRAY(Turn) turns;
    size_t reached; /* The turn in which the last part ended. */
    uint64_t reached_ns;
    bool begun;
    bool broke_off; /* The last part ended with tracing on. */
} Schedule;

/* Splits the next part of a stream; whatever lay between two parts is lost. 0 or -ENOMEM. */
int pt_split(const Manifest *manifest, Schedule *schedule, Bytes part);

/* Call after the last part, if any. 0 or -ENOMEM. */
int pt_split_finish(const Schedule *schedule, bool rest_is_lost);

/* Needed if the share came from several streams. */
void share_sort(Share *share);

/*
 * Makes one stream of a share, with an overflow packet for each loss. It lasts as long as the
 * Trace, and is empty if the thread left no packet.
 */
int share_join(const Share *share, Trace *trace, Bytes *ret, uint64_t *ret_start_ns, Error *error);
void share_clear(Share *share);
