/*
 * A timeline is each thread's calls as nested slices. It is never held whole: a track at a time,
 * the decoder's flow events (flow.h) pass through the stack builder, or through a Nesting if they
 * come with stack pointers, and leave as slices (slice.h). The user's filters (selection.h) come
 * next, and then a SliceSink, which is a report or an exporter. No file here names a decoder; they
 * come with the Trace.
 */
#pragma once

#include "client/timeline/slice.h"

typedef ARRAY(Track) Tracks;

/* Appends those of the chosen engines, in the order in which sinks expect them. */
int timeline_list_tracks(const Trace *trace, Tracks *tracks);

uint64_t tracks_bytes(const Tracks *tracks);

/* Every track of every thread, and then the sink's finish(). */
int timeline_write(Trace *trace, SliceSink *sink, Error *error);

/* One of those tracks once more, whole, and then the sink's finish(). */
int timeline_write_again(Trace *trace, const Track *track, SliceSink *sink, Error *error);

/* One track. No more than `hold_limit` slices are in memory at once. */
int timeline_write_track(Trace *trace, const Track *track, size_t hold_limit, SliceSink *sink,
                         Error *error);
