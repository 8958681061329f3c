/* Gathers the flow events of one piece, from either decoder: names addresses and stamps times. */
#pragma once

#include "client/decode/pt/pt-clock.h"
#include "client/decode/pt/pt-code.h"
#include "client/decode/pt/pt-mismatches.h"
#include "client/decode/pt/pt-piece.h"
#include "client/timeline/flow.h"
#include "client/trace/trace.h"

enum {
    PIECE_MAX_EVENTS = 1 << 18,
    PIECE_SUSPECT_EVENTS = 256, /* So many of the newest may still be taken back. */
};

typedef enum Absence { ABSENCE_SYSCALL, ABSENCE_INTERRUPT, ABSENCE_FILTERED, N_ABSENCES } Absence;

/* For a FUP and a TIP.PGD. In the kernel they mean that it has stopped tracing, as for a switch. */
static inline Absence absence_at(uint64_t address) {
    return address_is_kernel(address) ? ABSENCE_FILTERED : ABSENCE_INTERRUPT;
}

typedef struct PieceEvents {
    FlowEvent *items; /* Room for PIECE_MAX_EVENTS. */
    size_t count;
    uint64_t gap_end_ns; /* If it ends in a gap with tracing on, the time of its last packet. */
} PieceEvents;

typedef struct PieceSpill PieceSpill;

/* Takes the first events of a piece that has too many. It may change them. */
struct PieceSpill {
    int (*write)(PieceSpill *spill, FlowEvent *events, size_t count);
};

typedef struct PtFlow {
    Trace *trace;
    const Manifest *manifest;
    bool timed; /* If not, all times are 0. */
    PtTimescale scale;
    const Symbol *absences[N_ABSENCES];
    bool hides_filter_exits; /* There is a filter, and the CPU has erratum SKL014. */
    Mismatches *mismatches;
    CodeView code;

    const Piece *piece;
    uint64_t now_ns;
    PieceEvents *events;
    PieceSpill *spill;
    int result; /* The first failure of the functions below: -E2BIG if they could not spill. */
} PtFlow;

/* `flow` must be zeroed. */
int pt_flow_init(PtFlow *flow, Trace *trace, const Manifest *manifest, bool timed,
                 Mismatches *mismatches);

/* Empties `events`. `spill` may be NULL. */
void pt_flow_begin(PtFlow *flow, AddressSpace *space, const Piece *piece, PieceEvents *events,
                   PieceSpill *spill);

/* Does nothing if it is later than that already. */
void pt_flow_advance(PtFlow *flow, uint64_t time_ns);

/* `site` is the address of the branch instruction. */
void pt_flow_call(PtFlow *flow, uint64_t site, uint64_t target);
void pt_flow_return(PtFlow *flow, uint64_t site, uint64_t target);
void pt_flow_jump(PtFlow *flow, uint64_t site, uint64_t target);
void pt_flow_conditional(PtFlow *flow, uint64_t site, uint64_t target);

/* Into kernel code that is traced too. `comeback` is as for pt_flow_leave(). */
void pt_flow_interrupt(PtFlow *flow, uint64_t comeback, uint64_t handler);

void pt_flow_run(PtFlow *flow, uint64_t first, uint64_t last);

/* `comeback` is where the thread should resume, or 0 if that is not known. */
void pt_flow_leave(PtFlow *flow, Absence absence, uint64_t comeback);
void pt_flow_resume(PtFlow *flow, uint64_t address);

/* `kind` is FLOW_GAP or FLOW_UNSEEN. `address` is where the decoder stood, or 0. */
void pt_flow_gap(PtFlow *flow, FlowKind kind, uint64_t address, const char *format, ...)
    _printf_(4, 5);

/* Takes back the branches since the packets last gave an address, which was at `tsc`. */
void pt_flow_retract(PtFlow *flow, uint64_t address, uint64_t tsc);
