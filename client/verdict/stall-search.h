/*
 * Finds the stalls and rests of all of a trace's threads. Each process is judged by its own
 * history, just as when it is read alone. Threads that are too new for that are judged once more,
 * beside their family: the processes with the same name and parent.
 */
#pragma once

#include "client/trace/trace.h"
#include "proto/stalls.h"

/* `stalls` starts out zeroed, and is to be cleared even after a failure. It goes by the trace's
 * threads. */
int stall_search(const Trace *trace, uint64_t least_ns, Stalls *stalls);
