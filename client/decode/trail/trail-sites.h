/* What a trail event's addresses stand for, looked up once for each place that reports one. */
#pragma once

#include "client/trace/trace.h"
#include "proto/trail.h"

typedef struct TrailSite {
    const Symbol *symbol; /* The event's subject. */
    bool own_code;        /* It is reported by that function itself, and not by a copy inlined. */
    bool has_rule;        /* The unwind tables give its frame's address, */
    bool from_bp;         /* as this register or else sp, */
    uint64_t offset;      /* plus this. */
    uint32_t inlined;     /* For a catch: how many inlined calls it lies in, by the DWARF. */
} TrailSite;

/* Start with the first three members. */
typedef struct TrailSites {
    Trace *trace;
    AddressSpace *space;
    Bytes names;
    uint64_t valid_until_ns;
    struct TrailSiteEntry *entries;
} TrailSites;

void trail_sites_clear(TrailSites *sites);

/* Times must not go back. NULL without memory. */
const TrailSite *trail_sites_get(TrailSites *sites, const TrailEvent *event, uint64_t time_ns);

/*
 * The address of the frame that the event happens in: the stack pointer before its call. Unlike
 * the event's own, that is the same for all that one function calls, however large their frames.
 */
static inline uint64_t trail_frame_address(const TrailSite *site, const TrailEvent *event) {
    uint64_t sp = trail_address(event->stack), words = event->stack >> TRAIL_ADDRESS_BITS;

    if (!site->has_rule)
        return sp;
    return sp + site->offset + (site->from_bp ? words * sizeof(uint64_t) : 0);
}

/* 1 if calls of the function around `address` leave events, else 0, or -ENOMEM. */
int trail_sites_is_recorded(TrailSites *sites, uint64_t address, uint64_t time_ns);
