#include "client/verdict/goroutines.h"

#include "client/trace/history.h"
#include "client/verdict/work.h"
#include "common/text.h"

/* How long a goroutine has been parked is not known, so this much before is looked at. */
#define BEFORE_SNAPSHOT_NS NS_PER_S

/* Work is named if it took this part of one CPU. On a crowded host, a busy thread gets little. */
enum { FEWEST_SAMPLES = 3, LEAST_PART = 32 };

static void group_clear(ParkedGroup *group) {
    call_path_clear(&group->path);
}

void goroutines_clear(Goroutines *goroutines) {
    ARRAY_CLEAR_WITH(&goroutines->at_snapshot.groups, group_clear);
    ARRAY_CLEAR_WITH(&goroutines->during_call.groups, group_clear);
    ARRAY_CLEAR_WITH(&goroutines->call.groups, group_clear);
    call_path_clear(&goroutines->ran_during_call);
    call_path_clear(&goroutines->ran_before_lock);
}

static bool has_any_prefix(const char *name, const char *const *prefixes) {
    while (*prefixes && !skip_prefix(name, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool is_runtime(const Symbol *symbol) {
    static const char *const prefixes[] = {"runtime.", "unique.runtime_", NULL};

    return has_any_prefix(symbol->name, prefixes);
}

static bool carries_out_waits(const Symbol *symbol) {
    static const char *const prefixes[] = {"sync.", "internal/", "time.Sleep", NULL};

    return is_runtime(symbol) || has_any_prefix(symbol->name, prefixes);
}

static bool takes_lock(const Symbol *symbol) {
    static const char *const prefixes[] = {"sync.(*Mutex).", "sync.(*RWMutex).",
                                           "internal/sync.(*Mutex).", NULL};

    return has_any_prefix(symbol->name, prefixes);
}

/* The call that the program itself made is kept, unless it is one that the compiler put in. */
static void interpret(ParkedGroup *group) {
    const PathFrame *frames = group->path.frames.items;
    size_t first = 0;

    for (; first + 1 < group->path.frames.count && carries_out_waits(frames[first].symbol);
         first++) {
        group->is_for_lock |= takes_lock(frames[first].symbol);
        group->is_for_others |= streq(frames[first].symbol->name, "sync.(*WaitGroup).Wait");
    }
    group->first_telling_frame = first - (first > 0 && !is_runtime(frames[first - 1].symbol));
}

static bool is_same_place(const GoroutineSighting *a, const GoroutineSighting *b) {
    return a->stack == b->stack && a->reason == b->reason;
}

uint32_t parked_list_count(const ParkedList *list, const ParkedGroup *group) {
    const ParkedGroup *same =
        ARRAY_FIND(each, &list->groups, is_same_place(&each->seen, &group->seen));

    return same ? same->seen.count : 0;
}

static int add_group(Trace *trace, const GoroutineSighting *sighting, ParkedList *list) {
    _cleanup_free_ char *reason = chain_text(&trace->links, sighting->reason);
    _cleanup_(group_clear)
        ParkedGroup group = {*sighting, reason ? trace_keep_text(trace, reason) : NULL};

    if (!group.reason || ARRAY_RESERVE(&list->groups, 1) < 0 ||
        call_path_name(trace, sighting->stack, sighting->time_ns, &group.path) < 0)
        return -ENOMEM;
    if (ARRAY_FIND(frame, &group.path.frames, !is_runtime(frame->symbol))) {
        interpret(&group);
        list->groups.items[list->groups.count++] = TAKE_STRUCT(group);
    }
    return 0;
}

static int add_to_list(Trace *trace, const GoroutineSighting *sighting, ParkedList *list) {
    if (sighting->stack)
        return add_group(trace, sighting, list);
    list->unread += sighting->count;
    return 0;
}

static int add_look(Trace *trace, GoroutineSighting look, Goroutines *goroutines) {
    ParkedGroup *known =
        ARRAY_FIND(each, &goroutines->call.groups, is_same_place(&each->seen, &look));
    size_t places = goroutines->call.groups.count;

    look.count = 1;
    if (known)
        known->seen.count++;
    else if (look.stack && add_group(trace, &look, &goroutines->call) < 0)
        return -ENOMEM;

    if (goroutines->looks++ == 0)
        goroutines->looked.from_ns = look.time_ns;
    goroutines->looked.to_ns = look.time_ns;
    goroutines->parked_looks += known || goroutines->call.groups.count > places;
    return 0;
}

/* A goroutine's address is used again by later ones, so the time must fit as well. */
static int add_sighting(Trace *trace, const TraceProcess *process,
                        const GoroutineSighting *sighting, Goroutines *goroutines) {
    const ManifestTrigger *hit = &trace->manifest.trigger;

    if (sighting->kind == SIGHTING_AT_SNAPSHOT) {
        goroutines->has_list_after_call |= process == trace->processes.items;
        return add_to_list(trace, sighting, &goroutines->at_snapshot);
    }
    if (process != trace->processes.items || hit->kind != TRIGGER_SLOW ||
        sighting->time_ns - hit->start_ns > hit->duration_ns)
        return 0;
    if (sighting->kind == SIGHTING_DURING_CALL)
        return add_to_list(trace, sighting, &goroutines->during_call);
    return sighting->goroutine == hit->goroutine ? add_look(trace, *sighting, goroutines) : 0;
}

static int largest_first(const void *left, const void *right) {
    const ParkedGroup *a = left, *b = right;

    return COMPARE(b->seen.count, a->seen.count) ?: COMPARE(a->seen.stack, b->seen.stack);
}

/* Leaves `path` empty unless that is the program's own code, and took a part worth telling. */
static int find_busy_path(Trace *trace, const TraceProcess *process, TimeWindow window,
                          CallPath *path) {
    SampleCounts *counts = NULL;
    uint64_t samples = 0;
    int r = 0;

    ARRAY_FOREACH(thread, &trace->threads) {
        if (thread_process(trace, thread) != process)
            continue;
        for (HistoryReader reader = history_reader(trace, thread);
             r >= 0 && history_next(&reader) && reader.entry.from_ns <= window.to_ns;)
            if (reader.entry.kind == ENTRY_SAMPLE && reader.entry.from_ns >= window.from_ns) {
                samples++;
                r = sample_counts_add(&counts, &reader.entry);
            }
    }

    double expected =
        process->manifest->sample.frequency * (double)(window.to_ns - window.from_ns) / NS_PER_S;
    if (r >= 0 && samples >= FEWEST_SAMPLES && (double)samples >= expected / LEAST_PART)
        r = work_main_path(trace, counts, path);
    if (!ARRAY_FIND(frame, &path->frames,
                    frame->symbol->kind != SYMBOL_STATE && !is_runtime(frame->symbol)))
        call_path_clear(path);
    HASH_FREE(counts);
    return r;
}

int goroutines_read(Trace *trace, Goroutines *goroutines) {
    const ManifestTrigger *hit = &trace->manifest.trigger;

    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(sighting, &process->history.goroutines)
            if (add_sighting(trace, process, sighting, goroutines) < 0)
                return -ENOMEM;
    ARRAY_SORT(&goroutines->at_snapshot.groups, largest_first);
    ARRAY_SORT(&goroutines->during_call.groups, largest_first);
    ARRAY_SORT(&goroutines->call.groups, largest_first);

    TimeWindow call = {hit->start_ns, hit->start_ns + hit->duration_ns};
    if (hit->kind == TRIGGER_SLOW && hit->goroutine &&
        find_busy_path(trace, trace->processes.items, call, &goroutines->ran_during_call) < 0)
        return -ENOMEM;

    const ParkedGroup *at_lock = goroutines_at_lock(goroutines);
    if (!at_lock)
        return 0;

    uint64_t end_ns = at_lock->path.process->manifest->frozen_at.ns;
    TimeWindow before = {end_ns - MIN(end_ns, BEFORE_SNAPSHOT_NS), end_ns};
    return find_busy_path(trace, at_lock->path.process, before, &goroutines->ran_before_lock);
}
