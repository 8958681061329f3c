/* libpttrail's events to flow events, for a Nesting. */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

uint64_t trail_stream_bytes(const TraceThread *thread);

int trail_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);
