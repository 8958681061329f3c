/* A session's --filter as the process's code comes and goes, and what the kernel has taken of it.
 */
#pragma once

#include <pthread.h>

#include "daemon/engine/engine.h"
#include "daemon/engine/pt/kernel-filter.h"

typedef struct LiveFilter {
    bool absolute_works;

    /* These belong to the lane of jobs that inspects the code. */
    PtFilter first_seen;
    PtFilter resolved;

    pthread_mutex_t lock; /* For the rest: one lane finds the filter, and another applies it. */
    KernelFilter wanted;
    bool is_new;         /* No thread has it yet. */
    uint64_t checked_ns; /* When it was last checked against the process's code. */
    Error trouble;       /* Why it is empty or a thread lacks it, if either is so. */
    bool refused;        /* By the kernel, for some thread. */
    AddressRange applied[PT_MAX_FILTERS];
    size_t applied_count;
    uint64_t applied_ns; /* When running threads were last given another, or 0. */
} LiveFilter;

#define LIVE_FILTER_NONE ((LiveFilter){.lock = PTHREAD_MUTEX_INITIALIZER})

int live_filter_start(LiveFilter *filter, const EngineSetup *setup, bool absolute_works,
                      Error *error);
void live_filter_clear(LiveFilter *filter);

/* Whether the threads need live_filter_apply() again. */
bool live_filter_update(LiveFilter *filter, Visit *visit);

/* If the kernel refuses, the thread is traced whole. */
int live_filter_apply(LiveFilter *filter, const Ring *ring, Error *error);

/* Gives the manifest the ranges that every thread has, and notes for whatever else was traced. */
int live_filter_describe(LiveFilter *filter, const Capture *capture, Manifest *manifest);
