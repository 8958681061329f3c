/* The kernel's code and names, which `perf record --kcore` saves beside the records. */
#pragma once

#include "client/trace/trace.h"

/*
 * Adds a region for the kernel's half of memory, and then those that have code. `dir_fd` is the
 * directory that perf wrote, or negative. Without usable files there, it warns and sets the trace's
 * `kernel_lacks_code`. 0 or -ENOMEM.
 */
int perf_kcore_read(Trace *trace, int dir_fd, Regions *regions);
