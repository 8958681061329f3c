/*
 * Turns slices into stays: stretches of time for which a thread had one whole stack. Stacks are
 * interned in a tree. Formats that add time up by stack are built on this.
 */
#pragma once

#include "client/timeline/slice.h"
#include "common/hash.h"

/* What the innermost frame says of the thread. The page's script has the same list. */
typedef enum StackState {
    STACK_RUNNING,
    STACK_BLOCKED,
    STACK_PREEMPTED,
    STACK_UNKNOWN,
    STACK_GAP,
} StackState;

typedef struct StackNode StackNode;

typedef struct StackKey {
    const StackNode *caller; /* NULL for the outermost frame. */
    const Symbol *symbol;
} StackKey;

struct StackNode {
    StackKey key;
    uint32_t id; /* Dense from 1, and greater than its caller's. */
    StackState state;
    UT_hash_handle hh;
};

typedef struct Stay {
    const StackNode *stack;
    uint64_t from_ns;
    uint64_t to_ns; /* Always later. */
    bool is_total;  /* Its length is true, but not its place. */
} Stay;

typedef struct StackWalk StackWalk;

struct StackWalk {
    /* The user's, to be set before stack_walk_init(). Both functions return 0 or -ENOMEM. */
    int (*on_stay)(StackWalk *walk, const Stay *stay);
    int (*on_sample)(StackWalk *walk, const StackNode *stack,
                     const SliceEvent *sample); /* Or NULL. */
    size_t max_frames; /* Past this depth, only the innermost frame is kept. */
    size_t max_nodes;  /* Past this many, a new function's time stays with its caller. 0: none. */

    ARRAY(StackNode *) nodes; /* The one with id 1 comes first. */
    StackNode *table;
    ARRAY(const StackNode *) open;
    const Symbol *gap, *elision;
    uint64_t now_ns;
    uint64_t total_until_ns;
};

/* Both fail only without memory. */
int stack_walk_init(StackWalk *walk, SymbolPool *symbols);
int stack_walk_add(StackWalk *walk, const SliceEvent *slices, size_t count);

void stack_walk_clear(StackWalk *walk);

static inline bool stack_is_off_cpu(const StackNode *stack) {
    return stack->state == STACK_BLOCKED || stack->state == STACK_PREEMPTED;
}

/* The report counts a gap towards the functions around it, so one with none counts for nothing. */
static inline bool stack_is_bare_gap(const StackNode *stack) {
    return stack->state == STACK_GAP && !stack->key.caller;
}

/*
 * Engines see the same time, so a sum must be of one. Unless --engine has chosen, this chooses
 * that of the most processes and then the best times, and adds a warning. Gives its quality.
 */
int keep_one_engine(Trace *trace, TimeQuality *ret_quality);
