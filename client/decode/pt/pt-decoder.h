/*
 * Intel PT packets to flow events. A stream is cut at its PSBs into pieces (pt-piece.h), which a
 * pool of threads decodes: on the fast path if it can, else with libipt, which is the reference.
 * pt-join.h puts the pieces' events back in order, and turns damage into gaps.
 */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType pt_decoder;

TimeQuality pt_time_quality(const Manifest *manifest);

/* False if libipt must decode every piece. */
bool pt_has_fast_path(const Trace *trace);

FlowDecoder pt_decode_thread;

/* The time of the oldest packet that can be decoded. -ENODATA if there is none with a time. */
int pt_first_time(const Trace *trace, const TraceThread *thread, uint64_t *ret_ns);
