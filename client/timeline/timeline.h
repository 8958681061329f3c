/* Runs streams through their decoders and the stack builder, into an exporter or a report. */
#pragma once

#include "client/timeline/slice.h"

/* Every stream of every thread, and then the sink's finish(). */
int timeline_write(Trace *trace, SliceSink *sink, Error *error);

/* One of those tracks once more, whole, and then the sink's finish(). */
int timeline_write_again(Trace *trace, const Track *track, SliceSink *sink, Error *error);

/* Must give the same events each time that it is called. */
typedef int FlowDecoder(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);

/* One stream. No more than `hold_limit` slices are in memory at once. */
int timeline_write_track(Trace *trace, const Track *track, FlowDecoder *decode, size_t hold_limit,
                         SliceSink *sink, Error *error);
