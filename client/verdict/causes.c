#include "client/verdict/causes.h"

#include "client/trace/history-names.h"

enum { MAX_LINKS = 32, NOTABLE_FRACTION = 5, TRIFLING_FRACTION = 50 };

/* A thread and the times in which to look at it. */
typedef struct Lead {
    size_t thread;
    TimeWindows windows;
    uint64_t total_ns;
    RestRule rests;
    TimeWindow span; /* From the first window to the last. */
} Lead;

typedef ARRAY(Hold) Holds;

static void lead_clear(Lead *lead) {
    array_clear(&lead->windows);
}

void chain_clear(Chain *chain) {
    ARRAY_FOREACH(cause, &chain->causes) {
        call_path_clear(&cause->main.path);
        for (size_t i = 0; i < MAX_LESSER_SHARES; i++)
            call_path_clear(&cause->lesser[i].path);
    }
    array_clear(&chain->causes);
    *chain = (Chain){0};
}

static const Cause *find_link(const Chain *chain, const ManifestThread *thread) {
    return ARRAY_FIND(cause, &chain->causes, cause->thread == thread);
}

/* NULL without memory. */
static Cause *add_link(const ThreadActivity *activity, size_t thread, TimeWindow window,
                       Chain *chain) {
    if (ARRAY_PUSH(&chain->causes, (Cause){activity_thread(activity, thread), window,
                                           .process = activity_process(activity, thread),
                                           .title = process_title_in(
                                               activity_process(activity, thread), window)}) < 0)
        return NULL;
    return &chain->causes.items[chain->causes.count - 1];
}

/* Follows unfinished waits to the owners of their locks. Returns 1 if they form a cycle. */
static int find_deadlock(ThreadActivity *activity, size_t thread, TimeWindow window, Chain *chain) {
    while (chain->causes.count < MAX_LINKS) {
        const Cause *again = find_link(chain, activity_thread(activity, thread));
        const HistoryEntry *wait;

        if (again) {
            chain->end = CHAIN_DEADLOCK;
            chain->cycle_start = (size_t)(again - chain->causes.items);
            return 1;
        }
        if (activity_open_wait(activity, thread, &wait) < 0)
            return -ENOMEM;
        if (!wait || wait->facts.waker.kind != WAKER_LOCK_OWNER ||
            (chain->causes.count == 0 && wait->from_ns >= window.to_ns))
            break;

        ssize_t owner = activity_find_waker(activity, &wait->facts.waker, entry_end(wait));
        if (owner < 0)
            break;

        Cause *cause =
            add_link(activity, thread, (TimeWindow){wait->from_ns, entry_end(wait)}, chain);
        if (!cause)
            return -ENOMEM;
        cause->main = (Share){THREAD_BLOCKED, wait->length_ns, 1, wait->facts};
        if (call_path_name(activity->trace, wait->stack, wait->from_ns, &cause->main.path) < 0)
            return -ENOMEM;
        thread = (size_t)owner;
    }
    chain_clear(chain);
    return 0;
}

/* A thread that lacked a CPU is placed by its samples too, unless one wait was most of that. */
static int describe(Trace *trace, const Parts *parts, const Part *part, Share *share) {
    const HistoryEntry *example = &part->example;
    ThreadState state = part->key.state;
    bool lacked_cpu = state_lacks_cpu(state);
    uint64_t longest_ns =
        example->kind == ENTRY_BLOCKED ? example->facts.runnable_ns : example->length_ns;

    *share = (Share){state, part->total_ns, part->count};
    if (state == THREAD_BLOCKED || state == THREAD_SLEEPING)
        share->facts = example->facts;
    if (state == THREAD_RUNNING ||
        (lacked_cpu && parts->samples && (!example->stack || longest_ns < part->total_ns / 2)))
        return work_main_path(trace, parts->samples, &share->path);
    return call_path_name(trace, example->stack, example->from_ns, &share->path);
}

/* A lack of CPU stretches all else, so a part is also held against the time without that. */
static bool is_notable(const Parts *parts, const Part *part, uint64_t total_ns) {
    uint64_t lack_ns = state_lacks_cpu(parts->largest->key.state) ? parts->largest->total_ns : 0;

    return part->total_ns >= (total_ns - lack_ns) / NOTABLE_FRACTION &&
           part->total_ns > total_ns / TRIFLING_FRACTION;
}

