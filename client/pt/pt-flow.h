/*
 * Turns what a PT decoder finds into flow events: names the addresses, keeps time from going back,
 * leaves out jumps within a function, and marks the pauses of which no packet tells. It knows
 * nothing of libipt, so that any decoder can feed it.
 */
#pragma once

#include "client/pt/pt-code.h"
#include "client/timeline/flow.h"
#include "client/trace/trace.h"

typedef enum Absence { ABSENCE_SYSCALL, ABSENCE_INTERRUPT, ABSENCE_FILTERED, N_ABSENCES } Absence;

typedef struct PtFlow {
    Trace *trace;
    const TraceThread *thread;
    bool timed;
    uint64_t now_ns;
    SymbolSpan function; /* where the last branch landed */

    bool away; /* between a leave and a resume */
    uint64_t left_ns;
    uint64_t comeback;
    size_t next_gap; /* The thread's gaps before this one are in the past. */

    const Symbol *absences[N_ABSENCES];
    CodeView code;
    FlowWriter writer; /* Its result holds any failure of the functions below. */
} PtFlow;

/* Free it with free(). `start_ns` is the time until the first timestamp, if `timed`. */
int pt_flow_new(Trace *trace, const TraceThread *thread, bool timed, uint64_t start_ns,
                FlowSink *sink, PtFlow **ret, Error *error);

/* Takes a time as the packets give it. */
void pt_flow_set_tsc(PtFlow *flow, uint64_t tsc);

/* `site` is the address of the branch instruction. */
void pt_flow_call(PtFlow *flow, uint64_t site, uint64_t target);
void pt_flow_return(PtFlow *flow, uint64_t site, uint64_t target);
void pt_flow_jump(PtFlow *flow, uint64_t site, uint64_t target);

/* `comeback` is where the thread should resume, or 0 if that is not known. */
void pt_flow_leave(PtFlow *flow, Absence absence, uint64_t comeback);
void pt_flow_resume(PtFlow *flow, uint64_t address);

/* The cause is copied. `address` is where the decoder stood, or 0. */
void pt_flow_gap(PtFlow *flow, uint64_t address, const char *format, ...) _printf_(3, 4);

/* Ends the stream. Yields the first failure, if there was any. */
int pt_flow_end(PtFlow *flow);
