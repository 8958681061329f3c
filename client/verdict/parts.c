#include "client/verdict/parts.h"

#include <sys/syscall.h>

#include "client/trace/history-names.h"

const char *const thread_state_names[THREAD_STATES] = {
    [THREAD_RUNNING] = "running", [THREAD_RUNNABLE] = "runnable", [THREAD_THROTTLED] = "throttled",
    [THREAD_BLOCKED] = "blocked", [THREAD_SLEEPING] = "sleeping", [THREAD_STOPPED] = "stopped",
    [THREAD_FROZEN] = "frozen",
};

/*
 * The parts that waits with one stack have gone to. Of very many short waits, the kernel takes the
 * object of a few and the call of some more, and only counts the rest.
 */
typedef struct KnownSite {
    uint64_t stack;
    Part *with_call, *with_object;
    bool has_several_objects;
    UT_hash_handle hh;
} KnownSite;

void parts_clear(Parts *parts) {
    for (Part *part = parts->largest; part; part = part->hh.next)
        array_clear(&part->waits);
    HASH_FREE(parts->largest);
    HASH_FREE(parts->samples);
    HASH_FREE(parts->sites);
}

static uint64_t overlap_ns(TimeWindow window, uint64_t from_ns, uint64_t to_ns) {
    from_ns = MAX(from_ns, window.from_ns);
    to_ns = MIN(to_ns, window.to_ns);
    return to_ns > from_ns ? to_ns - from_ns : 0;
}

static bool is_rest(const Rhythm *rhythm, RestRule rule, const HistoryEntry *entry) {
    WaitReason reason = entry->facts.reason;

    if (rule == RESTS_NONE || !rhythm_rests_in(rhythm, entry))
        return false;
    if (rhythm->home)
        return rule == RESTS_ALL || entry->stack == rhythm->home;

    /* For a thread with no rhythm, every wait passes for a rest. These say what it waited for. */
    return rule == RESTS_ALL && reason != REASON_INPUT && reason != REASON_POLL &&
           reason != REASON_SLEEP;
}

/* Waits for the disk go by their call and file, as one job often has them in many places. */
static PartKey key_of_wait(const HistoryEntry *entry) {
    const WaitFacts *facts = &entry->facts;
    uint32_t call = facts->in_syscall ? facts->syscall + 1 : 0;

    /* A pause catches a thread wherever it is. */
    if (facts->role == WAIT_PAUSED)
        return (PartKey){THREAD_BLOCKED, 0, call, facts->object};

    switch (facts->reason) {
    case REASON_STOPPED:
        return (PartKey){THREAD_STOPPED};
    case REASON_FROZEN:
        return (PartKey){THREAD_FROZEN};
    case REASON_SLEEP:
        return (PartKey){THREAD_SLEEPING, entry->stack};
    case REASON_DISK:
    case REASON_PAGE_FAULT:
        return (PartKey){THREAD_BLOCKED, 0, call, facts->object};
    default:
        return (PartKey){THREAD_BLOCKED, entry->stack, call, facts->object};
    }
}

static bool has_facts(const HistoryEntry *entry) {
    return entry->facts.reason != REASON_UNKNOWN || entry->facts.in_syscall;
}

static int note_site(Parts *parts, uint32_t stack, Part *part) {
    KnownSite *site = HASH_GET_OR_NEW(parts->sites, stack, &(uint64_t){stack});
    if (!site)
        return -ENOMEM;

    if (part->key.object) {
        site->has_several_objects |= site->with_object && site->with_object != part;
        site->with_object = part;
    } else {
        site->with_call = part;
    }
    return 0;
}

static void move_time(Part *from, Part *to) {
    to->total_ns += TAKE(from->total_ns, 0);
    to->count += TAKE(from->count, 0);
}

/* Short waits that lack facts get those of the others at their site, if those agree. */
static void merge_counted(Parts *parts) {
    for (const KnownSite *site = parts->sites; site; site = site->hh.next) {
        PartKey key = {THREAD_BLOCKED, (uint32_t)site->stack};
        Part *counted = HASH_GET(parts->largest, key, &key);
        Part *known =
            site->with_object && !site->has_several_objects ? site->with_object : site->with_call;

        if (known && counted && !has_facts(&counted->example))
            move_time(counted, known);
        if (known && site->with_call && site->with_call != known &&
            site->with_call->example.length_ns < LONG_WAIT_NS)
            move_time(site->with_call, known);
    }
}

static bool tells_more(const HistoryEntry *entry, const HistoryEntry *other) {
    return (COMPARE(!!entry->stack, !!other->stack)
                ?: COMPARE(other->is_total, entry->is_total)
                ?: COMPARE(entry->length_ns, other->length_ns)) > 0 ||
           other->length_ns == 0;
}

/* NULL without memory. */
static Part *add_time(Parts *parts, PartKey key, const HistoryEntry *entry, uint64_t time_ns) {
    Part *part = HASH_GET_OR_NEW(parts->largest, key, &key);
    if (!part)
        return NULL;

    parts->busy_ns += time_ns;
    part->total_ns += time_ns;
    part->count += entry->is_total ? count_in_part(entry->count, time_ns, entry->length_ns) : 1;
    if (tells_more(entry, &part->example))
        part->example = *entry;
    return part;
}

