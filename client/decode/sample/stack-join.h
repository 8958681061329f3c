/*
 * Gives outer frames back to stacks that were deeper than a sample's copy.
 *
 * A sampled timeline takes a frame that two samples in a row show to be one and the same call. On
 * that footing, a stack that is cut off in a function which the stack before it had at the same
 * stack pointer has the same callers. They are not taken over if anywhere in the thread's history
 * that function, at that stack pointer, was seen with another caller.
 */
#pragma once

#include "client/decode/sample/sample-stream.h"

typedef struct StackJoiner {
    Unwinder *unwinder;
    SampleStream streams[2]; /* The thread's history, read only once a join is at hand. */
    struct Link *links;
    Backtrace previous;
} StackJoiner;

void stack_joiner_clear(StackJoiner *joiner);

/* Takes each of a thread's stacks in time order, and extends it if it can. */
int stack_join(StackJoiner *joiner, Backtrace *stack);
