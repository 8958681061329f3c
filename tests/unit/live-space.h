/* The code of a running process as an AddressSpace, straight from /proc. */
#pragma once

#include "client/trace/trace.h"

/* With one space, and no threads. Lasts to the end of the test. */
Trace *trace_of_process(pid_t pid);

/* The same for a file that is mapped whole at address 0. */
Trace *trace_of_file(const char *path);
