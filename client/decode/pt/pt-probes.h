/*
 * A function trigger puts an int3 in place of an instruction. PT sees the thread trap there, and
 * the kernel then emulates the instruction or has it run in a page that no recording holds. The
 * decoders are shown the int3, and a filter puts back what the instruction would have shown.
 *
 * An int3 is a software interrupt: a FUP with its own address, and a TIP.PGD. An interrupt that
 * comes just before it looks the same, but the thread then resumes at the int3.
 */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

/* Adds the probes to mappings that are oldest first, and keeps that order. */
int pt_probes_patch(const ManifestProbes *probes, Regions *mappings);

typedef struct ProbeFilter {
    FlowSink sink; /* Give this to the decoder. */
    AddressSpace *space;
    bool has_ranges; /* Of an address filter. */
    const Symbol *state;
    const Symbol *filtered;
    const Symbol *unknown_caller;

    const Region *probe; /* The one that the thread has stopped at, if any... */
    FlowEvent stop;      /* ...and that FLOW_LEAVE, held back until its cause shows. */
    bool out_of_line;    /* The instruction is running in the kernel's page for that. */
    uint64_t step_end;   /* Where the trap after such a branch is due as the next event, or 0. */
    FlowWriter out;
} ProbeFilter;

int probe_filter_init(ProbeFilter *filter, Trace *trace, const TraceThread *thread, FlowSink *next,
                      Error *error);
