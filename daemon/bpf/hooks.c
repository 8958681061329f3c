/* Tells the history hooks what to record, through their maps. */
#include <bpf/bpf.h>

#include "common/lock.h"
#include "daemon/bpf/hooks-internal.h"

enum { MAX_SESSIONS = 1 << 17 };

int hooks_new(const Limits *limits, Hooks **ret) {
    const Limit *sessions = &limits->resources[RESOURCE_SESSIONS];

    *ret = malloc(sizeof(**ret));
    if (!*ret)
        return -ENOMEM;

    **ret = (Hooks){limits->resources[RESOURCE_THREADS],
                    (uint32_t)MIN(sessions->total, MAX_SESSIONS) + 1024 + MAX_NEWCOMERS,
                    .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void hooks_free(Hooks *hooks) {
    if (!hooks)
        return;
    hooks_unload(hooks);
    array_clear(&hooks->owners);
    array_clear(&hooks->periods);
    free(hooks);
}

void hooks_load_early(Hooks *hooks) {
    Error ignored;
    LOCK_SCOPE(&hooks->lock);

    hooks_load(hooks, &ignored);
}

int hooks_check(Hooks *hooks, Error *error) {
    LOCK_SCOPE(&hooks->lock);

    int r = hooks_load(hooks, error);
    if (r >= 0 && hooks->domain_count == 0 && (r = hooks_attach(hooks, error)) >= 0)
        hooks_detach(hooks);
    return r;
}

int hooks_take_place(const Hooks *hooks, SharedArray *array, uint32_t *ret, Error *error) {
    for (uint32_t tried = 0; tried < hooks->places; tried++) {
        *ret = TAKE(array->next, (array->next + 1) % hooks->places);
        if (!TAKE(array->taken[*ret], true))
            return 0;
    }
    return error_set(error, -EOPNOTSUPP, "they have room for no more sessions");
}

static void remove_rings(Hooks *hooks, HookRings *rings) {
    for (uint32_t which = 0; which < DOMAIN_RINGS; which++)
        if (rings->fds[which] >= 0) {
            bpf_map_delete_elem(bpf_map__fd(hooks->bpf->maps.rings),
                                &(uint32_t){rings->index * DOMAIN_RINGS + which});
            close(rings->fds[which]);
        }
    hooks->domains.taken[rings->index] = false;
    *rings = (HookRings){0};
}

static int add_rings(Hooks *hooks, const uint32_t *sizes, HookRings *rings, Error *error) {
    for (uint32_t which = 0; which < DOMAIN_RINGS; which++) {
        int *fd = &rings->fds[which];

        *fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pttrace_ring", 0, 0, sizes[which], NULL);
        if (*fd < 0 ||
            bpf_map_update_elem(bpf_map__fd(hooks->bpf->maps.rings),
                                &(uint32_t){rings->index * DOMAIN_RINGS + which}, fd, BPF_ANY) < 0)
            return error_set_errno(error, negative_errno(), "cannot make a ring for history");
    }
    return 0;
}

int hooks_add_domain(Hooks *hooks, const uint32_t sizes[DOMAIN_RINGS], HookRings *ret,
                     Error *error) {
    HookRings rings = {.fds = {-1, -1}};
    LOCK_SCOPE(&hooks->lock);

    int r =
        hooks_load(hooks, error) ?: hooks_take_place(hooks, &hooks->domains, &rings.index, error);
    if (r < 0)
        return r;

    HookDomain *shared = (HookDomain *)hooks->domains.items + rings.index;
    *shared = (HookDomain){0};
    rings.shared = shared;
    r = add_rings(hooks, sizes, &rings, error);
    if (r >= 0 && hooks->domain_count == 0)
        r = hooks_attach(hooks, error);
    if (r < 0) {
        remove_rings(hooks, &rings);
        return r;
    }
    hooks->domain_count++;
    *ret = rings;
    return 0;
}

void hooks_remove_domain(Hooks *hooks, HookRings *rings) {
    LOCK_SCOPE(&hooks->lock);

    if (!rings->shared)
        return;
    if (--hooks->domain_count == 0)
        hooks_detach(hooks);
    remove_rings(hooks, rings);
}

static int number_owner(Hooks *hooks, uid_t uid, __u32 *ret, Error *error) {
    const uid_t *known = ARRAY_FIND(owner, &hooks->owners, *owner == uid);

    if (uid != 0 && !known &&
        (hooks->owners.count + 1 == MAX_OWNERS || ARRAY_PUSH(&hooks->owners, uid) < 0))
        return error_set(error, -EOPNOTSUPP, "they have room for no more users");
    *ret = uid == 0 ? 0
           : known  ? (__u32)(known - hooks->owners.items) + 1
                    : (__u32)hooks->owners.count;
    return 0;
}

static void remove_period(Hooks *hooks, const HookProcess *process) {
    uint32_t *period = ARRAY_FIND(each, &hooks->periods, *each == process->sample_period_ns);
    Error ignored;

    if (!period)
        return;
    *period = hooks->periods.items[--hooks->periods.count];
    hooks_set_timers(hooks, &ignored);
}

int hooks_add_period(Hooks *hooks, const HookProcess *process, Error *error) {
    if (!process->sample_period_ns)
        return 0;
    if (ARRAY_PUSH(&hooks->periods, process->sample_period_ns) < 0)
        return error_oom(error);

    int r = hooks_set_timers(hooks, error);
    hooks->periods.count -= r < 0;
    return r;
}

/* The hooks change it too. */
static void add_to_filter(const Hooks *hooks, const HookProcess *process, int change) {
    __atomic_add_fetch(&hooks->bpf->bss->filter[process->pid % FILTER_BUCKETS].any,
                       (uint32_t)change * filter_unit(hook_seat(process)), __ATOMIC_RELAXED);
}

uint32_t hooks_new_session_number(Hooks *hooks) {
    return ++hooks->last_session ?: ++hooks->last_session;
}

int hooks_place_process(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error) {
    HookProcess process = *model;
    uint32_t slot = 0;

    int r = number_owner(hooks, model->uid, &process.owner, error)
                ?: hooks_take_place(hooks, &hooks->processes, &slot, error);
    if (r < 0)
        return r;

    r = hooks_add_period(hooks, &process, error);
    if (r < 0) {
        hooks->processes.taken[slot] = false;
        return r;
    }
    *ret = (HookProcess *)hooks->processes.items + slot;
    **ret = process;
    return 0;
}

/*
 * An earlier session with this key has lost its process, or its owner has lost the right to it. A
 * newcomer with this key gives way.
 */
int hooks_add_process(Hooks *hooks, const HookProcess *model, HookProcess **ret, Error *error) {
    uint32_t key = hook_key(model->pid, hook_seat(model)), earlier = 0;
    int slots_fd = bpf_map__fd(hooks->bpf->maps.slots);
    HookProcess *shared = NULL;
    LOCK_SCOPE(&hooks->lock);

    int r = hooks_place_process(hooks, model, &shared, error);
    if (r < 0)
        return r;

    HookProcess *newcomer =
        bpf_map_lookup_elem(slots_fd, &key, &earlier) == 0 ? hooks_newcomer(hooks, earlier) : NULL;
    if (newcomer && newcomer->is_newcomer && !newcomer->ended_ns)
        newcomer->session = 0;
    if (bpf_map_update_elem(slots_fd, &key, &(uint32_t){hooks_slot_of(hooks, shared)}, BPF_ANY) <
        0) {
        r = error_set_errno(error, negative_errno(), "cannot tell the hooks of the process");
        remove_period(hooks, shared);
        hooks->processes.taken[hooks_slot_of(hooks, shared)] = false;
        return r;
    }
    add_to_filter(hooks, shared, 1);
    *ret = shared;
    return 0;
}

void hooks_begin_process(HookProcess *process, uint32_t session, uint64_t started_ns) {
    process->started_ns = started_ns;
    process->session = session;
}

static HookThread look_up_thread(const Hooks *hooks, uint32_t key) {
    HookThread thread = {0};

    bpf_map_lookup_elem(bpf_map__fd(hooks->bpf->maps.threads), &key, &thread);
    return thread;
}

/* The hooks forget a thread when it exits. Whoever deletes an entry takes it off the counts. */
static void forget_threads(const Hooks *hooks, const HookProcess *process, uint32_t session,
                           const Target *target) {
    _cleanup_(array_clear) Tids tids = {0};

    target_list_threads(target, &tids);
    ARRAY_FOREACH(tid, &tids) {
        uint32_t key = hook_key(*tid, hook_seat(process));

        if (look_up_thread(hooks, key).session != session ||
            bpf_map_delete_elem(bpf_map__fd(hooks->bpf->maps.threads), &key) < 0)
            continue;
        __atomic_sub_fetch(&hooks->bpf->bss->owner_threads[process->owner], 1, __ATOMIC_RELAXED);
        __atomic_sub_fetch(&hooks->bpf->bss->user_threads, process->owner != 0, __ATOMIC_RELAXED);
    }
}

void hooks_remove_process(Hooks *hooks, HookProcess *process, const Target *target) {
    uint32_t key = hook_key(process->pid, hook_seat(process)), current = 0;
    uint32_t session = atomic_exchange(&process->session, 0);

    if (session && target)
        forget_threads(hooks, process, session, target);

    LOCK_SCOPE(&hooks->lock);
    uint32_t slot = hooks_slot_of(hooks, process);
    int slots_fd = bpf_map__fd(hooks->bpf->maps.slots);
    if (bpf_map_lookup_elem(slots_fd, &key, &current) == 0 && current == slot)
        bpf_map_delete_elem(slots_fd, &key);
    if (process->pid)
        add_to_filter(hooks, process, -1);
    if (process->is_newcomer)
        hooks_uncount_newcomer(hooks, process);
    else
        remove_period(hooks, process);
    hooks->processes.taken[slot] = false;
}

HookThread hooks_read_thread(const Hooks *hooks, const HookProcess *process, pid_t tid) {
    HookThread thread = look_up_thread(hooks, hook_key(tid, hook_seat(process)));

    thread.file = thread.file_identity = 0;
    return thread.session == process->session ? thread : (HookThread){0};
}
