/* A thread's stacks from the history, cut down to the functions that libpttrail records. */
#pragma once

#include "client/decode/trail/trail-sites.h"
#include "client/trace/history.h"
#include "common/symbols/unwind.h"

typedef struct RealStacks {
    TrailSites *sites;
    HistoryReader reader;
    uint64_t next_ns; /* The time of the next stack, or UINT64_MAX. */
    Backtrace stack;  /* The one that was taken last. */
} RealStacks;

void real_stacks_init(RealStacks *stacks, TrailSites *sites, const TraceThread *thread);
void real_stacks_clear(RealStacks *stacks);

/* Each of these moves on past stacks, and fails only without memory. */

/* Takes the next. */
int real_stacks_take(RealStacks *stacks);

/*
 * Takes one of the last before `time_ns`. `*ret_steady` is how many of its outermost frames were in
 * all of the last few dozen, or 0 if there are too few to tell.
 */
int real_stacks_recall(RealStacks *stacks, uint64_t time_ns, size_t *ret_steady);
