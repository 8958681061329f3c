/*
 * A worker that has become a switcher (proto/switchboard.h). It sleeps until the program rings.
 * modules.c then reads the sites of what has been loaded and switches them on, and budget.c picks
 * the functions to switch off. The process's memory and its trail area can hold anything.
 */
#pragma once

#include "proto/patch-sites.h"
#include "proto/switchboard.h"
#include "proto/worker.h"

typedef struct PatchedFunction {
    uint64_t address;
    uint32_t first_site, site_count; /* Among its module's. Its entry comes last. */
    bool on;

    /* Of the calls that budget.c has seen whole. */
    uint64_t calls, ticks;
    uint32_t recent_calls;
    bool has_recorded_caller;
} PatchedFunction;

typedef struct Module {
    uint32_t serial; /* 0 if there is none in this place. */
    ModuleSites listing;
    ARRAY(PatchSite) sites;           /* By function. */
    ARRAY(PatchedFunction) functions; /* By address. */
} Module;

typedef struct SiteSwitcher {
    TrailArea area;
    int area_fd, memory_fd;
    TrailControl *control;
    Switchboard *board;
    SwitchLog *log;
    uint32_t tid;

    ARRAY(Module) modules; /* In the switchboard's places. */
    size_t site_count;

    double event_ns; /* What recording one event costs. */
    double ticks_per_ns;
    uint32_t overhead;
    uint32_t event_cpu_ns, event_wall_ns; /* As in the switchboard. */

    pthread_t thread;
    bool has_thread;
    atomic_bool ending;
} SiteSwitcher;

/* False once the process has exec'ed, or another switcher has taken over. */
static inline bool switcher_is_in_charge(const SiteSwitcher *switcher) {
    return switcher->board->switcher == switcher->tid;
}

/* modules.c. Each fails with -ESRCH once the process's image is gone. */

/* Catches up with what is loaded. -EPERM if the kernel lets nobody change the code. */
int modules_serve(SiteSwitcher *switcher);
int modules_switch_off(SiteSwitcher *switcher, Module *module, PatchedFunction *function);
void modules_switch_all_off(SiteSwitcher *switcher);

/* The function that has its entry's site at this address, or NULL. */
PatchedFunction *modules_find(const SiteSwitcher *switcher, uint64_t address, Module **ret_module);

/* budget.c */

void budget_begin(SiteSwitcher *switcher);

/* Sees to the threads that have been too fast. Returns how many functions it has switched off. */
int budget_review(SiteSwitcher *switcher);
