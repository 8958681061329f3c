/*
 * A function trigger puts an int3 in place of an instruction. PT sees the thread trap there, and
 * the kernel then emulates the instruction or has it run in a page that no recording holds. The
 * decoders are shown the int3, and a filter puts back what the instruction would have shown.
 */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

/* Adds the probes to mappings that are oldest first, and keeps that order. */
int pt_probes_patch(const ManifestProbes *probes, Regions *mappings);

typedef struct ProbeFilter {
    FlowSink sink; /* Give this to the decoder. */
    AddressSpace *space;
    const Symbol *state;
    const Region *probe; /* The one that the thread has trapped at, if any. */
    FlowWriter out;
} ProbeFilter;

int probe_filter_init(ProbeFilter *filter, Trace *trace, const TraceThread *thread, FlowSink *next,
                      Error *error);
