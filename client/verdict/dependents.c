#include "client/verdict/dependents.h"

#include <sys/syscall.h>

#include "client/trace/history-names.h"

/* The latest thread that a stalled one has woken, and when. */
typedef struct LastWakeUp {
    const TraceThread *thread;
    uint64_t time_ns;
} LastWakeUp;

typedef struct Search {
    ThreadActivity *activity;
    const Releases *releases;
    uint64_t least_ns;
    LastWakeUp *last; /* By stall. */
    ExplainedStalls *found;
} Search;

static const Stall *find_stall(const Stalls *stalls, size_t thread, uint64_t time_ns) {
    for (size_t n = ARRAY_COUNT_UP_TO(&stalls->all, thread, thread);
         n > 0 && stalls->all.items[n - 1].thread == thread; n--) {
        const Stall *stall = &stalls->all.items[n - 1];

        if (stall->from_ns < time_ns)
            return time_ns <= stall->to_ns && !stall->is_doubtful ? stall : NULL;
    }
    return NULL;
}

/* A new connection is no answer. A FIFO has a path like any file, but only it ends such a wait. */
static bool awaits_answer(const Trace *trace, const WaitFacts *facts) {
    if (facts->syscall == SYS_accept || facts->syscall == SYS_accept4)
        return false;
    return facts->reason == REASON_INPUT || history_object_is_channel(trace, facts);
}

/* Returns 1 if the stall began when this process woke the thread. */
static int was_asked_by(ThreadActivity *activity, const Stall *stall, pid_t pid) {
    HistoryReader reader;

    if (activity_seek(activity, stall->thread, stall->from_ns, &reader) < 0)
        return -ENOMEM;

    const HistoryEntry *rest = history_blocked_at(&reader, stall->from_ns - 1);
    return rest && rest->facts.waker.kind == WAKER_THREAD && rest->facts.waker.pid == pid;
}

static int add_dependent(Search *search, size_t thread, const HistoryEntry *wait,
                         const Stall *stall, TimeWindow window) {
    ThreadActivity *activity = search->activity;
    ExplainedStalls *found = search->found;

    if (ARRAY_PUSH(found, (ExplainedStall){activity_thread(activity, thread), window,
                                           .process = activity_process(activity, thread),
                                           .is_dependent = true}) < 0)
        return -ENOMEM;

    ExplainedStall *added = &found->items[found->count - 1];
    if (chain_follow_from_rest(activity, search->releases, thread, wait, stall->thread, window,
                               &added->chain) < 0)
        return -ENOMEM;

    /* It was the other way round: the stalled thread waited for this one. */
    if (ARRAY_FIND(cause, &added->chain.causes,
                   cause > added->chain.causes.items && cause->thread == added->thread))
        chain_clear(&found->items[--found->count].chain);
    return 0;
}

/*
 * A proxy serves others meanwhile, so its last rest may be short. If it handed the stalled thread
 * its work, it has waited since then. If not, only that rest is sure.
 */
static int consider(Search *search, size_t index, const HistoryEntry *wait) {
    ThreadActivity *activity = search->activity;
    const TraceThread *thread = &activity->trace->threads.items[index];
    uint64_t woken_ns = entry_woken_ns(wait);

    ssize_t waker = activity_find_waker(activity, &wait->facts.waker, woken_ns);
    const Stall *stall = waker >= 0 ? find_stall(&activity->stalls, (size_t)waker, woken_ns) : NULL;
    if (!stall)
        return 0;

    LastWakeUp last =
        TAKE(search->last[stall - activity->stalls.all.items], ((LastWakeUp){thread, woken_ns}));
    int asked = was_asked_by(activity, stall, thread->pid);
    if (asked < 0)
        return asked;

    TimeWindow window = {last.thread == thread ? last.time_ns : stall->from_ns, woken_ns};
    if (!asked)
        window.from_ns = MAX(window.from_ns, wait->from_ns);
    if (window.to_ns - window.from_ns <
            MAX(search->least_ns, (stall->to_ns - stall->from_ns) / 2) ||
        !awaits_answer(activity->trace, &wait->facts))
        return 0;
    return add_dependent(search, index, wait, stall, window);
}

int dependents_find(ThreadActivity *activity, const Releases *releases, uint64_t least_ns,
                    ExplainedStalls *stalls) {
    const Trace *trace = activity->trace;
    _cleanup_free_ LastWakeUp *last = calloc(activity->stalls.all.count + 1, sizeof(*last));
    Search search = {activity, releases, least_ns, last, stalls};

    if (!last)
        return -ENOMEM;

    for (size_t i = 0; trace->processes.count > 1 && i < trace->threads.count; i++) {
        const TraceThread *thread = &trace->threads.items[i];

        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);) {
            const HistoryEntry *wait = &reader.entry;

            if (wait->facts.waker.kind == WAKER_THREAD && wait->facts.waker.pid != thread->pid &&
                !wait->is_total && rhythm_rests_in(&activity->stalls.rhythms.items[i], wait) &&
                consider(&search, i, wait) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
