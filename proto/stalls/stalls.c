/*
 * Three passes over the threads. The first learns their rests. The second cuts their time into
 * stretches, and learns what is usual. The third judges the long ones.
 */
#include "proto/stalls/finder.h"

enum {
    FEW_STRETCHES = 2, /* So many others tell what is usual. */
    FAR_LONGER = 10,
};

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
    HASH_FREE(finder->samples);
    stalls_clear(&finder->found);
    array_clear(&finder->entries);
    array_clear(&finder->stretches);
}

/* Pass 1 */

static int note_visitor(Finder *finder, size_t thread, Visitor *visitor) {
    int r = finder_load(finder, thread)
                ?: wait_sites_note(&finder->sites, &finder->entries, &visitor->sites);
    if (r < 0 || finder->entries.count == 0)
        return r;

    const HistoryEntry *first = finder->entries.items, *last = first + finder->entries.count - 1;
    if (first->kind == ENTRY_BLOCKED && first->from_ns <= finder->span.from_ns)
        visitor->first_stack = first->stack;
    if (last->kind == ENTRY_BLOCKED && entry_end(last) >= finder->span.to_ns)
        visitor->last_stack = last->stack;
    return 0;
}

static int learn_rests(Finder *finder) {
    size_t count = finder->source->thread_count;
    _cleanup_free_ Visitor *visitors = calloc(count + 1, sizeof(*visitors));
    int r = visitors ? ARRAY_RESERVE(&finder->found.rhythms, count) : -ENOMEM;

    for (size_t i = 0; r >= 0 && i < count; i++)
        r = note_visitor(finder, i, &visitors[i]);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = ARRAY_PUSH(&finder->found.rhythms, (Rhythm){0})
                ?: rests_choose(&visitors[i].sites, visitors[i].last_stack,
                                &finder->found.rhythms.items[i]);
    if (r >= 0 && finder->source->is_family)
        r = learn_from_family(finder, visitors);
    for (size_t i = 0; visitors && i < count; i++)
        array_clear(&visitors[i].sites);
    return r;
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

static Habit *habit_at_hand(Finder *finder) {
    uint64_t home = rhythm_at_hand(finder)->home;

    return HASH_GET(finder->habits, home, &home) ?: HASH_NEW(finder->habits, home, &home);
}

/* A thread of the program's also waits in the runtime's code alone, as it starts and as it ends. */
static bool only_keeps_house(const HistoryEntries *entries) {
    return ARRAY_FIND(entry, entries, entry->facts.role == WAIT_HOUSEKEEPING) &&
           !ARRAY_FIND(entry, entries,
                       entry->kind == ENTRY_BLOCKED && entry->facts.depth &&
                           entry->facts.role != WAIT_HOUSEKEEPING);
}

/* Returns 1 if the thread has a long stretch. */
static int learn_habit(Finder *finder, size_t thread) {
    int r = finder_cut(finder, thread);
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
    }
    if (rhythm->home && count_usual_leaves(finder, &habit->samples) < 0)
        return -ENOMEM;
    rhythm->is_housekeeper = only_keeps_house(&finder->entries);
    return has_long && !rhythm->is_housekeeper;
}

/* Pass 3 */

