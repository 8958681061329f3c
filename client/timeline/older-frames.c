#include "client/timeline/older-frames.h"

#define NOWHERE SIZE_MAX

void older_frames_clear(OlderFrames *older) {
    array_clear(&older->next);
    array_clear(&older->known);
}

/* The innermost of the first `count` frames that belongs to the function. */
static size_t find_innermost(const OuterFrame *frames, size_t count, const Symbol *function) {
    while (count-- > 0)
        if (symbol_is_part_of(frames[count].symbol, function))
            return count;
    return NOWHERE;
}

/* How many frames of `next` lie outside the open calls, or NOWHERE if it lacks the outermost. */
static size_t count_outside(const OlderFrames *older, const NestedFrames *open) {
    const NestedFrame *outermost =
        ARRAY_FIND(frame, open, frame->kind == NESTED_CALL && !frame->inlined);
    const OuterFrame *real = older->next.items;
    size_t count = older->next.count;

    if (!outermost)
        return count;

    /* In a recursion, it is as many frames from the inside as there are open calls of it. */
    ARRAY_FOREACH(frame, open)
        if (frame->symbol == outermost->symbol && !frame->inlined && count != NOWHERE)
            count = find_innermost(real, count, outermost->symbol);

    /* A call can have a second frame, in a part that the compiler has split off. */
    while (count != NOWHERE && count > 0 && real[count - 1].symbol != real[count].symbol &&
           symbol_is_part_of(real[count - 1].symbol, outermost->symbol))
        count--;
    return count;
}

static void keep_next(OlderFrames *older) {
    OlderStack spare = older->known;

    older->known = older->next;
    older->next = spare;
}

void older_frames_observe(OlderFrames *older, const NestedFrames *open) {
    size_t count = count_outside(older, open), same = 0;

    if (count != NOWHERE && TAKE(older->source, OLDER_OBSERVED) != OLDER_OBSERVED) {
        keep_next(older);
        older->known.count = count;
    } else if (count != NOWHERE) {
        while (same < MIN(count, older->known.count) &&
               older->known.items[same].symbol == older->next.items[same].symbol)
            same++;
        older->known.count = same;
    }
    older->next.count = 0;
}

void older_frames_recall(OlderFrames *older, size_t steady) {
    keep_next(older);
    older->source = OLDER_RECALLED;
    older->steady = steady;
    older->fit = NOWHERE;
    older->next.count = 0;
}

void older_frames_on_entry(OlderFrames *older, const Symbol *function) {
    for (size_t i = 0; i < MIN(older->fit, older->known.count); i++)
        if (symbol_is_part_of(older->known.items[i].symbol, function))
            older->fit = i;
}

void older_frames_on_exit(OlderFrames *older, const Symbol *function) {
    older->fit = find_innermost(older->known.items, older->known.count, function);
    older->known.count = MIN(older->known.count, older->fit);
}

void older_frames_on_landing(OlderFrames *older, const Symbol *code) {
    size_t count = code ? older->known.count : 0;

    while (count > 0 && !symbol_is_part_of(code, older->known.items[count - 1].symbol))
        count--;
    older->fit = older->known.count = count;
    if (count == 0)
        older->source = OLDER_UNKNOWN;
}

size_t older_frames_finish(OlderFrames *older) {
    size_t count = TAKE(older->known.count, 0);

    if (TAKE(older->source, OLDER_UNKNOWN) != OLDER_RECALLED)
        return count;
    return older->fit <= MIN(older->steady, count) ? older->fit : 0;
}
