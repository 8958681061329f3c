/* camtrail's records to flow events. It notes each function's entry, and nothing else. */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

/* The file has no header, so this goes by whether most of it makes sense as records. */
bool camtrail_is_plausible(Bytes file);

/* The events are for a Nesting. Damage becomes a gap, and one of the trace's warnings. */
int camtrail_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);
