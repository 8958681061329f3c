/* In format version 1: the sideband's context switches to the intervals that each thread spent off
 * the CPU. */
#pragma once

#include "client/trace/trace.h"

/* Fills in `off_cpu` for all threads, which must have their streams. -EBADMSG on a torn record. */
int off_cpu_read(Trace *trace, Bytes sideband);
