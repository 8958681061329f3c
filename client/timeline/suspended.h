/* The frames of the contexts that swapcontext() has switched out. */
#pragma once

#include "client/timeline/nested-frame.h"

typedef struct Context {
    uint64_t number;
    uint64_t sp;
    uint64_t base; /* These two are as in Nesting. */
    uint64_t highest_sp;
    NestedFrames frames;
} Context;

/* Some never come back, or do so in another thread, so beyond a limit the oldest are forgotten. */
typedef struct Suspended {
    struct SuspendedEntry *entries; /* A hash table, oldest first. */
    size_t bytes;
    size_t deepest; /* No context has more frames. */
} Suspended;

void suspended_clear(Suspended *suspended);

/* The context gets a copy of `frames`. 0 or -ENOMEM. */
int suspended_add(Suspended *suspended, Context context, const NestedFrames *frames);
void suspended_remove(Suspended *suspended, const Context *context);

/* These give NULL if there is none. */
const Context *suspended_find(const Suspended *suspended, uint64_t number);

/* Among the latest, one whose next event could have this frame address. */
const Context *suspended_find_near(const Suspended *suspended, uint64_t address);
