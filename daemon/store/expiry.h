/* Removes recordings as they pass max-recording-age. It wakes only when one is due. */
#pragma once

#include "daemon/pool.h"
#include "daemon/store/ledger.h"

typedef struct Expiry {
    Ledger *ledger;
    Pool *pool;
    sd_event_source *timer;
    Job job;
    uint64_t wait_ns;
} Expiry;

int expiry_start(Expiry *expiry, sd_event *event, Pool *pool, Ledger *ledger);

/* Only once the pool is idle. */
void expiry_clear(Expiry *expiry);
