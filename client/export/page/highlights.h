/* What the page points out on its timeline: a crash, a trigger's hit, and stalls with their causes.
 */
#pragma once

#include "client/verdict/verdict.h"

typedef enum HighlightKind {
    HIGHLIGHT_CRASH,
    HIGHLIGHT_TRIGGER,
    HIGHLIGHT_SLOW_CALL,
    HIGHLIGHT_STALL,
} HighlightKind;

typedef enum PinRole {
    PIN_SUBJECT, /* What stalled, crashed or fired. */
    PIN_LINK,    /* A thread that it waited for, and that waited in turn. */
    PIN_CAUSE,   /* The end of the chain. */
} PinRole;

/* A stretch of one thread's time that belongs to a highlight. It may be a single moment. */
typedef struct Pin {
    pid_t tid;
    TimeWindow window;
    PinRole role;
    const Share *share; /* What a link or a cause was doing. */
} Pin;

typedef struct Highlight {
    HighlightKind kind;
    TimeWindow window;
    const Chain *chain; /* Or NULL. */
    size_t thread_count;
    ARRAY(Pin) pins; /* The first is a subject. */
} Highlight;

typedef ARRAY(Highlight) Highlights;

/* The one that the verdict leads with comes first. They point into `verdict`. 0 or -ENOMEM. */
int highlights_list(const Trace *trace, const Verdict *verdict, Highlights *highlights);
void highlights_clear(Highlights *highlights);
