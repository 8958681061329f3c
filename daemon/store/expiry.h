/*
 * Removes recordings as they pass max-recording-age, and the binaries of those that have been moved
 * or deleted by hand. It scans only when one is due, has gone, or has been brought in.
 */
#pragma once

#include "daemon/job/job.h"
#include "daemon/store/store.h"

typedef struct Expiry {
    const Store *store;
    Jobs *jobs;
    sd_event_source *timer;
    sd_event_source *watch;
    uint64_t wait_ns;
} Expiry;

int expiry_start(Expiry *expiry, sd_event *event, Jobs *jobs, const Store *store);

/* Only once its job is done. */
void expiry_clear(Expiry *expiry);
