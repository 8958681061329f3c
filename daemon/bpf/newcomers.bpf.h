/*
 * For history.bpf.c: takes up a group's new processes, at their fork or at their exec. Each gets a
 * HookProcess at once, whose events go to the group's nursery (daemon/history/nursery.h).
 */
#pragma once

#include "daemon/bpf/rings.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, MAX_NEWCOMERS);
    __type(value, HookPlace);
} free_places SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, CgroupKey);
    __type(value, __u32);
} cgroup_models SEC(".maps");

__u32 followed_cgroups;
__s32 daemon_pid;
__s32 owner_newcomers[MAX_OWNERS], user_newcomers;

static __noinline int note_identity(HookProcess *process, struct task_struct *task) {
    struct upid *id = inner_id_of(task);
    const struct cred *cred = task->real_cred;
    HookIdentity *identity = &process->identity;
    __u64 capabilities = 0;

    bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted);
    identity->had_capabilities |= capabilities && !process->awaits_exec;
    identity->uid = cred->uid.val;
    identity->pid_namespace = BPF_CORE_READ(id, ns, ns.inum);
    if (task->pid == task->tgid)
        identity->inner_pid = BPF_CORE_READ(id, nr);
    return 0;
}

/* Recording its own workers would have the daemon start more of them. */
static __always_inline bool is_daemons(struct task_struct *task) {
    for (int generation = 0; generation < 3; generation++, task = task->real_parent)
        if (task->tgid == daemon_pid)
            return true;
    return false;
}

/*
 * A group may have one birth a second in full detail, after a first 32. The rest are its crowd.
 * Their allowances for short waits and first touches start out spent, for their first 300 ms.
 */
static __always_inline void judge_birth(HookProcess *model, HookProcess *process, __u64 now_ns) {
    const __u64 cost_ns = 1000000000, burst_ns = 31 * cost_ns, spent_ahead_ns = 2300000000;
    __u64 from_ns = model->spent_ns > now_ns ? model->spent_ns : now_ns;

    process->is_in_crowd = from_ns > now_ns + burst_ns;
    if (process->is_in_crowd)
        process->spent_ns = process->touches_spent_ns = now_ns + spent_ahead_ns;
    else
        model->spent_ns = from_ns + cost_ns;
}

static __always_inline void copy_model(const HookProcess *model, __u32 model_slot,
                                       HookProcess *process) {
    process->uid = model->uid;
    process->gid = model->gid;
    process->owner = model->owner;
    process->domain = model->domain;
    process->flags = model->flags;
    process->stack_bytes = model->stack_bytes;
    process->whole_stack_bytes = model->whole_stack_bytes;
    process->sample_period_ns = model->sample_period_ns;
    process->model_slot = model_slot;
    process->model_session = model->flags & HOOK_FOLLOWS_CHILDREN ? model->session : 0;
    process->threads = process->is_newcomer = 1;
}

/* It has a session already, or is being given one. */
static __always_inline bool is_taken(struct task_struct *task, __u32 key) {
    __u32 *slot = bpf_map_lookup_elem(&slots, &key);
    const HookProcess *process = slot ? bpf_map_lookup_elem(&processes, slot) : NULL;

    return process && !process->ended_ns &&
           (!process->session || task->start_time <= process->started_ns);
}

static __always_inline bool has_room(const HookProcess *model) {
    return model->owner == 0 || (owner_newcomers[model->owner % MAX_OWNERS] < MAX_NEWCOMERS / 4 &&
                                 user_newcomers < MAX_NEWCOMERS / 4 * 3);
}

