#include "client/verdict/work.h"

#include "client/trace/history.h"

enum { FEW_SAMPLES = 5 };

typedef struct Candidate {
    CallPath path;
    uint64_t count;
} Candidate;

typedef ARRAY(Candidate) Candidates;

static void candidates_clear(Candidates *candidates) {
    ARRAY_FOREACH(candidate, candidates)
        call_path_clear(&candidate->path);
    array_clear(candidates);
}

int sample_counts_add(SampleCounts **counts, const HistoryEntry *entry) {
    if (!entry->stack)
        return 0;

    SampleCounts *found = HASH_GET_OR_NEW(*counts, stack, &(uint64_t){entry->stack});
    if (!found)
        return -ENOMEM;
    found->count += entry->is_total ? entry->count : 1;
    found->time_ns = entry->from_ns;
    return 0;
}

/* Depth 0 is outermost. NULL past the innermost frame. */
static const Symbol *symbol_at(const Candidate *candidate, size_t depth) {
    size_t count = candidate->path.frames.count;

    return depth < count ? candidate->path.frames.items[count - 1 - depth].symbol : NULL;
}

/* The only function that can have most of the samples at this depth: Boyer and Moore's vote. */
static const Symbol *front_runner(const Candidates *candidates, size_t depth) {
    const Symbol *leader = NULL;
    uint64_t lead = 0;

    ARRAY_FOREACH(candidate, candidates)
        if (symbol_at(candidate, depth) == leader) {
            lead += candidate->count;
        } else if (candidate->count > lead) {
            leader = symbol_at(candidate, depth);
            lead = candidate->count - lead;
        } else {
            lead -= candidate->count;
        }
    return leader;
}

/* Drops the stacks that lack the leading function at this depth, if it has over half of `all`. */
static bool narrow(Candidates *candidates, size_t depth, uint64_t all) {
    const Symbol *leader = front_runner(candidates, depth);
    uint64_t votes = 0;
    size_t kept = 0;

    ARRAY_FOREACH(candidate, candidates)
        votes += symbol_at(candidate, depth) == leader ? candidate->count : 0;
    if (!leader || votes <= all / 2)
        return false;

    ARRAY_FOREACH(candidate, candidates)
        if (symbol_at(candidate, depth) == leader)
            candidates->items[kept++] = *candidate;
        else
            call_path_clear(&candidate->path);
    candidates->count = kept;
    return true;
}

int work_main_path(Trace *trace, const SampleCounts *counts, CallPath *path) {
    _cleanup_(candidates_clear) Candidates candidates = {0};
    uint64_t all = 0;
    size_t depth = 0;

    for (; counts; counts = counts->hh.next) {
        if (ARRAY_PUSH(&candidates, (Candidate){.count = counts->count}) < 0 ||
            call_path_name(trace, (uint32_t)counts->stack, counts->time_ns,
                           &candidates.items[candidates.count - 1].path) < 0)
            return -ENOMEM;
        all += counts->count;
    }
    while (narrow(&candidates, depth, all))
        depth++;

    /* The commonest stack gives the lines, and all of itself if the stacks share no root. */
    Candidate *commonest = candidates.items;
    ARRAY_FOREACH(candidate, &candidates)
        commonest = candidate->count > commonest->count ? candidate : commonest;

    call_path_clear(path);
    if (commonest)
        *path = TAKE_STRUCT(commonest->path);
    if (depth > 0 && depth < path->frames.count)
        ARRAY_REMOVE(&path->frames, 0, path->frames.count - depth);
    return 0;
}

int work_usual_path(Trace *trace, const TraceThread *thread, const TimeWindows *except,
                    CallPath *path) {
    SampleCounts *counts = NULL;
    uint64_t samples = 0;
    size_t next = 0; /* The first window that has not ended. */
    int r = 0;

    for (HistoryReader reader = history_reader(trace, thread); r >= 0 && history_next(&reader);) {
        const HistoryEntry *entry = &reader.entry;

        while (next < except->count && except->items[next].to_ns < entry->from_ns)
            next++;
        if ((entry->kind == ENTRY_SAMPLE || entry->kind == ENTRY_RUNNING) &&
            (next == except->count || entry_end(entry) < except->items[next].from_ns)) {
            samples += entry->is_total ? entry->count : 1;
            r = sample_counts_add(&counts, entry);
        }
    }
    if (r >= 0 && samples > FEW_SAMPLES)
        r = work_main_path(trace, counts, path);
    HASH_FREE(counts);
    return r;
}
