/* Context switches to the intervals that each thread spent off the CPU. */
#pragma once

#include "client/trace/trace.h"

/* The time from which a thread's `off_cpu` is complete. */
static inline uint64_t off_cpu_known_from(const TraceThread *thread) {
    return MAX(thread->info->start_ns, thread->info->switches_from_ns);
}

/* Fills in `off_cpu` for all threads, which must have their streams. -EBADMSG on a torn record. */
int off_cpu_read(Trace *trace, Bytes sideband);
