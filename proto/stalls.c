/*
 * Three passes over the threads. The first learns their rests. The second cuts their time into
 * stretches, and learns what is usual. The third judges the long ones.
 */
#include "proto/stalls.h"

#include "proto/rests.h"

enum {
    STEPS_PER_DOUBLING = 4,
    LENGTH_BUCKETS = 64 * STEPS_PER_DOUBLING,
    FEW_STRETCHES = 2, /* So many others tell what is usual. */
    FAR_LONGER = 10,
    UNUSUAL_FRACTION = 12, /* Code is unusual if it has less than this part of the other samples. */
    OTHER_STACK_HEIGHTS = 1024 * 1024 / 16, /* A place this far below a rest is on another stack. */
};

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
} Finder;

void stalls_clear(Stalls *stalls) {
    ARRAY_FOREACH(rhythm, &stalls->rhythms)
        array_clear(&rhythm->rests);
    array_clear(&stalls->rhythms);
    array_clear(&stalls->all);
}

static void finder_clear(Finder *finder) {
    for (Habit *habit = finder->habits; habit; habit = habit->hh.next)
        HASH_FREE(habit->samples);
    HASH_FREE(finder->habits);
    HASH_FREE(finder->sites);
    stalls_clear(&finder->found);
    array_clear(&finder->entries);
    array_clear(&finder->stretches);
}

static int load(Finder *finder, size_t thread) {
    finder->thread = thread;
    finder->entries.count = 0;
    return finder->source->load(finder->source->context, thread, &finder->entries, &finder->span);
}

static Rhythm *rhythm_at_hand(const Finder *finder) {
    return &finder->found.rhythms.items[finder->thread];
}

static uint32_t parent_of(const Finder *finder, uint32_t chain) {
    return finder->source->parent(finder->source->context, chain);
}

/* Pass 1 */

typedef struct Visitor {
    ThreadSites sites;
    uint32_t last_stack;
} Visitor;

static int learn_rests(Finder *finder) {
    size_t count = finder->source->thread_count;
    _cleanup_free_ Visitor *visitors = calloc(count + 1, sizeof(*visitors));
    int r = visitors ? ARRAY_RESERVE(&finder->found.rhythms, count) : -ENOMEM;

    for (size_t i = 0; r >= 0 && i < count; i++) {
        r = load(finder, i)
                ?: wait_sites_note(&finder->sites, &finder->entries, &visitors[i].sites);

        const HistoryEntry *last =
            finder->entries.count ? &finder->entries.items[finder->entries.count - 1] : NULL;
        if (last && last->kind == ENTRY_BLOCKED && entry_end(last) >= finder->span.to_ns)
            visitors[i].last_stack = last->stack;
    }
    for (size_t i = 0; visitors && i < count; i++) {
        if (r >= 0)
            r = ARRAY_PUSH(&finder->found.rhythms, (Rhythm){0})
                    ?: rests_choose(&visitors[i].sites, visitors[i].last_stack,
                                    &finder->found.rhythms.items[i]);
        array_clear(&visitors[i].sites);
    }
    return r;
}

/* Cutting a thread's time into stretches */

typedef struct Cutter {
    Finder *finder;
    Stretch open;

    /* Where the last entry that was no total ended, and the totals of waits since. */
    const HistoryEntry *settled;
    uint64_t settled_ns, counted_ns, counted;
    bool has_just_rested;
} Cutter;

/* Ends the open stretch, and begins the next at `next`. */
static int cut(Cutter *cutter, const HistoryEntry *end, uint64_t to_ns, const HistoryEntry *next,
               uint64_t next_ns) {
    Stretch stretch = TAKE(cutter->open, ((Stretch){next_ns, .first = next, .rounds = 1}));

    stretch.to_ns = MAX(to_ns, stretch.from_ns);
    stretch.end = MAX(end, stretch.first);
    stretch.busy_ns = stretch.to_ns - stretch.from_ns;
    return stretch.busy_ns > 0 ? ARRAY_PUSH(&cutter->finder->stretches, stretch) : 0;
}

