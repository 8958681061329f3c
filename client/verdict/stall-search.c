#include "client/verdict/stall-search.h"

#include "client/trace/history.h"
#include "client/verdict/common-stacks.h"

typedef struct Member {
    const TraceThread *thread;
    const Manifest *manifest;
} Member;

/* The threads that are judged together. */
typedef struct Search {
    const Trace *trace;
    uint64_t least_ns;
    const Member *members;
    size_t count;
    CommonStacks *common; /* NULL within one process. */
} Search;

static int load_member(void *context, size_t index, HistoryEntries *entries, ThreadSpan *ret_span) {
    const Search *search = context;
    const Member *member = &search->members[index];
    uint64_t end_ns = member->thread->info->end_ns;

    for (HistoryReader reader = history_reader(search->trace, member->thread);
         history_next(&reader);) {
        HistoryEntry entry = reader.entry;

        if ((search->common &&
             common_stacks_translate(search->common, entry.from_ns, &entry.stack) < 0) ||
            ARRAY_PUSH(entries, entry) < 0)
            return -ENOMEM;
    }
    *ret_span = (ThreadSpan){MIN(history_from_ns(member->thread), end_ns), end_ns,
                             end_ns >= member->manifest->frozen_at.ns};
    return 0;
}

static uint32_t parent_of(void *context, uint32_t chain) {
    const Search *search = context;

    if (search->common)
        return common_stacks_parent(search->common, chain);
    return chain ? search->trace->links.items[chain - 1].parent : 0;
}

static int run_search(Search *search, Stalls *ret) {
    StallSource source = {search,
                          search->count,
                          load_member,
                          parent_of,
                          search->members->manifest->history.hooked,
                          search->least_ns,
                          search->common != NULL};

    return stalls_find(&source, ret);
}

static size_t index_of(const Search *search, size_t member) {
    return (size_t)(search->members[member].thread - search->trace->threads.items);
}

static int add_stall(const Search *search, Stall stall, Stalls *stalls) {
    stall.thread = index_of(search, stall.thread);
    return ARRAY_PUSH(&stalls->all, stall);
}

static int search_process(Search *search, Stalls *stalls) {
    _cleanup_(stalls_clear) Stalls found = {0};

    if (run_search(search, &found) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < search->count; i++)
        stalls->rhythms.items[index_of(search, i)] = TAKE_STRUCT(found.rhythms.items[i]);
    ARRAY_FOREACH(stall, &found.all)
        if (add_stall(search, *stall, stalls) < 0)
            return -ENOMEM;
    return 0;
}

/* Makes `own` the same as `common`, but in the numbers of the thread's own stacks. */
static int adopt_rhythm(const Search *search, size_t member, const Rhythm *common, Rhythm *own) {
    own->rests.count = 0;
    *own = (Rhythm){own->rests, common->home, common->round_marks, common->rest_ns, true};

    for (HistoryReader reader = history_reader(search->trace, search->members[member].thread);
         history_next(&reader);) {
        HistoryEntry entry = reader.entry;

        entry.stack = search->common->numbers[entry.stack];
        if (!rhythm_rests_in(common, &entry))
            continue;
        if (entry.stack == common->home)
            own->home = reader.entry.stack;
        if (!ARRAY_FIND(rest, &own->rests, *rest == reader.entry.stack) &&
            ARRAY_PUSH(&own->rests, reader.entry.stack) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&own->rests, compare_uint32);
    return 0;
}

/* Replaces what its own process has shown of each new thread. `is_replaced` goes by thread. */
static int search_family(Search *search, bool *is_replaced, Stalls *stalls, Stalls *replacements) {
    _cleanup_(stalls_clear) Stalls found = {0};
    bool has_new = false;

    for (size_t i = 0; i < search->count; i++)
        has_new |= stalls->rhythms.items[index_of(search, i)].is_new;
    if (!has_new)
        return 0;
    if (run_search(search, &found) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < search->count; i++) {
        Rhythm *own = &stalls->rhythms.items[index_of(search, i)];

        is_replaced[index_of(search, i)] = own->is_new;
        if (own->is_new && adopt_rhythm(search, i, &found.rhythms.items[i], own) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(stall, &found.all)
        if (is_replaced[index_of(search, stall->thread)] &&
            add_stall(search, *stall, replacements) < 0)
            return -ENOMEM;
    return 0;
}

static int compare_families(const Member *left, const Member *right) {
    const Manifest *a = left->manifest, *b = right->manifest;

    return COMPARE(a->process.parent_pid, b->process.parent_pid)
               ?: strcmp(a->process.name ?: "", b->process.name ?: "")
               ?: COMPARE(a->history.hooked, b->history.hooked);
}

static int compare_processes(const Member *a, const Member *b) {
    return COMPARE(a->thread->process, b->thread->process);
}

static int compare_members(const void *left, const void *right) {
    const Member *a = left, *b = right;

    return compare_families(a, b) ?: compare_processes(a, b) ?: COMPARE(a->thread, b->thread);
}

/* Moves on to the next members that compare equal. False after the last. */
static bool next_run(Search *search, const Member *end,
                     int (*compare)(const Member *, const Member *)) {
    search->members += TAKE(search->count, 0);
    while (search->members + search->count < end &&
           compare(search->members, search->members + search->count) == 0)
        search->count++;
    return search->count > 0;
}

/* Without a known parent, a server's master would pass for one of its workers. */
static bool has_siblings(const Search *search) {
    return search->members->manifest->process.parent_pid != 0 &&
           compare_processes(search->members, search->members + search->count - 1) != 0;
}

static int search_families(Search search, const Member *end, Stalls *stalls) {
    _cleanup_(common_stacks_clear) CommonStacks common = {0};
    _cleanup_(stalls_clear) Stalls replacements = {0};
    _cleanup_free_ bool *is_replaced = calloc(search.trace->threads.count, sizeof(*is_replaced));

    if (!is_replaced || common_stacks_init(&common, search.trace) < 0)
        return -ENOMEM;

    search.common = &common;
    while (next_run(&search, end, compare_families))
        if (has_siblings(&search) && search_family(&search, is_replaced, stalls, &replacements) < 0)
            return -ENOMEM;
    ARRAY_FOREACH(stall, &stalls->all)
        if (!is_replaced[stall->thread] && ARRAY_PUSH(&replacements.all, *stall) < 0)
            return -ENOMEM;

    array_clear(&stalls->all);
    stalls->all = TAKE_STRUCT(replacements.all);
    return 0;
}

static int compare_stalls(const void *left, const void *right) {
    const Stall *a = left, *b = right;

    return COMPARE(a->thread, b->thread) ?: COMPARE(a->from_ns, b->from_ns);
}

int stall_search(const Trace *trace, uint64_t least_ns, Stalls *stalls) {
    _cleanup_(array_clear) ARRAY(Member) members = {0};

    ARRAY_FOREACH(thread, &trace->threads)
        if (ARRAY_PUSH(&members, (Member){thread, thread_manifest(trace, thread)}) < 0 ||
            ARRAY_PUSH(&stalls->rhythms, (Rhythm){0}) < 0)
            return -ENOMEM;
    if (members.count == 0)
        return 0;

    ARRAY_SORT(&members, compare_members);
    const Search first = {trace, least_ns, members.items};
    const Member *end = members.items + members.count;
    for (Search search = first; next_run(&search, end, compare_processes);)
        if (search_process(&search, stalls) < 0)
            return -ENOMEM;
    if (trace->processes.count > 1 && search_families(first, end, stalls) < 0)
        return -ENOMEM;

    ARRAY_SORT(&stalls->all, compare_stalls);
    return 0;
}
