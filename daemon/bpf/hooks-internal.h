/* For hooks.c, which keeps the maps, and hook-links.c, which loads and attaches the programs. */
#pragma once

#include <pthread.h>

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
