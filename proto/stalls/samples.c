/* What samples tell of a long stretch: whether it was one task, and whether its code is usual. */
#include "proto/stalls/finder.h"

/* Code is unusual if it has less than this part of the other samples. */
enum { UNUSUAL_FRACTION = 12 };

static uint64_t count_under(SampleCount *samples, uint32_t stack) {
    const SampleCount *found = HASH_GET(samples, stack, &(uint64_t){stack});

    return found ? found->count : 0;
}

static int add_count(SampleCount **samples, uint32_t stack, uint64_t count) {
    SampleCount *found = HASH_GET(*samples, stack, &(uint64_t){stack})
                             ?: HASH_NEW(*samples, stack, &(uint64_t){stack});

    if (!found)
        return -ENOMEM;
    found->count += count;
    return 0;
}

static int count_leaves(const Stretch *stretch, SampleCount **leaves) {
    for (const HistoryEntry *entry = stretch->first; entry < stretch->end; entry++)
        if (entry->kind == ENTRY_SAMPLE && entry->stack && add_count(leaves, entry->stack, 1) < 0)
            return -ENOMEM;
    return 0;
}

int count_callers(const Finder *finder, SampleCount **samples) {
    SampleCount *leaves = TAKE_PTR(*samples);
    int r = 0;

    for (const SampleCount *leaf = leaves; r >= 0 && leaf; leaf = leaf->hh.next) {
        for (uint32_t chain = parent_of(finder, (uint32_t)leaf->stack); r >= 0 && chain;
             chain = parent_of(finder, chain))
            r = add_count(samples, chain, leaf->count);
        r = r ?: add_count(samples, 0, leaf->count);
    }
    HASH_FREE(leaves);
    return r;
}

int count_usual_leaves(const Finder *finder, SampleCount **leaves) {
    ARRAY_FOREACH(stretch, &finder->stretches)
        if ((!is_long(finder, stretch) || stretch->is_in_rush) && count_leaves(stretch, leaves) < 0)
            return -ENOMEM;
    return 0;
}

int contrast_fill(const Finder *finder, Contrast *contrast) {
    return count_leaves(contrast->stretch, &contrast->own) ?: count_callers(finder, &contrast->own);
}

void contrast_clear(Contrast *contrast) {
    HASH_FREE(contrast->own);
}

static uint64_t count_elsewhere(const Contrast *contrast, SampleCount *samples, uint32_t call) {
    uint64_t count = count_under(samples, call);

    return count -
           (contrast->stretch->is_in_rush ? MIN(count, count_under(contrast->own, call)) : 0);
}

/* One sample proves nothing: a stall's own first one is counted with the rounds before it. */
static bool is_common_in(const Contrast *contrast, SampleCount *samples, uint32_t call) {
    uint64_t count = count_elsewhere(contrast, samples, call);

    return count > 1 && count * UNUSUAL_FRACTION >= count_elsewhere(contrast, samples, 0);
}

/* Threads with one home can have different jobs. In a rush, a lack of other samples proves nothing.
 */
static bool is_usual_call(const Finder *finder, const Contrast *contrast, uint32_t call) {
    return is_common_in(contrast, contrast->habit->samples, call) ||
           is_common_in(contrast, finder->samples, call) ||
           (contrast->stretch->is_in_rush && count_elsewhere(contrast, finder->samples, 0) == 0);
}

/* The outermost call in a stack that is not usual, or 0. */
static uint32_t unusual_call(const Finder *finder, const Contrast *contrast, uint32_t stack) {
    uint32_t found = 0;

    for (uint32_t call = parent_of(finder, stack); call && !is_usual_call(finder, contrast, call);
         call = parent_of(finder, call))
        found = call;
    return found;
}

int add_unusual_runs(Finder *finder, const Contrast *contrast, uint64_t usual_ns) {
    enum { LEAST_SAMPLES = 5 };
    const Stretch *stretch = contrast->stretch;
    Stall run = {finder->thread, .usual_ns = usual_ns};
    uint32_t call = 0, samples = 0;

    for (const HistoryEntry *entry = stretch->first; entry <= stretch->end; entry++) {
        bool is_last = entry == stretch->end;
        if (!is_last && (entry->kind != ENTRY_SAMPLE || !entry->stack))
            continue;

        uint32_t next = is_last ? 0 : unusual_call(finder, contrast, entry->stack);
        if (next != call) {
            run.is_unfinished = is_last && stretch->is_unfinished;
            if (call && samples >= LEAST_SAMPLES &&
                run.to_ns - run.from_ns >= finder->source->least_ns &&
                ARRAY_PUSH(&finder->found.all, run) < 0)
                return -ENOMEM;
            run.from_ns = is_last ? 0 : entry->from_ns;
            call = next;
            samples = 0;
        }
        run.to_ns = is_last ? 0 : entry->from_ns;
        samples++;
    }
    return 0;
}

/* The longest start of a stack that holds four fifths of the samples. */
static uint32_t main_path(const Finder *finder, SampleCount *samples) {
    uint64_t all = count_under(samples, 0);
    uint32_t path = 0;

    for (const SampleCount *each = samples; each; each = each->hh.next)
        if (each->count * 5 >= all * 4 && is_within(finder, (uint32_t)each->stack, path))
            path = (uint32_t)each->stack;
    return path;
}

/*
 * For a thread that can go round unseen, its samples are the only evidence. It has
 * gone round if some lie on the way to its rest, past the frame at which the main path parts from
 * that.
 */
SampleVerdict judge_by_samples(const Finder *finder, const Contrast *contrast, bool can_pass) {
    enum { ON_THE_WAY = 3 }; /* The samples at the two ends may lie there anyway. */
    uint32_t home = (uint32_t)contrast->habit->home, way = home,
             path = main_path(finder, contrast->own);

    while (parent_of(finder, way) && !is_within(finder, path, parent_of(finder, way)))
        way = parent_of(finder, way);
    if (way != home && count_under(contrast->own, way) >= ON_THE_WAY)
        return MANY_ROUNDS;

    /* Without its beginning, nothing shows that it ever did anything else. */
    bool is_usual_code =
        is_usual_call(finder, contrast, path) || contrast->stretch->from_ns == finder->span.from_ns;
    return can_pass && is_usual_code ? MAYBE_BACKLOG : ONE_TASK;
}
