#include "client/timeline/contexts.h"

int contexts_park(Contexts *contexts, const Stack *stack) {
    size_t count = MIN(stack->count, (size_t)CONTEXT_FRAMES);

    if (contexts->count == MAX_CONTEXTS)
        contexts_remove(contexts, &contexts->parked[0]);

    Stack *copy = &contexts->parked[contexts->count];
    copy->count = 0;
    if (ARRAY_RESERVE(copy, count) < 0)
        return -ENOMEM;

    memcpy(copy->items, stack->items + stack->count - count, count * sizeof(Frame));
    copy->count = count;
    contexts->count++;
    return 0;
}

void contexts_remove(Contexts *contexts, const Stack *context) {
    size_t index = (size_t)(context - contexts->parked);
    Stack spare = *context;

    contexts->count--;
    memmove(&contexts->parked[index], context + 1, (contexts->count - index) * sizeof(Stack));
    contexts->parked[contexts->count] = spare;
}

void contexts_clear(Contexts *contexts) {
    for (size_t i = 0; i < MAX_CONTEXTS; i++)
        array_clear(&contexts->parked[i]);
    contexts->count = 0;
}
