/* Reads the directory that magic-trace's direct backend leaves: one thread's PT, and no binaries.
 */
#pragma once

#include "client/trace/trace.h"

bool magic_trace_recognize(int fd);

/* Only the lack of any PT is an error. Other damage is among the trace's warnings. */
int magic_trace_read(Trace *trace, int dir_fd, Error *error);