/* The thread has gone round so many times, at unknown moments, between the last entry and this. */
static int cut_rounds(Cutter *cutter, const HistoryEntry *entry, uint64_t rounds) {
    uint64_t from_ns = MAX(cutter->settled_ns, cutter->open.from_ns),
             to_ns = MAX(entry->from_ns, from_ns);
    Stretch between = {from_ns,        to_ns,
                       entry,          entry + (entry->kind == ENTRY_SAMPLE),
                       MAX(rounds, 2), to_ns - from_ns - MIN(cutter->counted_ns, to_ns - from_ns)};

    cutter->open.is_in_rush = true;

    /* What came just before is the end of a stall, or else only a part of one of these rounds. */
    int r = from_ns - cutter->open.from_ns >= cutter->finder->source->least_ns
                ? cut(cutter, cutter->settled, from_ns, entry, to_ns)
                : 0;
    cutter->open = (Stretch){to_ns, .first = entry, .rounds = 1, .is_in_rush = true};
    return r ?: ARRAY_PUSH(&cutter->finder->stretches, between);
}

bool entry_has_passed(const HistoryEntry *entry, RoundMarks marks) {
    StackHeight below = (marks.home - entry->passed_height) % STACK_HEIGHTS;

    return entry->passes > 0 && marks.home && (entry->passed_height == marks.input || below == 0 || below > OTHER_STACK_HEIGHTS);
}

/* Without hooks, any of the waits that were only counted may have been a rest. */
static bool has_gone_round(const Cutter *cutter, const HistoryEntry *entry) {
    bool is_first_read = cutter->has_just_rested && entry->passes == 1 && cutter->counted == 0 && !entry->stack_is_borrowed;

    if (!cutter->finder->source->is_hooked)
        return cutter->counted > 0 || entry->stack_is_borrowed;
    return !is_first_read && entry_has_passed(entry, rhythm_at_hand(cutter->finder)->round_marks);
}

/* The input's place is the one that most rounds have read at, if there is such a one. */
static RoundMarks find_round_marks(const HistoryEntries *entries, uint32_t home) {
    RoundMarks marks = {0};
    size_t lead = 0;

    ARRAY_FOREACH(entry, entries) {
        if (!home || entry->stack != home || !entry->facts.height)
            continue;

        marks.home = entry->facts.height;
        if (entry->passes > 0 && !entry->passed_input)
            continue;

        StackHeight input = entry->passes > 0 ? entry->passed_height : 0;
        if (lead == 0)
            marks.input = input;
        lead = marks.input == input ? lead + 1 : lead - 1;
    }
    return marks;
}

/* Time that is lost or folded, and a wait that has no stack, may each hide a rest. */
static bool may_hide_rest(const HistoryEntry *entry) {
    if (entry->kind != ENTRY_BLOCKED)
        return entry->kind >= ENTRY_LOST || entry->kind == ENTRY_RUNNING;
    return !entry->stack_is_borrowed &&
           (entry->is_total || (!entry->stack && reason_may_be_rest(entry->facts.reason)));
}

static int take_entry(Cutter *cutter, const HistoryEntry *entry) {
    const Rhythm *rhythm = rhythm_at_hand(cutter->finder);
    bool rests = !entry->stack_is_borrowed && rhythm_rests_in(rhythm, entry);
    int r = 0;

    if (entry->is_total && !may_hide_rest(entry)) {
        cutter->counted_ns += entry->kind == ENTRY_BLOCKED ? entry->length_ns : 0;
        cutter->counted += entry->kind == ENTRY_BLOCKED ? entry->count : 0;
        return 0;
    }

    if (has_gone_round(cutter, entry))
        r = cut_rounds(cutter, entry, entry->passes ?: cutter->counted);
    if (r >= 0 && (rests || may_hide_rest(entry))) {
        bool only_passed = rests && entry->length_ns <= 1;

        cutter->open.is_in_rush |= only_passed;
        r = cut(cutter, entry, entry->from_ns, entry, entry_end(entry) - entry->facts.runnable_ns);
        cutter->open.is_in_rush = only_passed;
    }

    cutter->has_just_rested = rests;
    cutter->settled = entry + 1;
    cutter->settled_ns = entry_end(entry);
    cutter->counted_ns = cutter->counted = 0;
    return r;
}

