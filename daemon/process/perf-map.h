/* The file in which a process names its JIT code. To the daemon its bytes are opaque. */
#pragma once

#include "daemon/access/target.h"
#include "daemon/store/draft.h"
#include "daemon/worker/worker.h"

/* The process's /tmp. It is pinned, as a container's mounts come apart when it ends. */
typedef struct PerfMapHome {
    int fd;        /* Or -1, and then */
    int code;      /* why, */
    Error failure; /* in words too. */
} PerfMapHome;

/* Fails only if it costs the worker. */
int perf_map_pin_home(PerfMapHome *home, Worker *worker, Error *error);

/* A map that cannot be had costs only a note, even if it has cost the worker too. */
int perf_map_add_to_draft(const PerfMapHome *home, const Target *target, Worker *worker,
                          Draft *draft, Error *error);
