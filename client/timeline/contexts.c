#include "client/timeline/contexts.h"

int contexts_park(Contexts *contexts, const Stack *stack) {
    size_t count = MIN(stack->count, (size_t)CONTEXT_FRAMES);
    Stack copy = {0};

    if (ARRAY_RESERVE_BOUNDED(contexts, MAX_CONTEXTS, array_clear) < 0 ||
        ARRAY_RESERVE(&copy, MAX(count, 1)) < 0)
        return -ENOMEM;

    memcpy(copy.items, stack->items + stack->count - count, count * sizeof(Frame));
    copy.count = count;
    return ARRAY_PUSH(contexts, copy);
}

void contexts_remove(Contexts *contexts, const Stack *context) {
    free(context->items);
    ARRAY_REMOVE(contexts, (size_t)(context - contexts->items), 1);
}

void contexts_clear(Contexts *contexts) {
    ARRAY_CLEAR_WITH(contexts, array_clear);
}
