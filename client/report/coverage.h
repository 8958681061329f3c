/* How much time a history covers, in what detail, and what it lacks. --from and --to limit it. */
#pragma once

#include "client/trace/history.h"

typedef struct GapTotals {
    const char *cause;
    uint64_t count;
    uint64_t total_ns;
} GapTotals;

typedef ARRAY(GapTotals) GapCauses;

typedef struct Coverage {
    uint64_t from_ns; /* Both are 0 if no thread has a history. */
    uint64_t to_ns;
    uint64_t detail_from_ns; /* Nothing later is folded. Not before `from_ns`, once finished. */
    uint64_t counted_waits;  /* Short ones that the kernel only counted, and that are not folded. */

    /* Added up over the threads. */
    uint64_t lost_ns;
    uint64_t hidden_ns;
    GapCauses gaps;
} Coverage;

static inline void coverage_clear(Coverage *coverage) {
    array_clear(&coverage->gaps);
}

void coverage_add_thread(Coverage *coverage, const Trace *trace, const TraceThread *thread);

/* Takes the reader's entry. 0 or -ENOMEM. */
int coverage_add(Coverage *coverage, const Trace *trace, const HistoryReader *reader);

void coverage_finish(Coverage *coverage, const Trace *trace);
