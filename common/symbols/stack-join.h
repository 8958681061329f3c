/*
 * Gives outer frames back to stacks that were deeper than a sample's copy.
 *
 * A sampled timeline takes a frame that two samples in a row show to be one and the same call. On
 * that footing, a stack that is cut off in a function which the stack before it had at the same
 * stack pointer has the same callers. They are not taken over if anywhere in the thread's history
 * that function, at that stack pointer, was seen with another caller.
 */
#pragma once

#include "common/symbols/unwind.h"

typedef struct StackJoiner StackJoiner;

struct StackJoiner {
    /* Optional. Notes the thread's whole history, and is called only once a join is at hand. */
    int (*survey)(StackJoiner *joiner);
    size_t max_links; /* Unless 0, no more are noted, and no join goes through any other. */
    struct Link *links;
    Backtrace previous;
};

void stack_joiner_clear(StackJoiner *joiner);

/* Learns who called whom. */
int stack_joiner_note(StackJoiner *joiner, const Backtrace *stack);

/* Takes each of a thread's stacks in time order, and extends it if it can. */
int stack_join(StackJoiner *joiner, Backtrace *stack);
