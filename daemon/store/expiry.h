/* Removes recordings as they pass max-recording-age. It wakes only when one is due. */
#pragma once

#include "daemon/job/job.h"
#include "daemon/store/ledger.h"

typedef struct Expiry {
    Ledger *ledger;
    Jobs *jobs;
    sd_event_source *timer;
    uint64_t wait_ns;
} Expiry;

int expiry_start(Expiry *expiry, sd_event *event, Jobs *jobs, Ledger *ledger);

/* Only once its job is done. */
void expiry_clear(Expiry *expiry);
