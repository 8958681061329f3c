/*
 * Each stall makes a claim, for some time, on every thread in its chain and on what lay at its
 * root. Sorting the claims brings together those that overlap, whose stalls are then joined.
 */
#include "client/verdict/findings.h"

#include "client/trace/history-names.h"

typedef enum ClaimKind { CLAIM_THREAD, CLAIM_STATE, CLAIM_OBJECT, CLAIM_LOCK } ClaimKind;

typedef struct Claim {
    ClaimKind kind;
    uint64_t what;
    TimeWindow window;
    size_t stall;
    pid_t pid; /* 0 unless `what` means something else in each process. */
} Claim;

typedef ARRAY(Claim) Claims;

void findings_clear(Findings *findings) {
    ARRAY_FOREACH(finding, findings)
        array_clear(&finding->stalls);
    array_clear(findings);
}

static int add_claims(const Trace *trace, Claims *claims, const Chain *chain, size_t stall) {
    const Cause *root = chain_root(chain);

    ARRAY_FOREACH(cause, &chain->causes)
        if (ARRAY_PUSH(claims, (Claim){CLAIM_THREAD, (uint64_t)cause->thread->tid, cause->window,
                                       stall}) < 0)
            return -ENOMEM;
    if (!root || root->main.state == THREAD_RUNNING || root->main.state == THREAD_SLEEPING)
        return 0;

    const WaitFacts *facts = &root->main.facts;
    pid_t pid = process_pid(root->process);
    if (root->main.state != THREAD_BLOCKED)
        return ARRAY_PUSH(claims, (Claim){CLAIM_STATE, root->main.state, root->window, stall,
                                          root->main.state == THREAD_STOPPED ? pid : 0});
    if (facts->reason == REASON_LOCK && facts->argument)
        return ARRAY_PUSH(claims, (Claim){CLAIM_LOCK, facts->argument, root->window, stall, pid});
    if (facts->object)
        return ARRAY_PUSH(
            claims, (Claim){CLAIM_OBJECT, history_object_key(trace, facts), root->window, stall});
    return 0;
}

static int compare_claims(const void *left, const void *right) {
    const Claim *a = left, *b = right;

    return COMPARE(a->kind, b->kind)
               ?: COMPARE(a->what, b->what) ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->window.from_ns, b->window.from_ns);
}

/* `earlier` leads from each stall towards the first of its finding, which leads to itself. */
static size_t first_of(size_t *earlier, size_t stall) {
    while (earlier[stall] != stall)
        stall = earlier[stall] = earlier[earlier[stall]];
    return stall;
}

static void join(size_t *earlier, size_t one, size_t other) {
    size_t a = first_of(earlier, one), b = first_of(earlier, other);

    earlier[MAX(a, b)] = MIN(a, b);
}

static void join_overlaps(const Claims *claims, size_t *earlier) {
    const Claim *longest = NULL; /* Of those so far on the same thing, the one that ends last. */

    ARRAY_FOREACH(claim, claims) {
        bool overlaps = longest && longest->kind == claim->kind && longest->what == claim->what &&
                        longest->pid == claim->pid && claim->window.from_ns < longest->window.to_ns;

        if (overlaps)
            join(earlier, longest->stall, claim->stall);
        if (!overlaps || claim->window.to_ns > longest->window.to_ns)
            longest = claim;
    }
}

/*
 * A thread that waits for another of a paused process need not be paused itself, and its chain may
 * end at a third that seems idle. If the pause was most of its stall, that is the cause all the
 * same.
 */
static void join_pause(const ExplainedStalls *stalls, size_t paused, size_t *earlier) {
    const Cause *pause = chain_pause(&stalls->items[paused].chain);

    for (size_t i = 0; pause && i < stalls->count; i++) {
        const ExplainedStall *stall = &stalls->items[i];
        uint64_t from_ns = MAX(stall->window.from_ns, pause->window.from_ns);
        uint64_t to_ns = MIN(stall->window.to_ns, pause->window.to_ns);

        if (stall->chain.end == CHAIN_IDLE_WAKER && pause->main.count == 1 &&
            from_ns + stall_length_ns(stall) / 2 < to_ns &&
            chain_root(&stall->chain)->main.facts.waker.pid == process_pid(pause->process))
            join(earlier, paused, i);
    }
}

/* A side of a deadlock says most, a thread with no rhythm little, and a dependent least. */
static int worth_as_example(const ExplainedStall *stall) {
    if (stall->is_dependent)
        return -1;
    if (stall->chain.end == CHAIN_DEADLOCK)
        return stall->chain.cycle_start == 0 ? 3 : 2;
    return stall->usual_ns > 0 || chain_pause(&stall->chain);
}

static bool ends_in_doubt(const Chain *chain) {
    const Cause *root = chain_root(chain);

    return !root || chain->end == CHAIN_MANY_WAKERS || chain->end == CHAIN_TOO_LONG ||
           (root->main.state == THREAD_BLOCKED && root->main.facts.waker.kind == WAKER_UNKNOWN);
}

/*
 * A waiter's chain shows the lock's holder too, while the holder's own shows no waiter. In a long
 * queue, only some chains get as far as the holder.
 */
static bool is_better_example(const ExplainedStall *stall, const ExplainedStall *best) {
    int order = COMPARE(worth_as_example(stall), worth_as_example(best));
    bool tells_more = best->chain.causes.count == 1 ||
                      (chain_pause(&stall->chain) && !chain_pause(&best->chain)) ||
                      (ends_in_doubt(&best->chain) && !ends_in_doubt(&stall->chain));

    return order != 0 ? order > 0
                      : tells_more && stall->chain.causes.count > 1 &&
                            stall_length_ns(stall) > stall_length_ns(best) / 2;
}

static int compare_tids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static int sum_up(Finding *finding) {
    _cleanup_(array_clear) ARRAY(pid_t) tids = {0};

    ARRAY_FOREACH(stall, &finding->stalls)
        if (!finding->example || is_better_example(*stall, finding->example))
            finding->example = *stall;
    ARRAY_FOREACH(stall, &finding->stalls)
        if ((*stall)->is_dependent == finding->example->is_dependent &&
            ARRAY_PUSH(&tids, (*stall)->thread->tid) < 0)
            return -ENOMEM;
    ARRAY_SORT(&tids, compare_tids);
    ARRAY_FOREACH(tid, &tids)
        finding->thread_count += tid == tids.items || *tid != tid[-1];
    return 0;
}

int findings_group(const Trace *trace, const ExplainedStalls *stalls, Findings *findings) {
    _cleanup_free_ size_t *earlier = calloc(stalls->count + 1, sizeof(*earlier));
    _cleanup_free_ size_t *finding_of = calloc(stalls->count + 1, sizeof(*finding_of));
    _cleanup_(array_clear) Claims claims = {0};

    if (!earlier || !finding_of || ARRAY_RESERVE(findings, stalls->count) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < stalls->count; i++) {
        earlier[i] = i;
        if (add_claims(trace, &claims, &stalls->items[i].chain, i) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&claims, compare_claims);
    join_overlaps(&claims, earlier);
    for (size_t i = 0; i < stalls->count; i++)
        join_pause(stalls, i, earlier);

    for (size_t i = 0; i < stalls->count; i++) {
        size_t first = first_of(earlier, i);

        if (first == i) {
            finding_of[i] = findings->count;
            findings->items[findings->count++] = (Finding){0};
        }
        if (ARRAY_PUSH(&findings->items[finding_of[first]].stalls, &stalls->items[i]) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(finding, findings)
        if (sum_up(finding) < 0)
            return -ENOMEM;
    return 0;
}
