/*
 * Why a thread took so long. The chain begins with the largest part of its own time. If that was a
 * wait which another thread ended, the next link is the largest part of that thread's time during
 * the wait, and so on. Only wake-ups and the owners of locks lead from one thread to another, so a
 * thread that was merely busy at the time is never in a chain. They lead through all processes.
 */
#pragma once

#include "client/verdict/parts.h"
#include "client/verdict/releases.h"

/* One part of a thread's time. */
typedef struct Share {
    ThreadState state;
    uint64_t duration_ns;
    uint64_t count;  /* Of its waits. */
    WaitFacts facts; /* If it was blocked or asleep. The waker is the one that mattered most. */
    CallPath path;
} Share;

enum { MAX_LESSER_SHARES = 2 };

typedef struct Cause {
    const ManifestThread *thread;
    TimeWindow window; /* From the first to the last moment at which it held the stall up. */
    Share main;
    Share lesser[MAX_LESSER_SHARES]; /* Those of a fifth or more. The rest have no duration. */
    const TraceProcess *process;
    const char *title; /* The process's during the window, or NULL. */
    bool is_at_rest;   /* Its main share is a wait for work. */
} Cause;

/* Why a chain goes no further than its last link. */
typedef enum ChainEnd {
    CHAIN_AT_ROOT,     /* Work, a file, a peer, a timer, a process that is not here, or no CPU. */
    CHAIN_IDLE_WAKER,  /* The waker was at rest, or not recorded, for most of the wait. */
    CHAIN_MANY_WAKERS, /* No one thread accounts for much of the wait. */
    CHAIN_TOO_LONG,    /* Or it leads back to a thread that is in it already. */
    CHAIN_DEADLOCK,
} ChainEnd;

typedef struct Chain {
    ARRAY(Cause) causes; /* Nearest first. Empty if all of the time was lost. */
    ChainEnd end;
    size_t cycle_start; /* In a deadlock: the link whose lock the last one waits for. */
} Chain;

void chain_clear(Chain *chain);

/* `chain` starts out zeroed, and is to be cleared even after a failure. */
int chain_follow(ThreadActivity *activity, const Releases *releases, size_t thread,
                 TimeWindow window, Chain *chain);

/* The same for a thread at rest, whose `wait` was ended by `waker`, after all of `window`. */
int chain_follow_from_rest(ThreadActivity *activity, const Releases *releases, size_t thread,
                           const HistoryEntry *wait, size_t waker, TimeWindow window, Chain *chain);

/* The link that waited while a runtime had paused the program, or NULL. */
static inline const Cause *chain_pause(const Chain *chain) {
    return ARRAY_FIND(cause, &chain->causes, role_is_pause(cause->main.facts.role));
}

static inline const Cause *chain_root(const Chain *chain) {
    return chain->causes.count > 0 ? &chain->causes.items[chain->causes.count - 1] : NULL;
}
