/*
 * Nearly every trace soon enters the C library, and all else must wait while its symbols and lines
 * are read from a distribution's compressed debug file. This starts on them early, in a thread.
 */
#pragma once

#include <pthread.h>

#include "client/trace/trace.h"

typedef struct WarmUp {
    AddressSpace *space; /* NULL if there is no thread. */
    uint64_t address;
    pthread_t thread;
} WarmUp;

/* Does nothing if it cannot help. `warm_up` starts out zeroed, and must not move afterwards. */
void warm_up_start(WarmUp *warm_up, const Trace *trace);

/* Before the trace is freed. */
void warm_up_finish(WarmUp *warm_up);
