/* What the files of this folder share. stalls.c runs the passes. */
#pragma once

#include "proto/stalls/rests.h"

enum { STEPS_PER_DOUBLING = 4, LENGTH_BUCKETS = 64 * STEPS_PER_DOUBLING };

typedef struct SampleCount {
    uint64_t stack;
    uint64_t count;
    UT_hash_handle hh;
} SampleCount;

/* What is usual for the threads that have one home. */
typedef struct Habit {
    uint64_t home;
    uint64_t lengths[LENGTH_BUCKETS], stretches;
    SampleCount *samples; /* By each call in their stacks. Those under 0 are all of them. */
    UT_hash_handle hh;
} Habit;

typedef struct Stretch {
    uint64_t from_ns, to_ns;
    const HistoryEntry *first, *end;
    uint64_t rounds; /* Over 1 if it stands for several, whose ends are not known. */
    uint64_t busy_ns;
    bool is_unfinished;
    bool is_in_rush; /* The thread did not block just before it, or just after. */
} Stretch;

typedef struct Finder {
    const StallSource *source;
    Stalls found;
    WaitSite *sites;
    Habit *habits;

    /* Of the thread at hand. */
    size_t thread;
    HistoryEntries entries;
    ThreadSpan span;
    ARRAY(Stretch) stretches;
    SampleCount *samples; /* As in a Habit. */
} Finder;

static inline Rhythm *rhythm_at_hand(const Finder *finder) {
    return &finder->found.rhythms.items[finder->thread];
}

static inline uint32_t parent_of(const Finder *finder, uint32_t chain) {
    return finder->source->parent(finder->source->context, chain);
}

static inline bool is_within(const Finder *finder, uint32_t chain, uint32_t start) {
    while (chain && chain != start)
        chain = parent_of(finder, chain);
    return chain == start;
}

static inline bool is_long(const Finder *finder, const Stretch *stretch) {
    return stretch->rounds == 1 && stretch->busy_ns >= finder->source->least_ns;
}

/* What the first pass has seen of one thread. */
typedef struct Visitor {
    ThreadSites sites;
    uint32_t first_stack; /* Of the wait in which its history begins, or 0. */
    uint32_t last_stack;  /* Likewise for its end. */
} Visitor;

/* roles.c */

/* Gives each new thread the rests of the siblings that do the same job, if there are any. */
int learn_from_family(Finder *finder, const Visitor *visitors);

/* stretches.c */

/* Makes it the thread at hand. */
int finder_load(Finder *finder, size_t thread);

/* Likewise, and fills in its stretches. Its rests must be known. */
int finder_cut(Finder *finder, size_t thread);

/* Time that is lost or folded, and a wait that has no stack, may each hide a rest. */
bool entry_may_hide_rest(const HistoryEntry *entry);

/* samples.c */

/* Adds the samples of the thread at hand that tell what is usual. */
int count_usual_leaves(const Finder *finder, SampleCount **leaves);

/* From the counts of whole stacks to those of each call in them. */
int count_callers(const Finder *finder, SampleCount **samples);

typedef enum SampleVerdict { ONE_TASK, MAYBE_BACKLOG, MANY_ROUNDS } SampleVerdict;

/* The samples of one long stretch, beside the others of its habit. */
typedef struct Contrast {
    const Habit *habit;
    const Stretch *stretch;
    SampleCount *own;
} Contrast;

int contrast_fill(const Finder *finder, Contrast *contrast);
void contrast_clear(Contrast *contrast);

/* `can_pass` is false for a thread that must block each time that it goes round. */
SampleVerdict judge_by_samples(const Finder *finder, const Contrast *contrast, bool can_pass);

/* Among many rounds that go unseen, one can stand out by staying in an unusual call. */
int add_unusual_runs(Finder *finder, const Contrast *contrast, uint64_t usual_ns);
