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
    OWN_VISITS = 5,    /* A site with so many stays a thread's rest, whatever its role. */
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

static uint64_t visits_at(const ThreadSites *sites, uint64_t stack) {
    const SiteVisits *visits = ARRAY_FIND(each, sites, each->site->stack == stack);

    return visits ? visits->count : 0;
}

static bool fits(const Finder *finder, const Visitor *visitor, uint32_t own_home,
                 const Role *role) {
    return visits_at(&role->sites, role->home) >= TELLING_VISITS &&
           (visits_at(&visitor->sites, role->home) > 0 ||
            (role->loop && own_home && is_within(finder, own_home, role->loop)));
}

/* Many new threads that wait for one lock make a role too, but one that lies further in. */
static const Role *choose_role(const Finder *finder, const Visitor *visitor, uint32_t own_home,
                               const Role *roles) {
    const Role *best = NULL;
    const WaitSite *best_home = NULL;

    for (const Role *role = roles; role; role = role->hh.next) {
        const WaitSite *home = wait_sites_find(finder->sites, (uint32_t)role->home);

        if (fits(finder, visitor, own_home, role) &&
            (!best || (COMPARE(best_home->depth, home->depth)
                           ?: COMPARE(home->visits, best_home->visits)) > 0)) {
            best = role;
            best_home = home;
        }
    }
    return best;
}

/* A wait from before the history began may have been the thread's life for days. */
static bool stays_a_rest(const Visitor *visitor, uint32_t stack) {
    return stack == visitor->first_stack || visits_at(&visitor->sites, stack) >= OWN_VISITS;
}

static int take_role(const Visitor *visitor, const Role *role, Rhythm *rhythm) {
    _cleanup_(array_clear) RestStacks own = TAKE_STRUCT(rhythm->rests);
    _cleanup_(array_clear) ThreadSites sites = {0};

    int r = thread_sites_add(&sites, &role->sites);
    if (r >= 0 && rhythm->home != role->home)
        r = thread_sites_add(&sites, &visitor->sites);
    if (r >= 0)
        r = rests_choose(&sites, visitor->last_stack, rhythm);
    ARRAY_FOREACH(stack, &own)
        if (r >= 0 && stays_a_rest(visitor, *stack))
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

    for (size_t i = 0; i < finder->source->thread_count; i++) {
        const Role *role =
            rhythms[i].is_new ? choose_role(finder, &visitors[i], rhythms[i].home, roles) : NULL;

        if (role && take_role(&visitors[i], role, &rhythms[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}