/* Returns whether the task, which is its process's only one, is now the group's newcomer. */
static __noinline bool admit(__u32 model_slot, struct task_struct *task, bool at_exec) {
    HookProcess *model = bpf_map_lookup_elem(&processes, &model_slot);
    if (!model || !model->session || model->pid || is_daemons(task) ||
        (model->uid != 0 && !has_owners_ids(model, task)))
        return false;

    __u32 seat = hook_seat(model), key = hook_key(task->tgid, seat);
    if (is_taken(task, key))
        return false;

    void *ring = ring_of(model, NEWS_RING);
    HookNews *news = ring && has_room(model) ? bpf_ringbuf_reserve(ring, sizeof(*news), 0) : NULL;
    HookPlace place = {0};
    HookProcess *process = news && bpf_map_pop_elem(&free_places, &place) == 0
                               ? bpf_map_lookup_elem(&processes, &place.slot)
                               : NULL;
    if (!news || !process) {
        if (news)
            bpf_ringbuf_discard(news, BPF_RB_NO_WAKEUP);
        __sync_fetch_and_add(&model->missed_threads, 1);
        return false;
    }

    __u64 now_ns = bpf_ktime_get_ns();
    copy_model(model, model_slot, process);
    judge_birth(model, process, now_ns);
    process->pid = task->tgid;
    process->awaits_exec = at_exec;
    process->started_ns = at_exec ? now_ns : task->start_time;
    process->identity.parent_pid = task->real_parent->tgid;
    note_identity(process, task);
    __sync_fetch_and_add(&owner_newcomers[model->owner % MAX_OWNERS], 1);
    __sync_fetch_and_add(&user_newcomers, model->owner != 0);
    __sync_fetch_and_add(&filter[task->tgid & (FILTER_BUCKETS - 1)].any, filter_unit(seat));

    /* Without its session, the daemon hears of it only to take the place back. */
    if (bpf_map_update_elem(&slots, &key, &place.slot, BPF_ANY) == 0)
        process->session = place.session;
    *news = (HookNews){
        {NEWS_BIRTH, place.session, at_exec ? 0 : (__s32)(bpf_get_current_pid_tgid() >> 32)},
        process->started_ns,
        .slot = place.slot};
    bpf_probe_read_kernel_str(news->name, sizeof(news->name), task->comm);
    bpf_ringbuf_submit(news, 0);
    return true;
}

typedef struct CgroupWalk {
    __u64 ancestors; /* The address of that array. */
    __u64 path_hash;
    __u64 uid;
    __u64 has_passed_unit;
    __u64 model_slots[SEATS]; /* Plus 1. The innermost wins. */
} CgroupWalk;

static __noinline int look_up_models(CgroupWalk *walk, __u64 hash) {
    CgroupKey key = {hash, 0};
    const __u32 *slot = bpf_map_lookup_elem(&cgroup_models, &key);

    if (slot)
        walk->model_slots[SEAT_ROOT] = (__u64)*slot + 1;
    key.owner_uid = walk->uid;
    slot = walk->uid ? bpf_map_lookup_elem(&cgroup_models, &key) : NULL;
    if (slot)
        walk->model_slots[SEAT_USER] = (__u64)*slot + 1;
    return 0;
}

/* A unit's cgroup is the first that is no slice. systemd may put "_" before its name. */
static long visit_cgroup(__u32 index, CgroupWalk *walk) {
    const __u64 slice = 0x6563696c732eULL; /* ".slice" */
    __u64 name[CGROUP_NAME_WORDS] = {0}, suffix = 0;
    struct cgroup *cgroup = NULL;

    bpf_probe_read_kernel(&cgroup, sizeof(cgroup),
                          (void *)(walk->ancestors + (index + 1ULL) * sizeof(cgroup)));
    const char *text = BPF_CORE_READ(cgroup, kn, name);
    long size = bpf_probe_read_kernel_str(name, sizeof(name), text);
    walk->path_hash = cgroup_hash(walk->path_hash, name);
    look_up_models(walk, walk->path_hash);

    bpf_probe_read_kernel(&suffix, sizeof(".slice"), text + size - sizeof(".slice"));
    if (walk->has_passed_unit || suffix == slice)
        return 0;

    walk->has_passed_unit = true;
    if ((char)name[0] == '_') {
        __builtin_memset(name, 0, sizeof(name));
        bpf_probe_read_kernel_str(name, sizeof(name), text + 1);
    }
    return look_up_models(walk, cgroup_hash(CGROUP_SEED_UNIT, name));
}

/* Returns a bit for each seat in which the task has been admitted. */
static __always_inline __u32 admit_by_cgroup(struct task_struct *task, bool at_exec) {
    enum { MAX_LEVELS = 32 };
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    CgroupWalk walk = {(__u64)cgroup + bpf_core_field_offset(cgroup->ancestors), CGROUP_SEED_PATH,
                       task->real_cred->uid.val};
    __u32 levels = (__u32)BPF_CORE_READ(cgroup, level), seats = 0;

    look_up_models(&walk, walk.path_hash);
    bpf_loop(levels < MAX_LEVELS ? levels : MAX_LEVELS, visit_cgroup, &walk, 0);
    for (__u32 seat = 0; seat < SEATS; seat++) {
        __u64 slot = *(volatile __u64 *)&walk.model_slots[seat];

        if (slot && admit((__u32)slot - 1, task, at_exec))
            seats |= 1U << seat;
    }
    return seats;
}

static __always_inline bool admit_as_child(const HookProcess *parent, struct task_struct *child) {
    __u32 slot = parent->model_slot;
    const HookProcess *model = bpf_map_lookup_elem(&processes, &slot);

    return parent->model_session && model && model->session == parent->model_session &&
           admit(slot, child, false);
}
