/* The pt engine records every branch of each thread into an AUX ring, by Intel Processor Trace. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/pt-pmu.h"

/* The addresses that are traced. None means all. */
typedef struct PtFilter {
    size_t count;
    AddressRange ranges[PT_MAX_FILTERS];
} PtFilter;

int pt_set_filter(const Ring *ring, const PtFilter *filter, Error *error);

/* Tells why a process that ran for `running_ns` left its rings empty. */
int pt_explain_empty_rings(uint64_t running_ns, bool filtered, Strings *notes);
