/* The moments at which one recorded thread woke another, of any process, for an exporter to draw as
 * arrows. */
#pragma once

#include "client/trace/trace.h"

typedef struct WakeUp {
    uint64_t woken_ns;
    uint64_t running_ns; /* When the woken thread had a CPU again. */
    size_t waker, woken; /* Indexes of the trace's threads. */
} WakeUp;

typedef ARRAY(WakeUp) WakeUps;

/* Those within the trace's window that ended a wait of 1 ms or more. Fails only without memory. */
int wake_ups_list(Trace *trace, WakeUps *wake_ups);
