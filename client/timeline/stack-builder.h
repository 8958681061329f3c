/*
 * Works out a thread's stack from its flow events, and writes it as slices.
 *
 * Nothing says that a program returns to where it was called from, so the builder goes by where
 * execution lands: in the caller, in some older frame, or somewhere new.
 */
#pragma once

#include "client/timeline/stretch.h"

/* More than a stack of 8 MiB can hold. At this depth the builder marks a gap and starts afresh. */
enum { STACK_MAX_FRAMES = 1 << 20 };

typedef struct Frame {
    const Symbol *symbol;
    uint64_t address; /* Where the code outside it goes on when it is over; 0 if unknown. */
} Frame;

typedef ARRAY(Frame) Stack; /* Outermost first. */

typedef struct StackBuilder {
    FlowSink sink; /* Give this to a decoder. */
    StretchWriter *out;
    Stack stack;
    Stack sampled; /* The sample that is coming in. */

    /* The FLOW_LEAVE or FLOW_GAP that lasts until the next event. */
    FlowEvent absence;
    bool absent;

    const Track *track;
    size_t next_off_cpu;
    const Symbol *blocked;
    const Symbol *preempted;
} StackBuilder;

int stack_builder_init(StackBuilder *builder, const Track *track, SymbolPool *symbols,
                       StretchWriter *out, Error *error);
void stack_builder_clear(StackBuilder *builder);
