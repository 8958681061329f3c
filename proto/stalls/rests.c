#include "proto/stalls/rests.h"

#include <sys/syscall.h>

enum {
    LEAST_VISITS = 3,   /* With fewer, nobody keeps coming back to a site. */
    RARE_FRACTION = 32, /* Nor if a thread has this many times as many at another. */
};

WaitSite *wait_sites_find(WaitSite *sites, uint32_t stack) {
    return HASH_GET(sites, stack, &(uint64_t){stack});
}

/* A site can show another reason for a moment, as when the process is stopped there. */
static void describe(WaitSite *site, const HistoryEntry *entry) {
    if (entry->is_total || entry->stack_is_borrowed)
        return;

    site->timed_visits++;
    site->length_bits += 64 - (uint64_t)__builtin_clzll(entry->length_ns | 1);
    if (!TAKE(site->is_described, true) || !reason_may_be_rest(site->reason) ||
        site->reason == REASON_UNKNOWN) {
        site->reason = entry->facts.reason;
        site->depth = entry->facts.depth;
        site->syscall = entry->facts.syscall;
        site->is_housekeeping = entry->facts.role == WAIT_HOUSEKEEPING;
        site->accepts = site->reason == REASON_EVENTS &&
                        (entry->facts.syscall == SYS_accept || entry->facts.syscall == SYS_accept4);
        site->reads_commands = site->reason == REASON_INPUT && entry->facts.argument == 0;
    }
}

static int compare_visits(const void *a, const void *b) {
    return COMPARE(((const SiteVisits *)a)->site->stack, ((const SiteVisits *)b)->site->stack);
}

static void merge_visits(ThreadSites *visited) {
    size_t kept = 0;

    ARRAY_SORT(visited, compare_visits);
    ARRAY_FOREACH(visits, visited)
        if (kept > 0 && visited->items[kept - 1].site == visits->site) {
            SiteVisits *sum = &visited->items[kept - 1];

            *sum = (SiteVisits){sum->site, sum->count + visits->count,
                                MAX(sum->last_ns, visits->last_ns)};
        } else {
            visited->items[kept++] = *visits;
        }
    visited->count = kept;
}

SiteVisits thread_sites_get(const ThreadSites *visited, uint64_t stack) {
    const SiteVisits *visits = ARRAY_FIND(each, visited, each->site->stack == stack);

    return visits ? *visits : (SiteVisits){0};
}

int thread_sites_add(ThreadSites *sum, const ThreadSites *more) {
    ARRAY_FOREACH(visits, more)
        if (ARRAY_PUSH(sum, *visits) < 0)
            return -ENOMEM;
    merge_visits(sum);
    return 0;
}

/* A thread has few sites, so only the first few are searched, and the others are merged later. */
enum { SEARCHED = 16 };

static SiteVisits *visits_to(WaitSite **sites, uint32_t stack, ThreadSites *visited) {
    for (size_t i = 0; i < MIN(visited->count, SEARCHED); i++)
        if (visited->items[i].site->stack == stack)
            return &visited->items[i];

    WaitSite *site = wait_sites_find(*sites, stack) ?: HASH_NEW(*sites, stack, &(uint64_t){stack});
    return site && ARRAY_PUSH(visited, (SiteVisits){site}) >= 0
               ? &visited->items[visited->count - 1]
               : NULL;
}

static void note_order(WaitSite *site, const ThreadSites *visited) {
    for (size_t i = 0; !site->follows_outer && i < MIN(visited->count, SEARCHED); i++) {
        const WaitSite *earlier = visited->items[i].site;

        site->follows_outer = earlier->is_described && earlier->syscall == site->syscall &&
                              earlier->depth < site->depth;
    }
}

int wait_sites_note(WaitSite **sites, const HistoryEntries *entries, ThreadSites *ret) {
    ARRAY_FOREACH(entry, entries) {
        if (entry->kind != ENTRY_BLOCKED || !entry->stack)
            continue;

        SiteVisits *visits = visits_to(sites, entry->stack, ret);
        if (!visits)
            return -ENOMEM;
        visits->count += entry->count;
        visits->last_ns = entry->from_ns;
        visits->site->visits += entry->count;
        describe(visits->site, entry);
        note_order(visits->site, ret);
    }
    merge_visits(ret);
    return 0;
}

static bool is_candidate(const WaitSite *site) {
    return site->is_described && reason_may_be_rest(site->reason);
}

