/* Intel PT packets to flow events. */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

TimeQuality pt_time_quality(const Trace *trace);

/* False if libipt must decode every piece. */
bool pt_has_fast_path(const Trace *trace);

/* Damage in the stream becomes gaps: this fails only without memory or when the sink does. */
int pt_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);

/* The time of the oldest packet that can be decoded. -ENODATA if there is none with a time. */
int pt_first_time(const Trace *trace, const TraceThread *thread, uint64_t *ret_ns);
