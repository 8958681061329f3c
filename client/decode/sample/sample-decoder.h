/* Sampled stacks and context switches to flow events. */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

/* Damage in the stream becomes gaps: this fails only without memory or when the sink does. */
int sample_decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);
