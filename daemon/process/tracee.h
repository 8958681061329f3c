/*
 * This folder is what the daemon knows of a traced process, whatever the engines. A Tracee is the
 * part that never changes. Code is what the process has had mapped. A Visit is one job's look at
 * the process through a worker, which begins by checking that the owner may still see it.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/access/target.h"
#include "daemon/base/log.h"
#include "daemon/worker/worker.h"
#include "proto/control.h"

typedef struct Engine Engine;
typedef ARRAY(Engine *) Engines;
typedef struct History History;

/* Fixed once attached, so any thread may read it. */
typedef struct Tracee {
    AttachRequest request; /* With the name filled in. */
    Target target;
    uint64_t process_start; /* As target_start_time() has it. */
    char *unit;             /* NULL if the process is in none. */
    char *cgroup;           /* As of the attach. NULL if it is not known. */
    Credentials owner;
    Employer employer;
    LogSubject subject;
    ClockReading started;
    Engines engines;
    History *history;
    bool has_thread_rings; /* Each thread needs perf events, for an engine or for the history. */
    uint64_t sideband_bytes;

    /* The one exception: set once the owner has lost the right. Nothing is released after that. */
    atomic_bool revoked;
} Tracee;