static int cut_thread(Finder *finder, size_t thread) {
    int r = load(finder, thread);
    const HistoryEntry *first = finder->entries.items, *end = first + finder->entries.count;
    Rhythm *rhythm = rhythm_at_hand(finder);
    Cutter cutter = {
        finder, {finder->span.from_ns, .first = first, .rounds = 1, .is_in_rush = true}, first, finder->span.from_ns};

    rhythm->round_marks = find_round_marks(&finder->entries, rhythm->home);
    finder->stretches.count = 0;
    for (const HistoryEntry *entry = first; r >= 0 && entry < end; entry++)
        r = take_entry(&cutter, entry);

    /* Counted waits with no entry after them may have been rests. */
    cutter.open.is_unfinished = finder->span.is_alive && cutter.counted == 0;
    return r ?: cut(&cutter, end, cutter.counted ? cutter.settled_ns : finder->span.to_ns, end, 0);
}

/* Pass 2 */

static size_t bucket_of(uint64_t ns) {
    size_t bits = 63 - (size_t)__builtin_clzll(ns | STEPS_PER_DOUBLING);

    return bits * STEPS_PER_DOUBLING + (ns >> (bits - 2)) % STEPS_PER_DOUBLING;
}

/* The length that so many tenths of the stretches stay within. */
static uint64_t usual_length(const Habit *habit, uint64_t tenths) {
    uint64_t wanted = ((habit->stretches - 1) * tenths + 9) / 10;
    size_t bucket = bucket_of(0);

    for (uint64_t seen = habit->lengths[bucket]; seen < wanted; seen += habit->lengths[++bucket])
        continue;
    return (2 * (STEPS_PER_DOUBLING + bucket % STEPS_PER_DOUBLING) + 1)
               << (bucket / STEPS_PER_DOUBLING - 2) >>
           1;
}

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