static int add_cause(ThreadActivity *activity, const Lead *lead, const Parts *parts, Chain *chain) {
    Cause *cause = add_link(activity, lead->thread, lead->span, chain);
    if (!cause)
        return -ENOMEM;

    /* A title is read at samples and long waits. Without one, it may have changed and changed back.
     */
    if (!parts->samples &&
        (parts->largest->example.is_total || parts->largest->example.length_ns < LONG_WAIT_NS))
        cause->title = NULL;

    int r = describe(activity->trace, parts, parts->largest, &cause->main);
    const Part *part = parts->largest->hh.next;
    for (size_t i = 0; r >= 0 && i < MAX_LESSER_SHARES && part; i++, part = part->hh.next)
        if (is_notable(parts, part, lead->total_ns))
            r = describe(activity->trace, parts, part, &cause->lesser[i]);
    return r;
}

static int compare_wakers(const Waker *a, const Waker *b) {
    return COMPARE(a->kind, b->kind) ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

static int compare_holds(const void *left, const void *right) {
    const Hold *a = left, *b = right;

    return compare_wakers(&a->waker, &b->waker) ?: COMPARE(a->window.from_ns, b->window.from_ns);
}

/* Leaves only the holds of the waker that has most time in them, and returns that time. */
static uint64_t keep_main_waker(Holds *holds) {
    size_t start = 0, best_start = 0, best_end = 0;
    uint64_t sum_ns = 0, best_ns = 0;

    ARRAY_SORT(holds, compare_holds);
    for (size_t i = 0; i < holds->count; i++) {
        const Hold *hold = &holds->items[i];

        if (compare_wakers(&hold->waker, &holds->items[start].waker) != 0) {
            start = i;
            sum_ns = 0;
        }
        sum_ns += hold->window.to_ns - hold->window.from_ns;
        if (sum_ns >= best_ns) {
            best_ns = sum_ns;
            best_start = start;
            best_end = i + 1;
        }
    }
    holds->count = best_end;
    ARRAY_REMOVE(holds, 0, best_start);
    return best_ns;
}

/*
 * Whoever released a lock had it meanwhile, even if it waited in a place that looks like a rest.
 * One of several readers may have come late, though, and that shows by its being at home.
 */
static RestRule rests_of_waker(const WaitFacts *facts) {
    if (facts->waker.kind == WAKER_LOCK_OWNER || role_is_pause(facts->role))
        return RESTS_NONE;
    return reason_is_lock(facts->reason) ? RESTS_AT_HOME : RESTS_ALL;
}

/* Replaces `lead` by the waker of the last link's waits. Returns 0 if there is none to follow. */
static int find_next_lead(ThreadActivity *activity, const Releases *releases, const Part *part,
                          Chain *chain, Lead *lead) {
    WaitFacts *facts = &chain->causes.items[chain->causes.count - 1].main.facts;
    pid_t pid = process_pid(chain_root(chain)->process);
    _cleanup_(array_clear) Holds holds = {0};

    /* Any thread that finishes some I/O may wake those who wait for the disk. */
    if (part->waits.count == 0 || facts->reason == REASON_DISK ||
        facts->reason == REASON_PAGE_FAULT)
        return 0;
    ARRAY_FOREACH(wait, &part->waits)
        if (ARRAY_PUSH(&holds, releases_find_hold(releases, activity->trace, pid, wait)) < 0)
            return -ENOMEM;

    uint64_t held_ns = keep_main_waker(&holds);
    facts->waker = holds.items[0].waker;
    facts->waker_name = holds.items[0].waker_name;
    if (waker_has_ids(&facts->waker) && held_ns < part->total_ns / NOTABLE_FRACTION) {
        facts->waker = (Waker){0};
        chain->end = CHAIN_MANY_WAKERS;
    }

    ssize_t waker = activity_find_waker(activity, &facts->waker, holds.items[0].window.to_ns);
    if (waker < 0)
        return 0;
    if (chain->causes.count == MAX_LINKS ||
        find_link(chain, activity_thread(activity, (size_t)waker))) {
        chain->end = CHAIN_TOO_LONG;
        return 0;
    }

    lead_clear(lead);
    *lead = (Lead){(size_t)waker,
                   .total_ns = held_ns,
                   rests_of_waker(facts),
                   {holds.items[0].window.from_ns, holds.items[holds.count - 1].window.to_ns}};
    ARRAY_FOREACH(hold, &holds)
        if (ARRAY_PUSH(&lead->windows, hold->window) < 0)
            return -ENOMEM;
    return 1;
}

/* The many short rests of a loop that serves all comers have nothing to do with any one wait. */
static bool is_one_long_rest(const Part *part, uint64_t total_ns) {
    const HistoryEntry *longest = &part->example;

    if (longest->kind != ENTRY_BLOCKED || longest->is_total || part->total_ns < total_ns / 2)
        return false;
    return longest->length_ns >= total_ns / 2 ||
           (longest->length_ns >= LONG_WAIT_NS &&
            !ARRAY_FIND(wait, &part->waits,
                        compare_wakers(&wait->facts.waker, &longest->facts.waker) != 0));
}

/* In doubt a wait counts as a rest, but only these are sure enough to call a thread idle. */
static bool waits_for_work(const ThreadActivity *activity, size_t thread,
                           const HistoryEntry *wait) {
    const Rhythm *rhythm = &activity->stalls.rhythms.items[thread];

    return rhythm->home && rhythm_rests_in(rhythm, wait) &&
           (wait->stack == rhythm->home ||
            history_object_kind(activity->trace, &wait->facts) == OBJECT_CONNECTION);
}

/*
 * A process can keep another waiting while it waits for work itself, as a database session does
 * that is idle in a transaction.
 */
static int follow_resting_lead(ThreadActivity *activity, const Releases *releases, Lead *lead,
                               Chain *chain) {
    _cleanup_(parts_clear) Parts parts = {0};

    chain->end = CHAIN_IDLE_WAKER;
    if (activity_process(activity, lead->thread) == chain_root(chain)->process)
        return 0;
    if (parts_add_up(activity, lead->thread, &lead->windows, RESTS_NONE, &parts) < 0)
        return -ENOMEM;

    const Part *rest = parts.largest;
    if (!rest || !is_one_long_rest(rest, lead->total_ns))
        return 0;
    if (add_cause(activity, lead, &parts, chain) < 0)
        return -ENOMEM;

    chain->end = CHAIN_AT_ROOT;
    chain->causes.items[chain->causes.count - 1].is_at_rest =
        waits_for_work(activity, lead->thread, &rest->example);
    return find_next_lead(activity, releases, rest, chain, lead);
}

/* Adds the lead's link. Returns 1 if the chain goes on. */
static int follow_lead(ThreadActivity *activity, const Releases *releases, Lead *lead,
                       Chain *chain) {
    _cleanup_(parts_clear) Parts parts = {0};

    if (parts_add_up(activity, lead->thread, &lead->windows, lead->rests, &parts) < 0)
        return -ENOMEM;
    if (chain->causes.count > 0 && (!parts.largest || parts.busy_ns < lead->total_ns / 2))
        return follow_resting_lead(activity, releases, lead, chain);
    if (!parts.largest)
        return 0;
    return add_cause(activity, lead, &parts, chain)
               ?: find_next_lead(activity, releases, parts.largest, chain, lead);
}

int chain_follow(ThreadActivity *activity, const Releases *releases, size_t thread,
                 TimeWindow window, Chain *chain) {
    _cleanup_(lead_clear)
        Lead lead = {thread, .total_ns = window.to_ns - window.from_ns, RESTS_NONE, window};

    int r = find_deadlock(activity, thread, window, chain);
    if (r != 0)
        return MIN(r, 0);
    if (ARRAY_PUSH(&lead.windows, window) < 0)
        return -ENOMEM;
    while ((r = follow_lead(activity, releases, &lead, chain)) > 0)
        continue;
    return r;
}

int chain_follow_from_rest(ThreadActivity *activity, const Releases *releases, size_t thread,
                           const HistoryEntry *wait, size_t waker, TimeWindow window,
                           Chain *chain) {
    _cleanup_(chain_clear) Chain onward = {0};

    Cause *cause = add_link(activity, thread, window, chain);
    if (!cause)
        return -ENOMEM;

    cause->main = (Share){THREAD_BLOCKED, window.to_ns - window.from_ns, 1, wait->facts};
    cause->is_at_rest = true;
    if (call_path_name(activity->trace, wait->stack, wait->from_ns, &cause->main.path) < 0 ||
        chain_follow(activity, releases, waker, window, &onward) < 0 ||
        ARRAY_RESERVE(&chain->causes, onward.causes.count) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(link, &onward.causes)
        chain->causes.items[chain->causes.count++] = TAKE_STRUCT(*link);
    chain->end = onward.end;
    chain->cycle_start = onward.cycle_start + 1;
    return 0;
}
