/*
 * What a triggered recording is about: the offending call beside a typical one, or else where the
 * process was last. The first pass over the trace finds them, and a second looks at just those.
 */
#pragma once

#include "client/report/call-tree.h"

/* A stretch of one stream. */
typedef struct Span {
    Track track;
    uint64_t from_ns;
    uint64_t to_ns;
} Span;

typedef ARRAY(Span) Spans;

typedef struct CloseUp {
    Span span;
    CallTree tree;
    const TreeNode
        *node; /* The call's; a root or a caller if its own frame does not hold it all. */
} CloseUp;

typedef struct Focus {
    SliceSink sink; /* For the first pass. */
    Trace *trace;
    Spans tracks; /* What each track of the hit's thread covers. */
    Spans calls;  /* Whole calls of the function; the latest, if there are very many. */
    size_t calls_seen;
    Span last; /* The last moment before the hit at which a function began. */
    Track track;
    const Symbol *function;
    ARRAY(SliceEvent) open;

    /* The results. Each has no node if the recording does not show it. */
    CloseUp offender;
    CloseUp typical;
    size_t other_calls; /* `typical` is their median. */
    CloseUp last_place;
} Focus;

void focus_init(Focus *focus, Trace *trace);
void focus_clear(Focus *focus);

/* The second pass. */
int focus_look(Focus *focus, Error *error);
