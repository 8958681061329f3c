/* The stacks that a thread has switched away from: its coroutines, fibers or goroutines. */
#pragma once

#include "client/timeline/frame.h"

/* What does not fit is forgotten, and shows again as execution returns into it. */
enum { MAX_CONTEXTS = 128, CONTEXT_FRAMES = 128 };

typedef ARRAY(Stack) Contexts; /* Oldest first. */

/* Keeps a copy of the stack's innermost frames. Pointers to the others go stale. */
int contexts_park(Contexts *contexts, const Stack *stack);

/* `context` is one of them. Pointers to the others go stale too. */
void contexts_remove(Contexts *contexts, const Stack *context);

void contexts_clear(Contexts *contexts);
