#include "common/symbols/stack-join.h"

#include "common/hash.h"

typedef struct Place {
    const Symbol *function;
    uint64_t sp;
} Place;

typedef struct Link {
    Place callee;
    const Symbol *caller; /* NULL if there were several. */
    UT_hash_handle hh;
} Link;

void stack_joiner_clear(StackJoiner *joiner) {
    HASH_FREE(joiner->links);
    backtrace_clear(&joiner->previous);
}

static bool is_full(const StackJoiner *joiner) {
    return joiner->max_links > 0 && HASH_COUNT(joiner->links) >= joiner->max_links;
}

static int note_link(StackJoiner *joiner, const BacktraceFrame *callee, const Symbol *caller) {
    Place place = {callee->symbol, callee->sp};
    Link *known = HASH_GET(joiner->links, callee, &place);
    if (!known && is_full(joiner))
        return 0;

    Link *link = known ?: HASH_NEW(joiner->links, callee, &place);
    if (!link)
        return -ENOMEM;

    link->caller = !known || known->caller == caller ? caller : NULL;
    return 0;
}

int stack_joiner_note(StackJoiner *joiner, const Backtrace *stack) {
    const BacktraceFrame *frames = stack->frames.items;

    for (size_t i = 1; i < stack->frames.count && frames[i - 1].sp != 0; i++)
        if (note_link(joiner, &frames[i - 1], frames[i].symbol) < 0)
            return -ENOMEM;
    return 0;
}

static const BacktraceFrame *find_frame(const Backtrace *stack, const BacktraceFrame *wanted) {
    return ARRAY_FIND(frame, &stack->frames,
                      frame->sp == wanted->sp && frame->symbol == wanted->symbol);
}

static int extend(StackJoiner *joiner, Backtrace *stack) {
    const Backtrace *previous = &joiner->previous;
    const BacktraceFrame *cut = &stack->frames.items[stack->frames.count - 1];
    const BacktraceFrame *frame = cut->sp != 0 ? find_frame(previous, cut) : NULL;
    if (!frame)
        return 0;

    const BacktraceFrame *outermost = &previous->frames.items[previous->frames.count - 1];
    if (frame < outermost && joiner->survey && TAKE_PTR(joiner->survey)(joiner) < 0)
        return -ENOMEM;

    for (; frame < outermost; frame++) {
        Place place = {frame->symbol, frame->sp};
        const Link *link = HASH_GET(joiner->links, callee, &place);

        if ((link ? !link->caller : is_full(joiner)) || stack->frames.count >= UNWIND_MAX_FRAMES)
            return 0;
        if (ARRAY_PUSH(&stack->frames, frame[1]) < 0)
            return -ENOMEM;
    }
    stack->complete = previous->complete;
    return 0;
}

int stack_join(StackJoiner *joiner, Backtrace *stack) {
    Backtrace *previous = &joiner->previous;

    if (!stack->complete && stack->frames.count > 0 && extend(joiner, stack) < 0)
        return -ENOMEM;

    /* A sample taken as the stack grows into a new page has no copy: keep the previous one. */
    if (!stack->complete && stack->frames.count <= 1)
        return 0;

    previous->frames.count = 0;
    previous->complete = stack->complete;
    ARRAY_FOREACH(frame, &stack->frames)
        if (ARRAY_PUSH(&previous->frames, *frame) < 0)
            return -ENOMEM;
    return 0;
}