static int add_wait(Parts *parts, TimeWindow window, const HistoryEntry *entry, bool rests) {
    bool is_blocked = entry->kind == ENTRY_BLOCKED;
    uint64_t woken_ns = is_blocked ? entry_woken_ns(entry) : entry->from_ns;
    uint64_t blocked_ns = overlap_ns(window, entry->from_ns, woken_ns);
    uint64_t runnable_ns = overlap_ns(window, woken_ns, entry_end(entry));
    PartKey runnable = {entry->facts.throttled ? THREAD_THROTTLED : THREAD_RUNNABLE};

    if (runnable_ns > 0 && !add_time(parts, runnable, entry, runnable_ns))
        return -ENOMEM;
    if (blocked_ns == 0 || rests || entry_is_pass(entry))
        return 0;

    Part *part = add_time(parts, key_of_wait(entry), entry, blocked_ns);
    if (!part || (entry->stack && has_facts(entry) && note_site(parts, entry->stack, part) < 0))
        return -ENOMEM;
    if (entry->is_total || part->key.state != THREAD_BLOCKED)
        return 0;

    HistoryEntry wait = *entry;
    wait.from_ns = MAX(entry->from_ns, window.from_ns);
    wait.length_ns = blocked_ns;
    wait.facts.runnable_ns = 0;
    return ARRAY_PUSH(&part->waits, wait);
}

/* Whether the entry comes right after a wait that a timer has ended. */
static bool follows_timer(const HistoryEntry *entry, const HistoryEntry *wait) {
    enum { PAUSE_FRACTION = 10 };

    return wait->facts.waker.kind == WAKER_INTERRUPT && wait->facts.reason != REASON_SLEEP &&
           wait->stack && !wait->is_total &&
           entry->from_ns - entry_end(wait) < wait->length_ns / PAUSE_FRACTION;
}

/* An interrupt that ends a wait on a connection or for the disk is no timer, but the answer. */
static bool resumes(const Trace *trace, const HistoryEntry *entry, const HistoryEntry *wait) {
    const WaitFacts *facts = &wait->facts;

    return entry->kind == ENTRY_BLOCKED && !entry->is_total && entry->stack == wait->stack &&
           facts->reason != REASON_DISK && facts->reason != REASON_PAGE_FAULT &&
           (facts->object == entry->facts.object ||
            history_object_kind(trace, facts) == OBJECT_OTHER);
}

/* Moves `last` on through the waits that resume it. If the history breaks off, its waker is
 * unknown. */
static void find_last_resumed(const Trace *trace, HistoryReader reader, const Rhythm *rhythm,
                              HistoryEntry *last) {
    for (const HistoryEntry *next = &reader.entry;
         history_next(&reader) && follows_timer(next, last);) {
        if (resumes(trace, next, last))
            *last = *next;
        else if (reader.loss || (next->kind == ENTRY_BLOCKED && !next->is_total && !next->stack))
            last->facts.waker = (Waker){0};
        else if (next->kind == ENTRY_BLOCKED &&
                 (next->facts.syscall != SYS_futex || rhythm_rests_in(rhythm, next)))
            return;
    }
}

/*
 * A timer often breaks into a long wait, as PostgreSQL's does to look for a deadlock. If the thread
 * goes straight back to it, it has waited all along for whoever ends the last of those.
 * `last` remembers that one from call to call.
 */
static HistoryEntry join_resumed(const Trace *trace, const HistoryReader *at, const Rhythm *rhythm,
                                 HistoryEntry *last) {
    HistoryEntry wait = at->entry;

    if (wait.kind != ENTRY_BLOCKED || wait.facts.waker.kind != WAKER_INTERRUPT)
        return wait;
    if (wait.from_ns >= entry_end(last)) {
        *last = wait;
        find_last_resumed(trace, *at, rhythm, last);
    }
    if (last->facts.waker.kind != WAKER_INTERRUPT) {
        wait.facts.waker = last->facts.waker;
        wait.facts.waker_name = last->facts.waker_name;
        wait.facts.object = last->facts.object;
    }
    return wait;
}

/* Whatever time no entry accounts for was spent on the CPU. */
static int add_window(ThreadActivity *activity, size_t thread, TimeWindow window, RestRule rule,
                      Parts *parts) {
    const TraceThread *traced = &activity->trace->threads.items[thread];
    const Rhythm *rhythm = &activity->stalls.rhythms.items[thread];
    uint64_t running_ns = overlap_ns(window, history_from_ns(traced), traced->info->end_ns);
    HistoryEntry last_resumed = {0};
    HistoryReader reader;

    int r = activity_seek(activity, thread, window.from_ns, &reader);
    while (r >= 0 && history_next(&reader) && reader.entry.from_ns < window.to_ns) {
        const HistoryEntry *entry = &reader.entry;

        if (entry_end(entry) < window.from_ns)
            continue;
        if (entry->kind == ENTRY_SAMPLE || entry->kind == ENTRY_RUNNING) {
            r = sample_counts_add(&parts->samples, entry);
            continue;
        }
        running_ns -= overlap_ns(window, entry->from_ns, entry_end(entry));
        if (entry_is_wait(entry)) {
            HistoryEntry wait = join_resumed(activity->trace, &reader, rhythm, &last_resumed);

            r = add_wait(parts, window, &wait, is_rest(rhythm, rule, entry));
        }
    }
    if (r >= 0 && running_ns > 0 &&
        !add_time(parts, (PartKey){THREAD_RUNNING}, &(HistoryEntry){0}, running_ns))
        return -ENOMEM;
    return r;
}

static int largest_first(const Part *a, const Part *b) {
    return COMPARE(b->total_ns, a->total_ns);
}

int parts_add_up(ThreadActivity *activity, size_t thread, const TimeWindows *windows, RestRule rule,
                 Parts *parts) {
    ARRAY_FOREACH(window, windows)
        if (add_window(activity, thread, *window, rule, parts) < 0)
            return -ENOMEM;
    merge_counted(parts);
    HASH_SORT(parts->largest, largest_first);
    return 0;
}
