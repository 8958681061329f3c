/* Cuts a thread's time into stretches, at each rest and each sign that it has gone round. */
#include "proto/stalls/finder.h"

/* A place this far below a rest is on another stack. */
enum { OTHER_STACK_HEIGHTS = 1024 * 1024 / 16 };

int finder_load(Finder *finder, size_t thread) {
    finder->thread = thread;
    finder->entries.count = 0;
    return ARRAY_RESERVE(&finder->entries, 1)
               ?: finder->source->load(finder->source->context, thread, &finder->entries,
                                       &finder->span);
}

typedef struct Cutter {
    Finder *finder;
    Stretch open;

    /* Where the last entry that was no total ended, and the totals of waits since. */
    const HistoryEntry *settled;
    uint64_t settled_ns, counted_ns, counted;
    bool has_just_rested; /* It has passed no place since. */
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

    bool is_rush = cutter->counted == 0;

    cutter->open.is_in_rush |= is_rush;

    /* What came just before is the end of a stall, or else only a part of one of these rounds. */
    int r = from_ns - cutter->open.from_ns >= cutter->finder->source->least_ns
                ? cut(cutter, cutter->settled, from_ns, entry, to_ns)
                : 0;
    cutter->open = (Stretch){to_ns, .first = entry, .rounds = 1, .is_in_rush = is_rush};
    return r ?: ARRAY_PUSH(&cutter->finder->stretches, between);
}

bool entry_has_passed(const HistoryEntry *entry, RoundMarks marks) {
    StackHeight below = (marks.home - entry->passed_height) % STACK_HEIGHTS;

    return entry->passes > 0 && marks.home &&
           (entry->passed_height == marks.input || below == 0 || below > OTHER_STACK_HEIGHTS);
}

/* Without hooks, any of the waits that were only counted may have been a rest. */
static bool has_gone_round(const Cutter *cutter, const HistoryEntry *entry) {
    bool is_first_read = cutter->has_just_rested && entry->passes == 1 && cutter->counted == 0 &&
                         !entry->stack_is_borrowed;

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

bool entry_may_hide_rest(const HistoryEntry *entry) {
    if (entry->kind != ENTRY_BLOCKED)
        return entry->kind >= ENTRY_LOST || entry->kind == ENTRY_RUNNING;
    return !entry->stack_is_borrowed &&
           (entry->is_total || (!entry->stack && reason_may_be_rest(entry->facts.reason)));
}

static int take_entry(Cutter *cutter, const HistoryEntry *entry) {
    const Rhythm *rhythm = rhythm_at_hand(cutter->finder);
    bool rests = !entry->stack_is_borrowed && rhythm_rests_in(rhythm, entry);
    int r = 0;

    if (entry->is_total && !entry_may_hide_rest(entry)) {
        cutter->counted_ns += entry->kind == ENTRY_BLOCKED ? entry->length_ns : 0;
        cutter->counted += entry->kind == ENTRY_BLOCKED ? entry->count : 0;
        return 0;
    }

    if (has_gone_round(cutter, entry))
        r = cut_rounds(cutter, entry, entry->passes ?: cutter->counted);
    if (r >= 0 && (rests || entry_may_hide_rest(entry))) {
        bool only_passed = rests && entry->length_ns <= 1;

        cutter->open.is_in_rush |= only_passed;
        r = cut(cutter, entry, entry->from_ns, entry, entry_end(entry) - entry->facts.runnable_ns);
        cutter->open.is_in_rush = only_passed;
    }

    cutter->has_just_rested = rests || (cutter->has_just_rested && entry->passes == 0);
    cutter->settled = entry + 1;
    cutter->settled_ns = entry_end(entry);
    cutter->counted_ns = cutter->counted = 0;
    return r;
}

int finder_cut(Finder *finder, size_t thread) {
    int r = finder_load(finder, thread);
    const HistoryEntry *first = finder->entries.items, *end = first + finder->entries.count;
    Rhythm *rhythm = rhythm_at_hand(finder);
    Cutter cutter = {finder,
                     {finder->span.from_ns, .first = first, .rounds = 1, .is_in_rush = true},
                     first,
                     finder->span.from_ns};

    rhythm->round_marks = find_round_marks(&finder->entries, rhythm->home);
    finder->stretches.count = 0;
    for (const HistoryEntry *entry = first; r >= 0 && entry < end; entry++)
        r = take_entry(&cutter, entry);

    /* Counted waits with no entry after them may have been rests. */
    cutter.open.is_unfinished = finder->span.is_alive && cutter.counted == 0;
    return r ?: cut(&cutter, end, cutter.counted ? cutter.settled_ns : finder->span.to_ns, end, 0);
}