/* An event loop's wait is known for what it is at first sight. */
static bool is_regular(const SiteVisits *visits, uint64_t most) {
    const WaitSite *site = visits->site;

    return is_candidate(site) && visits->count >= most / RARE_FRACTION &&
           (site->visits >= LEAST_VISITS || site->reason == REASON_EVENTS);
}

/* The logarithm of how long a wait there typically lasts. */
static double typical_bits(const WaitSite *site) {
    return (double)site->length_bits / (double)site->timed_visits;
}

/* A site of unknown depth is the home only if no other can be. */
static unsigned home_rank(const WaitSite *site) {
    return site->depth ?: UINT8_MAX + 1;
}

static const WaitSite *choose_home(const ThreadSites *visited, uint64_t most) {
    const WaitSite *home = NULL;

    /* A thread that accepts a connection and then reads from it waits for work in both places. */
    bool reads = ARRAY_FIND(
        each, visited, each->site->reason == REASON_INPUT || each->site->reason == REASON_POLL);

    /* All of a runtime's threads wait in its own code as they start, further out than their work.
     */
    bool runs_program =
        ARRAY_FIND(each, visited, each->site->depth && !each->site->is_housekeeping);

    ARRAY_FOREACH(visits, visited) {
        const WaitSite *site = visits->site;

        if (is_regular(visits, most) && !(site->accepts && reads) &&
            !(site->is_housekeeping && runs_program) &&
            (!home || home_rank(site) < home_rank(home) ||
             (site->depth == home->depth && typical_bits(site) > typical_bits(home))))
            home = site;
    }
    return home;
}

/* An interpreter that has optimised its loop reaches the same wait through a few frames fewer. */
static bool is_former_home(const WaitSite *site, const WaitSite *home) {
    return !site->follows_outer && site->syscall == home->syscall && site->reason == home->reason &&
           site->depth > home->depth && site->depth <= home->depth + NEARBY_FRAMES;
}

/* In doubt a site is a rest, since an idle thread must never be called stalled. */
static bool is_rest(const SiteVisits *visits, uint64_t most, const WaitSite *home,
                    bool is_there_now) {
    enum { FAR_SHORTER_BITS = 2 };
    const WaitSite *site = visits->site;

    if (!is_candidate(site))
        return false;
    if (!home || !home->depth || site->reason == REASON_PARKED || site->reads_commands ||
        site->accepts || site->is_housekeeping || site->depth < home->depth ||
        is_former_home(site, home))
        return true;
    if (is_regular(visits, most) && site->reason == REASON_EVENTS && visits->count >= most / 2)
        return true;
    if (site->reason == REASON_SLEEP && home->reason == REASON_SLEEP &&
        site->visits >= home->visits / 8 + LEAST_VISITS)
        return true;

    /* A background thread often has one wait with a time limit, and another without. */
    if (site->reason == home->reason && site->depth == home->depth &&
        site->reason != REASON_INPUT && site->reason != REASON_SLEEP)
        return true;
    if (site->depth > home->depth)
        return false;

    /* Beside its home, a thread may have gone on to a new stage of its life, or run out of work. */
    if (is_there_now && (is_regular(visits, most) ||
                         (site->reason != REASON_INPUT && site->reason != REASON_CONDITION)))
        return true;
    return is_regular(visits, most) && typical_bits(site) + FAR_SHORTER_BITS > typical_bits(home);
}

int rests_choose(const ThreadSites *visited, uint32_t last_stack, Rhythm *ret) {
    uint64_t most = 0;

    ARRAY_FOREACH(visits, visited)
        if (is_candidate(visits->site))
            most = MAX(most, visits->count);

    const WaitSite *home = choose_home(visited, most);
    ret->is_new = !home || thread_sites_get(visited, home->stack).count < TELLING_VISITS;
    ret->home = home ? (uint32_t)home->stack : 0;
    ARRAY_FOREACH(visits, visited)
        if (is_rest(visits, most, home, visits->site->stack == last_stack) &&
            ARRAY_PUSH(&ret->rests, (uint32_t)visits->site->stack) < 0)
            return -ENOMEM;
    return 0;
}

bool rhythm_rests_in(const Rhythm *rhythm, const HistoryEntry *entry) {
    return entry->kind == ENTRY_BLOCKED && entry->facts.reason != REASON_STOPPED &&
           entry->facts.reason != REASON_FROZEN && !role_is_pause(entry->facts.role) &&
           ARRAY_SEARCH(&rhythm->rests, &entry->stack, compare_uint32);
}
