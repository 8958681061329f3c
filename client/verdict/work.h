/* Where a thread's time on the CPU went, going by its samples. */
#pragma once

#include "client/trace/call-path.h"
#include "common/hash.h"

/* A hash table. */
typedef struct SampleCounts {
    uint64_t stack;
    uint64_t count;
    uint64_t time_ns; /* Of one of them. */
    UT_hash_handle hh;
} SampleCounts;

/* Takes a sample, or a total of samples. */
int sample_counts_add(SampleCounts **counts, const HistoryEntry *entry);

/* The longest path of functions that more than half of the samples lie in. None without samples. */
int work_main_path(Trace *trace, const SampleCounts *counts, CallPath *path);

/* The same for all of a thread's samples outside `except`, which is sorted by start. None if they
 * are too few to tell. */
int work_usual_path(Trace *trace, const TraceThread *thread, const TimeWindows *except,
                    CallPath *path);
