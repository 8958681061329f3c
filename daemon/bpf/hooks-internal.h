/* For hooks.c and newcomers.c, which keep the maps, and hook-links.c, which loads the programs. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/bpf/history.skel.h"
#include "daemon/bpf/hooks.h"

/* One of the arrays that the daemon maps. */
typedef struct SharedArray {
    void *items;
    size_t bytes;
    bool *taken;
    uint32_t next; /* Places are reused as late as possible, as a hook may still be reading. */
} SharedArray;

struct Hooks {
    Limit threads;
    uint32_t places; /* In each SharedArray. */
    atomic_uint last_session;

    pthread_mutex_t lock; /* Over the rest. */
    struct history_bpf *bpf;
    Error refusal; /* Why they can never be had, or empty. */
    SharedArray processes, domains;
    size_t domain_count;
    ARRAY(uid_t) owners;     /* Owner 1 comes first. */
    ARRAY(uint32_t) periods; /* Of each session that takes samples. */
    ARRAY(int) timers;       /* A perf event on each CPU. */
};

int hooks_load(Hooks *hooks, Error *error);
void hooks_unload(Hooks *hooks);

int hooks_attach(Hooks *hooks, Error *error);
void hooks_detach(Hooks *hooks);

/* Starts, stops or retunes the timers to suit `periods`. */
int hooks_set_timers(Hooks *hooks, Error *error);

/* hooks.c, with the lock held */

/* Fills a place in `processes` from `model`, and has the timers suit it. */
int hooks_place_process(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error);
int hooks_take_place(const Hooks *hooks, SharedArray *array, uint32_t *ret, Error *error);
int hooks_add_period(Hooks *hooks, const HookProcess *process, Error *error);

static inline uint32_t hooks_slot_of(const Hooks *hooks, const HookProcess *process) {
    return (uint32_t)(process - (const HookProcess *)hooks->processes.items);
}

/* newcomers.c, likewise. Takes it off its owner's count. */
void hooks_uncount_newcomer(const Hooks *hooks, HookProcess *newcomer);
