/*
 * Joins the events of a thread's pieces, in order, into one flow: hides the seams, keeps time from
 * going back, and marks the pauses of which no packet tells.
 */
#pragma once

#include "client/decode/pt/pt-flow.h"

typedef struct Join {
    PieceSpill spill;
    const TraceThread *thread;
    const PtFlow *flow; /* For its time scale. */
    FlowSink *sink;
    Error *error;
    int result;

    uint64_t now_ns;
    uint64_t limit_ns; /* Nothing in this piece can be later than the next one's header. */
    bool running;      /* After the last event, the thread was in traced code... */
    bool away;         /* ...or outside it, or in a gap. */
    enum { SEAM_NONE, SEAM_SMOOTH, SEAM_BROKEN } seam; /* Before the next event. */

    uint64_t gap_end_ns; /* The last piece's. */

    FlowEvent leave; /* The last event, if it was a FLOW_LEAVE. */
    size_t next_gap; /* The thread's gaps before this one are in the past. */
} Join;

void join_init(Join *join, const TraceThread *thread, const PtFlow *flow, uint64_t start_ns,
               FlowSink *sink, Error *error);

/* Before any of the piece's events go to `spill`. */
void join_begin_piece(Join *join, const Piece *piece);

/* With the rest of them, which it may change. */
int join_end_piece(Join *join, const Piece *piece, PieceEvents *events);

/* `cause` must outlive the trace. */
void join_add_gap(Join *join, const char *cause);

/* Before the first piece: the stream begins with the thread in this state. */
void join_begin_away(Join *join, const Symbol *state);

int join_finish(Join *join);
