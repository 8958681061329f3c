#include "client/verdict/dependents.h"

#include <sys/syscall.h>

#include "client/trace/history-names.h"

/* What is known of one stall. */
typedef struct Exchange {
    Waker asker;                   /* Who gave its thread that work. */
    const TraceThread *last_woken; /* The latest that its thread woke during it, and when. */
    uint64_t last_woken_ns;
} Exchange;

typedef struct Search {
    ThreadActivity *activity;
    const Releases *releases;
    uint64_t least_ns;
    Exchange *exchanges; /* By stall. */
    ExplainedStalls *found;

    size_t thread;         /* The one at hand, which may be a dependent. */
    HistoryEntry *answers; /* By thread: a rest on a connection which that one ended, or zero. */
} Search;

static const TraceThread *thread_at_hand(const Search *search) {
    return &search->activity->trace->threads.items[search->thread];
}

static Exchange *exchange_of(const Search *search, const Stall *stall) {
    return &search->exchanges[stall - search->activity->stalls.all.items];
}

/* From when the stalled thread has not woken the one at hand. */
static uint64_t silent_since(const Search *search, const Stall *stall) {
    const Exchange *exchange = exchange_of(search, stall);

    return exchange->last_woken == thread_at_hand(search) ? exchange->last_woken_ns
                                                          : stall->from_ns;
}

/* If the rest does not tell, the thread may have had to wait for the first thing that it read. */
static Waker find_asker(HistoryReader *reader, const Stall *stall) {
    const HistoryEntry *entry = history_blocked_at(reader, stall->from_ns - 1);

    if (entry && entry->facts.waker.kind == WAKER_THREAD)
        return entry->facts.waker;
    while (entry && history_next(reader) && entry->passes == 0 && entry->from_ns < stall->to_ns)
        if (entry->kind == ENTRY_BLOCKED)
            return entry->facts.reason == REASON_INPUT && entry->facts.waker.kind == WAKER_THREAD &&
                           entry->length_ns < LONG_WAIT_NS
                       ? entry->facts.waker
                       : (Waker){0};
    return (Waker){0};
}

static int find_askers(Search *search) {
    ARRAY_FOREACH(stall, &search->activity->stalls.all) {
        HistoryReader reader;

        if (activity_seek(search->activity, stall->thread, stall->from_ns, &reader) < 0)
            return -ENOMEM;
        if (!stall->is_doubtful)
            exchange_of(search, stall)->asker = find_asker(&reader, stall);
    }
    return 0;
}

static const Stall *find_stall(const Stalls *stalls, size_t thread, uint64_t time_ns) {
    for (size_t n = ARRAY_COUNT_UP_TO(&stalls->all, thread, thread);
         n > 0 && stalls->all.items[n - 1].thread == thread; n--) {
        const Stall *stall = &stalls->all.items[n - 1];

        if (stall->from_ns < time_ns)
            return time_ns <= stall->to_ns && !stall->is_doubtful ? stall : NULL;
    }
    return NULL;
}

static int add_dependent(Search *search, const HistoryEntry *wait, const Stall *stall,
                         TimeWindow window) {
    ThreadActivity *activity = search->activity;
    ExplainedStalls *found = search->found;

    if (window.to_ns - window.from_ns <
        MAX(search->least_ns, (stall->to_ns - stall->from_ns) / 2 + 1))
        return 0;
    if (ARRAY_PUSH(found, (ExplainedStall){activity_thread(activity, search->thread), window,
                                           .is_unfinished =
                                               stall->is_unfinished && window.to_ns == stall->to_ns,
                                           .process = activity_process(activity, search->thread),
                                           .is_dependent = true}) < 0)
        return -ENOMEM;

    ExplainedStall *added = &found->items[found->count - 1];
    Chain *chain = &added->chain;
    if (chain_follow_from_rest(activity, search->releases, search->thread, wait, stall->thread,
                               window, chain) < 0)
        return -ENOMEM;

    /* Either that time is lost, or it was the stalled thread that waited for this one. */
    if (chain->causes.count == 1 ||
        ARRAY_FIND(cause, &chain->causes,
                   cause > chain->causes.items && cause->thread == added->thread))
        chain_clear(&found->items[--found->count].chain);
    return 0;
}

