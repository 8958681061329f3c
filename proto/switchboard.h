/*
 * The part of the trail area through which libpttrail and a switcher work together. A switcher is
 * the worker that turns one process's patch sites on and off (patch-sites.h).
 *
 * Loading   A module's first constructor lists it here. While a daemon records, it then waits until
 *           the switcher has served it, so that none of its calls is missed.
 * Unloading Its last destructor unlists it, and waits while `writing` is set. The switcher sets
 *           that before it looks whether a module is listed, so it never writes where one has been.
 * Budget    A thread that makes events faster than they are allowed says so in its TrailSlot, and
 *           rings the doorbell.
 *
 * A program that finds no switcher, or one that is stuck, wakes the daemon, which starts another.
 */
#pragma once

#include <linux/futex.h>

#include "proto/trail.h"

enum { SWITCHBOARD_OFFSET = 160 << 10, SWITCHBOARD_MODULES = 4096 };

/* Why the doorbell rings, as a futex's bitset. */
enum { DOORBELL_MODULES = 1 << 0, DOORBELL_BUDGET = 1 << 1 };

typedef struct ListedModule {
    _Atomic uint32_t serial; /* New at each loading, and 0 while the place is free. */
    _Atomic uint32_t served; /* A futex: the serial, once the switcher has done what it can. */
    uint64_t sites;          /* The address of its ModuleSites. */
} ListedModule;

typedef struct Switchboard {
    /* The daemon's to write. */
    _Atomic uint32_t serving;  /* The session for which it will switch sites on, or 0. */
    _Atomic uint32_t switcher; /* A robust futex: the kernel clears the tid if the worker dies. */
    _Atomic uint32_t writing;
    _Atomic uint32_t event_cpu_ns;  /* The least time for each of a thread's events, on average. */
    _Atomic uint32_t event_wall_ns; /* Both are 0 without a budget. */
    uint8_t rest_of_cache_line[44];

    /* The program's. */
    _Atomic uint32_t doorbell; /* A futex, which counts up. */
    _Atomic uint32_t modules_used;
    _Atomic uint32_t modules_missed; /* In this session: they ran before they were served. */
    _Atomic uint32_t impatient;      /* A module has waited too long to be unloaded. */
    ListedModule modules[SWITCHBOARD_MODULES];
} Switchboard;

_Static_assert(sizeof(TrailControl) <= SWITCHBOARD_OFFSET &&
                   SWITCHBOARD_OFFSET + sizeof(Switchboard) <= TRAIL_NAMES_OFFSET,
               "the switchboard lies between the slots and the names");

static inline Switchboard *switchboard_of(void *area) {
    return (Switchboard *)((char *)area + SWITCHBOARD_OFFSET);
}

static inline bool switchboard_has_switcher(const Switchboard *board) {
    return (board->switcher & FUTEX_TID_MASK) != 0;
}

/* How many events a thread makes between two looks at its pace. */
static inline uint32_t pace_stride(uint64_t ring_events) {
    return ring_events >= 16 * 8192 ? 8192 : ring_events >= 16 * 512 ? ring_events / 16 : 512;
}
