/* Turns --filter's ranges, functions and libraries into the addresses that they have now. */
#pragma once

#include "daemon/engine/pt/pmu.h"
#include "daemon/engine/ring.h"
#include "daemon/process/visit.h"

/* Without ranges, everything is traced. */
typedef struct PtFilter {
    AddressRange ranges[PT_MAX_FILTERS];
    size_t count;
} PtFilter;

/* -ENOENT if a name is not among what the visit found mapped. On any failure, `ret` is empty. */
int filter_resolve(Visit *visit, PtFilter *ret, Error *error);

int filter_apply(const PtFilter *filter, const Ring *ring, Error *error);
