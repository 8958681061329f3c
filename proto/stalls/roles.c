/*
 * A database's backend may be a second old when it stalls, and its one long wait would then pass
 * for its home. Its siblings know better, but not all of them do the same job.
 *
 * The threads that have one home make a role. A new thread takes that role if it has been to its
 * home, or if it waits inside the role's loop: the function in which the way to that home parts
 * from the way to the work.
 */
#include "proto/stalls/finder.h"

enum {
    SAMPLES_OF_A_THREAD = 32,
    LEAST_SAMPLES = 8, /* Fewer do not show where the loop is. */
    OWN_VISITS = 5,    /* A site with so many may be a thread's rest, whatever its role. */
};

typedef struct Role {
    uint64_t home;
    ThreadSites sites;
    ARRAY(uint32_t) partings; /* For each sample, how many frames out from the home it parts. */
    uint32_t loop;            /* The chain up to the call of that function, or 0. */
    UT_hash_handle hh;
} Role;

static void roles_free(Role **roles) {
    for (Role *role = *roles; role; role = role->hh.next) {
        array_clear(&role->sites);
        array_clear(&role->partings);
    }
    HASH_FREE(*roles);
}

static uint32_t find_parting(const Finder *finder, uint32_t home, uint32_t stack) {
    uint32_t frames = 0;

    for (; home && !is_within(finder, stack, home); home = parent_of(finder, home))
        frames++;
    return frames;
}

static int add_member(Finder *finder, size_t thread, const Visitor *visitor, Role *role) {
    size_t samples = 0, seen = 0;

    int r = thread_sites_add(&role->sites, &visitor->sites) ?: finder_load(finder, thread);
    ARRAY_FOREACH(entry, &finder->entries)
        samples += entry->kind == ENTRY_SAMPLE && entry->stack;
    ARRAY_FOREACH(entry, &finder->entries)
        if (r >= 0 && entry->kind == ENTRY_SAMPLE && entry->stack &&
            seen++ % (samples / SAMPLES_OF_A_THREAD + 1) == 0)
            r = ARRAY_PUSH(&role->partings,
                           find_parting(finder, (uint32_t)role->home, entry->stack));
    return r;
}

static void find_loop(const Finder *finder, Role *role) {
    if (role->partings.count < LEAST_SAMPLES)
        return;

    ARRAY_SORT(&role->partings, compare_uint32);
    role->loop = (uint32_t)role->home;
    for (uint32_t i = 0; i < role->partings.items[role->partings.count / 2]; i++)
        role->loop = parent_of(finder, role->loop);
}

static bool fits(const Finder *finder, const Visitor *visitor, uint32_t own_home,
                 const Role *role) {
    return thread_sites_get(&role->sites, role->home).count >= TELLING_VISITS &&
           (thread_sites_get(&visitor->sites, role->home).count > 0 ||
            (role->loop && own_home && is_within(finder, own_home, role->loop)));
}

static uint8_t depth_of(const Finder *finder, const Role *role) {
    return wait_sites_find(finder->sites, (uint32_t)role->home)->depth;
}

/*
 * Adds up the sites of the roles that fit, as one job can have two, such as a greeting and then
 * requests. Many new threads that wait for one lock make a role too, but one that lies far deeper.
 */
static int gather_sites(const Finder *finder, const Visitor *visitor, uint32_t own_home,
                        const Role *roles, ThreadSites *sites) {
    unsigned least_depth = UINT8_MAX;
    bool has_own = false;

    for (const Role *role = roles; role; role = role->hh.next)
        if (fits(finder, visitor, own_home, role))
            least_depth = MIN(least_depth, depth_of(finder, role));
    for (const Role *role = roles; role; role = role->hh.next)
        if (depth_of(finder, role) <= least_depth + NEARBY_FRAMES &&
            fits(finder, visitor, own_home, role)) {
            has_own |= role->home == own_home;
            if (thread_sites_add(sites, &role->sites) < 0)
                return -ENOMEM;
        }
    return sites->count > 0 && !has_own ? thread_sites_add(sites, &visitor->sites) : 0;
}

/*
 * A wait from before the history began may have been the thread's life for days. And a thread may
 * have left its role for good, as a backend does that goes on to stream a replica's log.
 */
static bool stays_a_rest(const Visitor *visitor, uint32_t home, uint32_t stack) {
    SiteVisits visits = thread_sites_get(&visitor->sites, stack);

    return stack == visitor->first_stack ||
           (visits.count >= OWN_VISITS &&
            visits.last_ns >= thread_sites_get(&visitor->sites, home).last_ns);
}

static int take_role(const Finder *finder, const Visitor *visitor, const Role *roles,
                     Rhythm *rhythm) {
    _cleanup_(array_clear) ThreadSites sites = {0};

    int r = gather_sites(finder, visitor, rhythm->home, roles, &sites);
    if (r < 0 || sites.count == 0)
        return r;

    _cleanup_(array_clear) RestStacks own = TAKE_STRUCT(rhythm->rests);
    uint32_t own_home = rhythm->home;
    r = rests_choose(&sites, visitor->last_stack, rhythm);
    ARRAY_FOREACH(stack, &own)
        if (r >= 0 && stays_a_rest(visitor, own_home, *stack))
            r = ARRAY_PUSH(&rhythm->rests, *stack);
    ARRAY_SORT(&rhythm->rests, compare_uint32);
    return r;
}

int learn_from_family(Finder *finder, const Visitor *visitors) {
    _cleanup_(roles_free) Role *roles = NULL;
    Rhythm *rhythms = finder->found.rhythms.items;

    for (size_t i = 0; i < finder->source->thread_count; i++) {
        uint64_t home = rhythms[i].home;
        Role *role = home ? HASH_GET_OR_NEW(roles, home, &home) : NULL;

        if (home && (!role || add_member(finder, i, &visitors[i], role) < 0))
            return -ENOMEM;
    }
    for (Role *role = roles; role; role = role->hh.next)
        find_loop(finder, role);

    for (size_t i = 0; i < finder->source->thread_count; i++)
        if (rhythms[i].is_new && take_role(finder, &visitors[i], roles, &rhythms[i]) < 0)
            return -ENOMEM;
    return 0;
}
