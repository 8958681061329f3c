/*
 * Works out a thread's stack from its flow events, and writes it as slices.
 *
 * Nothing says that a program returns to where it was called from, so the builder goes by where
 * execution lands: in the caller, in some older frame, on another stack, or somewhere new.
 */
#pragma once

#include "client/timeline/landing.h"
#include "client/timeline/stretch.h"

/* More than a stack of 8 MiB can hold. At this depth the builder marks a gap and starts afresh. */
enum { STACK_MAX_FRAMES = 1 << 20 };

typedef struct StackBuilder {
    FlowSink sink; /* Give this to a decoder. */
    StretchWriter *out;
    Stack stack;
    Stack sampled; /* The sample that is coming in. */
    Contexts contexts;
    Branches branches;
    ARRAY(FlowEvent) waiting; /* Events that need more of those after them to be understood. */

    /* The FLOW_LEAVE, FLOW_UNSEEN or FLOW_GAP that lasts until the next event. */
    FlowEvent absence;
    bool absent;
    bool lost; /* There has been a FLOW_UNSEEN since the last FLOW_RESUME. */

    const Track *track;
    size_t next_off_cpu;
    const Symbol *off_cpu_states[OFF_CPU_STATES];
    const Symbol *filtered;
} StackBuilder;

int stack_builder_init(StackBuilder *builder, const Track *track, SymbolPool *symbols,
                       StretchWriter *out, Error *error);
void stack_builder_clear(StackBuilder *builder);