/* The part of a wait that no rest excuses. */
static uint64_t held_up_ns(const Finder *finder, const HistoryEntry *entry) {
    if (entry->is_total || (entry->kind != ENTRY_BLOCKED && entry->kind != ENTRY_PREEMPTED))
        return 0;
    return rhythm_rests_in(rhythm_at_hand(finder), entry) || entry_may_hide_rest(entry)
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
        bool is_usual = site && site->timed_visits > FEW_STRETCHES &&
                        entry->facts.reason < REASON_STOPPED && !role_is_pause(entry->facts.role) &&
                        held_ns / FAR_LONGER < UINT64_C(1)
                                                   << (site->length_bits / site->timed_visits - 1);

        /* Only its owner proves that a futex is a lock, and no condition on which the thread idles.
         */
        is_usual |= entry->facts.reason == REASON_LOCK && !rhythm_at_hand(finder)->home &&
                    !waker_has_ids(&entry->facts.waker) && !role_is_pause(entry->facts.role);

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

/* Many short waits make one task if they are at a site that the threads seldom come to otherwise.
 */
static bool waits_somewhere_new(const Finder *finder, const Stretch *stretch) {
    enum { LEAST_WAITS = 10, SHARE = 4 };
    uint64_t waits = 0;

    for (const HistoryEntry *entry = stretch->first; entry < stretch->end; entry++)
        waits += entry->kind == ENTRY_BLOCKED ? entry->count : 0;

    uint64_t new_waits = 0;
    for (const HistoryEntry *entry = stretch->first; entry < stretch->end; entry++) {
        const WaitSite *site =
            entry->kind == ENTRY_BLOCKED ? wait_sites_find(finder->sites, entry->stack) : NULL;

        if (site && site->reason >= REASON_OUTPUT && site->visits <= waits * SHARE)
            new_waits += entry->count;
    }
    return new_waits >= LEAST_WAITS && new_waits * 2 > waits && !stretch->is_in_rush;
}

/* It is far longer than usual, but may hold many rounds. */
static int judge_unseen(Finder *finder, const Habit *habit, const Stretch *stretch, Stall stall,
                        bool can_pass) {
    _cleanup_(contrast_clear) Contrast contrast = {habit, stretch};
    size_t known = finder->found.all.count;

    if (contrast_fill(finder, &contrast) < 0)
        return -ENOMEM;

    SampleVerdict verdict = waits_somewhere_new(finder, stretch)
                                ? ONE_TASK
                                : judge_by_samples(finder, &contrast, can_pass);
    int r = verdict == ONE_TASK ? 0 : add_long_waits(finder, stretch, stall.usual_ns);
    if (r >= 0 && verdict != ONE_TASK && finder->found.all.count == known)
        r = add_unusual_runs(finder, &contrast, stall.usual_ns);
    if (r < 0 || verdict == MANY_ROUNDS || finder->found.all.count > known)
        return r;

    stall.is_doubtful = verdict == MAYBE_BACKLOG;
    return ARRAY_PUSH(&finder->found.all, stall);
}

static uint64_t count_reads(const HistoryEntry *entry, const HistoryEntry *end,
                            StackHeight height) {
    uint64_t reads = 0;

    for (; entry < end; entry++)
        reads += entry->passed_input && entry->passed_height == height ? entry->passes : 0;
    return reads;
}

/*
 * Workers that share a listening socket mostly wake for nothing, so no place is their usual input.
 * A stretch that reads just once where other rounds read too is still one request.
 */
static bool takes_one_request(const Finder *finder, const Stretch *stretch) {
    const HistoryEntry *all = finder->entries.items, *all_end = all + finder->entries.count;

    /* A pass is told by the entry after it. */
    const HistoryEntry *entry = stretch->first + 1, *end = stretch->end + (stretch->end < all_end);
    while (entry < end && entry->passes == 0)
        entry++;
    return entry < end && !stretch->is_in_rush &&
           count_reads(entry, end, entry->passed_height) == 1 &&
           count_reads(all, all_end, entry->passed_height) > FEW_STRETCHES + 1;
}

static int judge(Finder *finder, const Habit *habit, const Stretch *stretch) {
    const WaitSite *home = wait_sites_find(finder->sites, (uint32_t)habit->home);
    bool knows_usual = home && habit->stretches > FEW_STRETCHES;
    bool waits_for_input = home && home->reason >= REASON_EVENTS && home->reason <= REASON_INPUT;
    bool shows_passes = waits_for_input && rhythm_at_hand(finder)->round_marks.input;
    Stall stall = {finder->thread, stretch->from_ns, stretch->to_ns,
                   knows_usual ? usual_length(habit, 5) : 0, stretch->is_unfinished};

    /* Nothing shows that it ran before its first entry. Recording may have been slow to begin. */
    if (stretch->from_ns == finder->span.from_ns && stretch->first == stretch->end)
        return 0;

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

    return shows_passes || longest_ns * 2 > stretch->busy_ns ||
                   (waits_for_input && takes_one_request(finder, stretch))
               ? ARRAY_PUSH(&finder->found.all, stall)
               : judge_unseen(finder, habit, stretch, stall, home->reason != REASON_SLEEP);
}

static int judge_thread(Finder *finder, size_t thread) {
    int r = finder_cut(finder, thread);
    const Habit *habit = habit_at_hand(finder);

    HASH_FREE(finder->samples);
    if (r >= 0 && habit->home)
        r = count_usual_leaves(finder, &finder->samples) ?: count_callers(finder, &finder->samples);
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
