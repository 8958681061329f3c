/* Turns --filter's ranges, functions and libraries into the addresses that they have now. */
#pragma once

#include "daemon/engine/pt/pmu.h"
#include "daemon/process/visit.h"

typedef struct FilterRange {
    AddressRange addresses;

    /* The first executable mapping that it overlaps, or zeros. */
    AddressRange mapping;
    uint64_t device, inode;
    uint64_t offset; /* Of `addresses.start` in that file. */
} FilterRange;

/* Without ranges, everything is traced. */
typedef struct PtFilter {
    FilterRange ranges[PT_MAX_FILTERS];
    size_t count;
} PtFilter;

/*
 * -ENOENT if a name is not among what the visit found mapped. On any failure, `ret` is empty.
 *
 * Addresses that the user gave stand for the code that was first found there, and follow it when an
 * exec moves it. `first_seen` remembers that code from call to call, and starts as zeros.
 */
int filter_resolve(Visit *visit, PtFilter *first_seen, PtFilter *ret, Error *error);

/* Where the code of `range` is among `mapped`. -ENOENT if it is there no longer. */
int filter_range_follow(const FilterRange *range, const Mappings *mapped, AddressRange *ret);
