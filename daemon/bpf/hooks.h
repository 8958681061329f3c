/*
 * The shared hooks that record history (history.bpf.c). They are loaded once, and attached
 * only while a domain exists. Nothing is pinned, so they go with the daemon however it ends.
 *
 * All of this blocks, and any thread may call it. What it returns pointers to is shared with the
 * kernel, and can be read at any time.
 */
#pragma once

#include "daemon/access/target.h"
#include "daemon/base/limits.h"
#include "daemon/bpf/hook-maps.h"

/* A session with a higher frequency would interrupt every CPU of the host that often. */
enum { HOOKS_MAX_FREQUENCY = 2000 };

typedef struct Hooks Hooks;

int hooks_new(const Limits *limits, Hooks **ret);
void hooks_free(Hooks *hooks);

/* So that no attach has to wait for the verifier. A failure is told when they are needed. */
void hooks_load_early(Hooks *hooks);

/* Loads them, unless that is done. -EOPNOTSUPP, and why, if this daemon cannot have them. */
int hooks_check(Hooks *hooks, Error *error);

typedef struct HookRings {
    const HookDomain *shared; /* NULL while there are none. */
    uint32_t index;
    int fds[DOMAIN_RINGS];
} HookRings;

/* -EOPNOTSUPP as above. */
int hooks_add_domain(Hooks *hooks, const uint32_t sizes[DOMAIN_RINGS], HookRings *ret,
                     Error *error);
void hooks_remove_domain(Hooks *hooks, HookRings *rings);

/* Copies `model`, but records nothing before hooks_begin_process(). -EOPNOTSUPP if it cannot. */
int hooks_add_process(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error);

/* The process must have been alive after `started_ns`, which is on CLOCK_MONOTONIC. */
void hooks_begin_process(HookProcess *process, uint32_t session, uint64_t started_ns);

void hooks_remove_process(Hooks *hooks, HookProcess *process, const Target *target);

/* Zero if the thread has had no event. */
HookThread hooks_read_thread(const Hooks *hooks, const HookProcess *process, pid_t tid);
