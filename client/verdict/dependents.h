/*
 * A proxy never stalls when the server behind it does: it waits for the answer in its event loop,
 * where it rests. It shows by the wake-ups alone. A dependent is a thread whose rest on a socket or
 * a pipe was ended by a thread of another process, late in a stall of that one. Or it began that
 * stall by waking the thread, which is known to answer it.
 */
#pragma once

#include "client/verdict/findings.h"

/* Appends one for each dependent and stall. */
int dependents_find(ThreadActivity *activity, const Releases *releases, uint64_t least_ns,
                    ExplainedStalls *stalls);
