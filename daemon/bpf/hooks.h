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

/* A failure is told when they are needed. */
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

/* For a newcomer or a model too. `target` may be NULL if the process is gone. */
void hooks_remove_process(Hooks *hooks, HookProcess *process, const Target *target);

/* Never 0. Does not block. */
uint32_t hooks_new_session_number(Hooks *hooks);

/* newcomers.c */

/* Has the hooks take up a group's processes with these settings, once something leads to it. */
int hooks_add_model(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error);

/* From now on, the process's children join the model's group. Does not block. */
void hooks_follow_children(const Hooks *hooks, HookProcess *process, const HookProcess *model);

/* So does whatever forks or execs in a unit, or at or below a path, which starts with "/". */
int hooks_follow_cgroup(Hooks *hooks, const HookProcess *model, const char *name, Error *error);
void hooks_forget_cgroup(Hooks *hooks, const HookProcess *model, const char *name);

/* From a NEWS_BIRTH. Does not block. */
HookProcess *hooks_newcomer(const Hooks *hooks, uint32_t slot);

/* Gives a newcomer the settings and the domain of its session. */
int hooks_adopt(Hooks *hooks, HookProcess *newcomer, const HookProcess *settings, Error *error);

/* Replaces the places that newcomers have taken. */
void hooks_stock_places(Hooks *hooks);

/* Zero if the thread has had no event. */
HookThread hooks_read_thread(const Hooks *hooks, const HookProcess *process, pid_t tid);
