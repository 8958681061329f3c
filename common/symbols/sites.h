/* All that unwinding needs to know about an address, looked up once. For use by one thread. */
#pragma once

#include "common/symbols/address-space.h"

typedef struct Site {
    const Region *region; /* NULL if no code was ever mapped there. */
    SymbolSpan function;
    const InlinedCall *inlined; /* The innermost, or NULL. */
    FrameRule *rule;            /* NULL without CFI. */
    GoFrame go;                 /* What stands in for that in Go. */
} Site;

/* Whoever keeps only addresses can spare the memory of names. */
typedef enum Naming {
    NAMING_ALL,
    NAMING_FUNCTIONS, /* No inlined calls, and one symbol for all code without an image. */
    NAMING_ON_DEMAND, /* That symbol for code with CFI too, until sites_get_named(). */
} Naming;

typedef struct Sites {
    AddressSpace *space;
    Naming naming;
    uint64_t time_ns; /* Lookups go by the mappings of this time. */
    struct SiteEntry *entries;
} Sites;

void sites_clear(Sites *sites);

/* Valid until `time_ns` changes. NULL without memory. */
const Site *sites_get(Sites *sites, uint64_t address);
const Site *sites_get_named(Sites *sites, uint64_t address);

size_t sites_count(const Sites *sites);

/* Whether a word that may be anything points into code. Caches nothing. */
bool sites_is_code(const Sites *sites, uint64_t address);

/* The code from `address` on, as far as the recording has it. */
Bytes sites_code_at(const Sites *sites, uint64_t address);

/* 1 if the function at `address` has CFI without an epilogue, 0 if not, or -ENOMEM. */
int sites_never_returns(Sites *sites, uint64_t address);