/* From the counts of whole stacks to those of each call in them. */
static int count_callers(const Finder *finder, SampleCount **samples) {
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

static bool is_long(const Finder *finder, const Stretch *stretch) {
    return stretch->rounds == 1 && stretch->busy_ns >= finder->source->least_ns;
}

static Habit *habit_at_hand(Finder *finder) {
    uint64_t home = rhythm_at_hand(finder)->home;

    return HASH_GET(finder->habits, home, &home) ?: HASH_NEW(finder->habits, home, &home);
}

/* Returns 1 if the thread has a long stretch. */
static int learn_habit(Finder *finder, size_t thread) {
    int r = cut_thread(finder, thread);
    Habit *habit = habit_at_hand(finder);
    Rhythm *rhythm = rhythm_at_hand(finder);
    bool has_long = false;

    if (r < 0 || !habit)
        return -ENOMEM;

    ARRAY_FOREACH(entry, &finder->entries)
        if (rhythm_rests_in(rhythm, entry))
            rhythm->rest_ns += entry->length_ns - entry->facts.runnable_ns;
    ARRAY_FOREACH(stretch, &finder->stretches) {
        habit->lengths[bucket_of(stretch->busy_ns / stretch->rounds)] += stretch->rounds;
        habit->stretches += stretch->rounds;
        has_long |= is_long(finder, stretch);
        if (rhythm->home && (!is_long(finder, stretch) || stretch->is_in_rush) && count_leaves(stretch, &habit->samples) < 0)
            return -ENOMEM;
    }
    return has_long;
}

/* Pass 3 */

/* The part of a wait that no rest excuses. */
static uint64_t held_up_ns(const Finder *finder, const HistoryEntry *entry) {
    if (entry->is_total || (entry->kind != ENTRY_BLOCKED && entry->kind != ENTRY_PREEMPTED))
        return 0;
    return rhythm_rests_in(rhythm_at_hand(finder), entry) || may_hide_rest(entry)
               ? entry->facts.runnable_ns
               : entry->length_ns;
}

/* With no rhythm to go by, only a single wait counts, if it is far longer than others at its site.
 */
static int add_long_waits(Finder *finder, const Stretch *stretch, uint64_t usual_ns) {
    for (const HistoryEntry *entry = stretch->first; entry < stretch->end; entry++) {
        const WaitSite *site =
            entry->kind == ENTRY_BLOCKED ? wait_sites_find(finder->sites, entry->stack) : NULL;
        uint64_t held_ns = held_up_ns(finder, entry), end_ns = entry_end(entry);
        bool is_usual =
            site && site->timed_visits > FEW_STRETCHES && entry->facts.reason < REASON_STOPPED &&
            held_ns / FAR_LONGER < UINT64_C(1) << (site->length_bits / site->timed_visits - 1);

        /* A thread that never rests is often kept from the CPU for a moment, and nobody waits for
         * it. */
        is_usual |=
            entry->kind == ENTRY_PREEMPTED && !rhythm_at_hand(finder)->home && held_ns < NS_PER_S;
        if (held_ns >= finder->source->least_ns && !is_usual &&
            ARRAY_PUSH(&finder->found.all,
                       (Stall){finder->thread, end_ns - held_ns, end_ns, usual_ns,
                               stretch->is_unfinished && end_ns >= stretch->to_ns}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_within(const Finder *finder, uint32_t chain, uint32_t start) {
    while (chain && chain != start)
        chain = parent_of(finder, chain);
    return chain == start;
}

/* The samples of one long stretch, beside the others of its habit. */
typedef struct Contrast {
    const Habit *habit;
    const Stretch *stretch;
    SampleCount *own;
} Contrast;

static void contrast_clear(Contrast *contrast) {
    HASH_FREE(contrast->own);
}

static uint64_t count_elsewhere(const Contrast *contrast, uint32_t stack) {
    uint64_t count = count_under(contrast->habit->samples, stack);

    return count - (contrast->stretch->is_in_rush ? MIN(count, count_under(contrast->own, stack)) : 0);
}

/* The outermost call in a stack under which few of the other samples lie, or 0. */
static uint32_t unusual_call(const Finder *finder, const Contrast *contrast, uint32_t stack) {
    uint32_t found = 0;

    for (uint32_t call = parent_of(finder, stack); call && count_elsewhere(contrast, call) * UNUSUAL_FRACTION < count_elsewhere(contrast, 0); call = parent_of(finder, call))
        found = call;
    return found;
}

/* Among many rounds that go unseen, one can stand out by staying in an unusual call. */
static int add_unusual_runs(Finder *finder, const Contrast *contrast, uint64_t usual_ns) {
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
            if (call && samples >= LEAST_SAMPLES && run.to_ns - run.from_ns >= finder->source->least_ns &&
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

typedef enum Verdict { ONE_TASK, MAYBE_BACKLOG, MANY_ROUNDS } Verdict;

/*
 * For a thread that can go round unseen, its samples are the only evidence. It has
 * gone round if some lie on the way to its rest, past the frame at which the main path parts from
 * that.
 */
static Verdict judge_by_samples(const Finder *finder, const Contrast *contrast, bool can_pass) {
    enum { ON_THE_WAY = 3 }; /* The samples at the two ends may lie there anyway. */
    uint32_t home = (uint32_t)contrast->habit->home, way = home, path = main_path(finder, contrast->own);

    while (parent_of(finder, way) && !is_within(finder, path, parent_of(finder, way)))
        way = parent_of(finder, way);
    if (way != home && count_under(contrast->own, way) >= ON_THE_WAY)
        return MANY_ROUNDS;

    /* A loop that is known to be saturated must be seen to do something else, to be called stalled. */
    uint64_t in_path = count_elsewhere(contrast, path), in_all = count_elsewhere(contrast, 0);
    bool is_usual_code = in_path * UNUSUAL_FRACTION >= in_all && (in_all > 0 || contrast->stretch->is_in_rush);

    /* Without its beginning, nothing shows that it ever did. */
    is_usual_code |= contrast->stretch->from_ns == finder->span.from_ns;
    return can_pass && is_usual_code ? MAYBE_BACKLOG : ONE_TASK;
}

/* It is far longer than usual, but may hold many rounds. */
static int judge_unseen(Finder *finder, const Habit *habit, const Stretch *stretch, Stall stall, bool can_pass) {
    _cleanup_(contrast_clear) Contrast contrast = {habit, stretch};
    size_t known = finder->found.all.count;

    if (count_leaves(stretch, &contrast.own) < 0 || count_callers(finder, &contrast.own) < 0)
        return -ENOMEM;

    Verdict verdict = judge_by_samples(finder, &contrast, can_pass);
    int r = verdict == ONE_TASK ? 0 : add_long_waits(finder, stretch, stall.usual_ns);
    if (r >= 0 && verdict != ONE_TASK && finder->found.all.count == known)
        r = add_unusual_runs(finder, &contrast, stall.usual_ns);
    if (r < 0 || verdict == MANY_ROUNDS || finder->found.all.count > known)
        return r;

    stall.is_doubtful = verdict == MAYBE_BACKLOG;
    return ARRAY_PUSH(&finder->found.all, stall);
}

static int judge(Finder *finder, const Habit *habit, const Stretch *stretch) {
    const WaitSite *home = wait_sites_find(finder->sites, (uint32_t)habit->home);
    bool knows_usual = home && habit->stretches > FEW_STRETCHES;
    bool waits_for_input = home && home->reason >= REASON_EVENTS && home->reason <= REASON_INPUT;
    bool shows_passes = waits_for_input && rhythm_at_hand(finder)->round_marks.input;
    Stall stall = {finder->thread, stretch->from_ns, stretch->to_ns,
                   knows_usual ? usual_length(habit, 5) : 0, stretch->is_unfinished};

    /* A thread's start and its end are no rounds of its loop. */
    bool is_round = (stretch->from_ns > finder->span.from_ns || waits_for_input) &&
                    (stretch->to_ns < finder->span.to_ns || finder->span.is_alive);
    if (!home || !is_round || (!knows_usual && home->reason != REASON_EVENTS))
        return add_long_waits(finder, stretch, stall.usual_ns);
    if (knows_usual && (stretch->busy_ns / FAR_LONGER < stall.usual_ns ||
                        (habit->stretches > 10 && stretch->busy_ns / 2 < usual_length(habit, 8))))
        return 0;

    uint64_t longest_ns = 0;
    for (const HistoryEntry *entry = stretch->first; entry < stretch->end; entry++)
        longest_ns = MAX(longest_ns, held_up_ns(finder, entry));

    return shows_passes || longest_ns * 2 > stretch->busy_ns ? ARRAY_PUSH(&finder->found.all, stall)
                                                             : judge_unseen(finder, habit, stretch, stall, home->reason != REASON_SLEEP);
}

static int judge_thread(Finder *finder, size_t thread) {
    int r = cut_thread(finder, thread);
    const Habit *habit = habit_at_hand(finder);

    ARRAY_FOREACH(stretch, &finder->stretches)
        if (r >= 0 && is_long(finder, stretch))
            r = judge(finder, habit, stretch);
    return r;
}

int stalls_find(const StallSource *source, Stalls *ret) {
    _cleanup_(finder_clear) Finder finder = {source};
    _cleanup_(array_clear) ARRAY(size_t) suspects = {0};

    int r = learn_rests(&finder);
    for (size_t thread = 0; r >= 0 && thread < source->thread_count; thread++)
        if ((r = learn_habit(&finder, thread)) > 0)
            r = ARRAY_PUSH(&suspects, thread);
    for (Habit *habit = finder.habits; r >= 0 && suspects.count > 0 && habit;
         habit = habit->hh.next)
        r = count_callers(&finder, &habit->samples);
    ARRAY_FOREACH(thread, &suspects)
        r = r < 0 ? r : judge_thread(&finder, *thread);
    if (r >= 0)
        *ret = TAKE_STRUCT(finder.found);
    return r;
}
