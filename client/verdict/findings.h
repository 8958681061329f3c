/* Stalls that overlap and share a cause are one finding. */
#pragma once

#include "client/verdict/causes.h"

typedef struct ExplainedStall {
    const ManifestThread *thread;
    TimeWindow window;
    uint64_t usual_ns; /* 0 if that is not known. */
    bool is_unfinished;
    Chain chain;
    const TraceProcess *process;
    bool is_dependent; /* See dependents.h. */
} ExplainedStall;

typedef ARRAY(ExplainedStall) ExplainedStalls;

typedef struct Finding {
    ARRAY(const ExplainedStall *) stalls; /* In the order in which they were given. */
    const ExplainedStall *example;        /* The one that shows the cause best. */
    size_t thread_count;                  /* Without dependents, unless there are only those. */
} Finding;

typedef ARRAY(Finding) Findings;

static inline uint64_t stall_length_ns(const ExplainedStall *stall) {
    return stall->window.to_ns - stall->window.from_ns;
}

static inline const char *stall_title(const ExplainedStall *stall) {
    return stall->chain.causes.count > 0 ? stall->chain.causes.items[0].title : NULL;
}

/* The findings point into `stalls`, and are in the order of their first ones. */
int findings_group(const Trace *trace, const ExplainedStalls *stalls, Findings *findings);
void findings_clear(Findings *findings);
