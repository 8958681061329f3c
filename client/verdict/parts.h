/* Adds up some of a thread's time by what it was doing. */
#pragma once

#include "client/verdict/activity.h"
#include "client/verdict/work.h"

typedef enum ThreadState {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_THROTTLED, /* Runnable, but over its cgroup's quota. */
    THREAD_BLOCKED,
    THREAD_SLEEPING,
    THREAD_STOPPED,
    THREAD_FROZEN,
    THREAD_STATES,
} ThreadState;

static inline bool state_lacks_cpu(ThreadState state) {
    return state == THREAD_RUNNABLE || state == THREAD_THROTTLED;
}

extern const char *const thread_state_names[THREAD_STATES];

/* What the entries of one part have in common. */
typedef struct PartKey {
    uint32_t state; /* ThreadState */
    uint32_t stack;
    uint32_t call; /* The system call's number plus 1, or 0. */
    uint32_t object;
} PartKey;

typedef struct Part {
    PartKey key;
    uint64_t total_ns;
    uint64_t count;
    HistoryEntry example; /* The entry that tells most: the longest of those with a stack. */
    HistoryEntries waits; /* If blocked: the single waits, cut to the time that was asked for. */
    UT_hash_handle hh;
} Part;

/* Which of a thread's waits to leave out, as waits for work. */
typedef enum RestRule { RESTS_NONE, RESTS_AT_HOME, RESTS_ALL } RestRule;

typedef struct Parts {
    Part *largest;    /* A hash table, largest first. */
    uint64_t busy_ns; /* Their sum, which lacks rests and time that was lost. */
    SampleCounts *samples;
    struct KnownSite *sites;
} Parts;

void parts_clear(Parts *parts);

/* The windows must not overlap. `parts` starts out zeroed, and is to be cleared even after a
 * failure. */
int parts_add_up(ThreadActivity *activity, size_t thread, const TimeWindows *windows, RestRule rule,
                 Parts *parts);
