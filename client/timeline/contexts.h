/* The stacks that a thread has switched away from: its coroutines, fibers or goroutines. */
#pragma once

#include "client/timeline/frame.h"

/* What does not fit is forgotten, and shows again as execution returns into it. */
enum { MAX_CONTEXTS = 128, CONTEXT_FRAMES = 128 };

typedef struct Contexts {
    Stack parked[MAX_CONTEXTS]; /* Oldest first. Those beyond `count` are kept for their memory. */
    size_t count;
} Contexts;

/* Keeps a copy of the stack's innermost frames. */
int contexts_park(Contexts *contexts, const Stack *stack);

/* `context` is one of `parked`. Pointers to the others go stale too. */
void contexts_remove(Contexts *contexts, const Stack *context);

void contexts_clear(Contexts *contexts);
