/*
 * Removes recordings as they pass max-recording-age, and the binaries of those that have been moved
 * or deleted by hand. It wakes only when one is due, or has gone.
 */
#pragma once

#include "daemon/pool.h"
#include "daemon/store/store.h"

typedef struct Expiry {
    const Store *store;
    Pool *pool;
    sd_event_source *timer;
    sd_event_source *watch;
    Job job;
    uint64_t wait_ns;
} Expiry;

int expiry_start(Expiry *expiry, sd_event *event, Pool *pool, const Store *store);

/* Only once the pool is idle. */
void expiry_clear(Expiry *expiry);
