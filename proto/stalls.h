/*
 * Finds stalls in a process's history, for the report and for --on-stall alike.
 *
 * A thread rests where it waits for work. rests.h learns those places from its waits. A stall is a
 * stretch between two rests that is far longer than is usual for the threads that rest there.
 * docs/stalls.md has the rules.
 */
#pragma once

#include "proto/history-file.h"

typedef struct ThreadSpan {
    uint64_t from_ns, to_ns;
    bool is_alive; /* At `to_ns`. */
} ThreadSpan;

/* A process's history, wherever it is kept. */
typedef struct StallSource {
    void *context;
    size_t thread_count;

    /* Appends all of the thread's entries, in order. It is called more than once for each. */
    int (*load)(void *context, size_t thread, HistoryEntries *entries, ThreadSpan *ret_span);

    /* The chain less its last link. */
    uint32_t (*parent)(void *context, uint32_t chain);

    bool is_hooked;    /* Its entries tell of passes. */
    uint64_t least_ns; /* Nothing shorter is a stall. */

    /* The threads are of sibling processes, and those that are new learn from the others. */
    bool is_family;
} StallSource;

typedef struct Stall {
    size_t thread;
    uint64_t from_ns, to_ns;
    uint64_t usual_ns; /* The median stretch, or 0 if too few are known. */
    bool is_unfinished;

    /* It ran only its usual code, and can go round unseen. This may be a backlog. */
    bool is_doubtful;
} Stall;

typedef ARRAY(uint32_t) RestStacks; /* In rising order. */

static inline int compare_uint32(const void *a, const void *b) {
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* The places whose passing shows that a thread has gone round its loop. Either may be 0. */
typedef struct RoundMarks {
    StackHeight home;  /* Or anywhere further out. */
    StackHeight input; /* Where it usually reads a request from a socket. */
} RoundMarks;

/* What was learnt of one thread. */
typedef struct Rhythm {
    RestStacks rests; /* The stacks at which it waits for work. */
    uint32_t home;    /* The one that it keeps coming back to, or 0. */
    RoundMarks round_marks;
    uint64_t rest_ns;    /* All of its time in them. */
    bool is_new;         /* It has been home too seldom for any of this to be sure. */
    bool is_housekeeper; /* It is a runtime's own, such as a JIT compiler, and so never stalls. */
} Rhythm;

typedef struct Stalls {
    ARRAY(Stall) all;      /* By thread, and then by time. */
    ARRAY(Rhythm) rhythms; /* By thread. */
} Stalls;

int stalls_find(const StallSource *source, Stalls *ret);
void stalls_clear(Stalls *stalls);

/* Whether the thread has passed one of them on its way to the entry. */
bool entry_has_passed(const HistoryEntry *entry, RoundMarks marks);

/* Its `runnable_ns` is no part of the rest, though. */
bool rhythm_rests_in(const Rhythm *rhythm, const HistoryEntry *entry);