/*
 * A proxy serves others meanwhile, so its last rest may be short. On a connection it has waited
 * since the stall began, unless that work came from someone else. Otherwise only the rest is sure.
 */
static int take_wake_up(Search *search, const HistoryEntry *wait, const Stall *stall) {
    const TraceThread *thread = thread_at_hand(search);
    ObjectKind kind = history_object_kind(search->activity->trace, &wait->facts);
    Exchange *exchange = exchange_of(search, stall);
    TimeWindow window = {silent_since(search, stall), entry_woken_ns(wait)};
    bool has_asked =
        exchange->asker.pid ? exchange->asker.pid == thread->pid : kind == OBJECT_CONNECTION;

    exchange->last_woken = thread;
    exchange->last_woken_ns = window.to_ns;
    if (!has_asked)
        window.from_ns = MAX(window.from_ns, wait->from_ns);

    /* A FIFO has a path like any file, but only it ends a wait for input. */
    return kind != OBJECT_OTHER || wait->facts.reason == REASON_INPUT
               ? add_dependent(search, wait, stall, window)
               : 0;
}

/* A new connection is no answer. */
static bool may_be_answer(const Search *search, const HistoryEntry *wait) {
    const WaitFacts *facts = &wait->facts;

    return facts->waker.kind == WAKER_THREAD && facts->waker.pid != thread_at_hand(search)->pid &&
           !wait->is_total && facts->syscall != SYS_accept && facts->syscall != SYS_accept4 &&
           rhythm_rests_in(&search->activity->stalls.rhythms.items[search->thread], wait);
}

static int take_answer(Search *search, const HistoryEntry *wait) {
    ThreadActivity *activity = search->activity;

    ssize_t waker = activity_find_waker(activity, &wait->facts.waker, entry_woken_ns(wait));
    if (waker < 0)
        return 0;
    if (search->answers[waker].length_ns == 0 &&
        history_object_kind(activity->trace, &wait->facts) == OBJECT_CONNECTION)
        search->answers[waker] = *wait;

    const Stall *stall = find_stall(&activity->stalls, (size_t)waker, entry_woken_ns(wait));
    return stall ? take_wake_up(search, wait, stall) : 0;
}

/* No wake-up shows an answer that finds the proxy awake, or that has yet to come. */
static int add_unanswered(Search *search) {
    const TraceThread *thread = thread_at_hand(search);

    ARRAY_FOREACH(stall, &search->activity->stalls.all) {
        const Exchange *exchange = exchange_of(search, stall);
        HistoryEntry usual = search->answers[stall->thread];

        if (exchange->asker.tid != thread->info->tid || usual.length_ns == 0 ||
            usual.facts.reason == REASON_INPUT || thread->info->end_ns < stall->to_ns)
            continue;

        usual.facts = (WaitFacts){true, usual.facts.syscall, .reason = usual.facts.reason};
        if (add_dependent(search, &usual, stall,
                          (TimeWindow){silent_since(search, stall), stall->to_ns}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int search_thread(Search *search) {
    const Trace *trace = search->activity->trace;

    ARRAY_FOREACH(stall, &search->activity->stalls.all)
        search->answers[stall->thread].length_ns = 0;
    for (HistoryReader reader = history_reader(trace, thread_at_hand(search));
         history_next(&reader);)
        if (may_be_answer(search, &reader.entry) && take_answer(search, &reader.entry) < 0)
            return -ENOMEM;
    return add_unanswered(search);
}

int dependents_find(ThreadActivity *activity, const Releases *releases, uint64_t least_ns,
                    ExplainedStalls *stalls) {
    const Trace *trace = activity->trace;

    if (trace->processes.count == 1)
        return 0;

    _cleanup_free_ Exchange *exchanges = calloc(activity->stalls.all.count + 1, sizeof(*exchanges));
    _cleanup_free_ HistoryEntry *answers = calloc(trace->threads.count + 1, sizeof(*answers));
    Search search = {activity, releases, least_ns, exchanges, stalls, .answers = answers};

    int r = exchanges && answers ? find_askers(&search) : -ENOMEM;
    for (; r >= 0 && search.thread < trace->threads.count; search.thread++)
        r = search_thread(&search);
    return r;
}
