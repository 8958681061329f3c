/* For history.bpf.c: which tasks are recorded, and whether their owners may see them now. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "daemon/bpf/hook-maps.h"
#include "daemon/bpf/kernel-types.bpf.h"

/* The daemon sizes these maps by its limits. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, HookProcess);
} processes SEC(".maps");

/* From a process's hook_key() to its place in `processes`. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, __u32);
} slots SEC(".maps");

/* From Linux 6.1, such a map can grow while the scheduler's locks are held. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, HookThread);
} threads SEC(".maps");

/* How many recorded pids have these low bits. Every other task costs just one load from here. */
union {
    __u16 of_seat[SEATS];
    __u32 any;
} filter[FILTER_BUCKETS];

/* Owner 0 is root. One user can have many uids, so the others also share a limit. */
__s32 owner_threads[MAX_OWNERS], user_threads;
__s32 max_owner_threads, max_user_threads;

/* Declares `seat` as each that may record the task. */
#define FOR_EACH_SEAT(seat, task)                                       \
    for (__u32 bucket_ = (task)->tgid & (FILTER_BUCKETS - 1), seat = 0; \
         seat < SEATS && filter[bucket_].any; seat++)                   \
        if (filter[bucket_].of_seat[seat])

typedef struct Recorded {
    struct task_struct *task;
    HookProcess *process;
    HookThread *thread;
} Recorded;

static __always_inline bool is_dumpable(struct task_struct *task) {
    enum { DUMPABLE_MASK = 3 };

    if (bpf_core_field_exists(task->exec_state))
        return task->exec_state->dumpable == TASK_DUMPABLE_OWNER;

    struct mm_struct___bitmap *mm = (void *)task->mm;
    unsigned long flags = bpf_core_field_exists(mm->flags) ? mm->flags.__mm_flags[0]
                                                           : ((struct mm_struct___word *)mm)->flags;
    return (flags & DUMPABLE_MASK) == TASK_DUMPABLE_OWNER;
}

static __always_inline bool has_owners_ids(const HookProcess *process, struct task_struct *task) {
    const struct cred *cred = task->real_cred;
    __u32 uid = process->uid, gid = process->gid;

    return !((cred->uid.val ^ uid) | (cred->euid.val ^ uid) | (cred->suid.val ^ uid) |
             (cred->fsuid.val ^ uid) | (cred->gid.val ^ gid) | (cred->egid.val ^ gid) |
             (cred->sgid.val ^ gid) | (cred->fsgid.val ^ gid));
}

/* The test of target_check_thread(), for this very moment. */
static __noinline bool may_see(const HookProcess *process, struct task_struct *task) {
    return process->uid == 0 || (has_owners_ids(process, task) && is_dumpable(task));
}

/* Mappings come by another way, and the daemon lets them pass by what this has noted. */
static __noinline bool note_rights(HookProcess *process, struct task_struct *task, __u64 now_ns) {
    if (task->flags & PF_EXITING)
        return false;
    if (!may_see(process, task)) {
        process->hidden_from_ns = process->hidden_from_ns ?: process->seen_ns ?: process->started_ns;
        process->hidden_to_ns = ~0ULL;
        return false;
    }
    if (process->hidden_to_ns == ~0ULL)
        process->hidden_to_ns = now_ns;
    process->seen_ns = now_ns;
    return true;
}

/* It may still await its exec. */
static __noinline HookProcess *find_process(struct task_struct *task, __u32 seat, __u32 *ret_slot) {
    __u32 key = hook_key(task->tgid, seat), *slot = bpf_map_lookup_elem(&slots, &key);
    if (!slot)
        return NULL;

    *ret_slot = *slot;
    HookProcess *process = bpf_map_lookup_elem(&processes, ret_slot);
    if (!process || !process->session || process->pid != task->tgid ||
        task->group_leader->start_time > process->started_ns)
        return NULL;
    return process;
}

static __always_inline void count_thread(__u32 owner, __s32 change) {
    __sync_fetch_and_add(&owner_threads[owner % MAX_OWNERS], change);
    if (owner != 0)
        __sync_fetch_and_add(&user_threads, change);
}

static __noinline int forget_thread(__u32 key) {
    const HookThread *thread = bpf_map_lookup_elem(&threads, &key);
    __u32 owner = thread ? thread->owner : 0;

    if (thread && bpf_map_delete_elem(&threads, &key) == 0)
        count_thread(owner, -1);
    return 0;
}

/* For how long the quotas of its cgroups have held back any task, on all CPUs together. */
static __noinline __u64 throttled_ns_of(struct task_struct *task) {
    enum { MAX_LEVELS = 8 };
    struct task_group *group = NULL;
    __u64 total_ns = 0;

    if (!bpf_core_field_exists(task->sched_task_group) ||
        !bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
        return 0;

    group = task->sched_task_group;
    for (int level = 0; level < MAX_LEVELS && group; level++, group = group->parent)
        total_ns += group->cfs_bandwidth.throttled_time;
    return total_ns;
}

static __always_inline __u32 resident_pages_of(struct task_struct *task) {
    enum { FILE_PAGES, ANONYMOUS_PAGES, SHARED_PAGES = 3 };
    struct mm_struct___atomic *older = (void *)task->mm;
    struct mm_struct___percpu *newer = (void *)task->mm;

#define PAGES(kind)                                           \
    (bpf_core_field_exists(older->rss_stat.count)             \
         ? BPF_CORE_READ(older, rss_stat.count[kind].counter) \
         : BPF_CORE_READ(newer, rss_stat[kind].count))
    __s64 pages = PAGES(FILE_PAGES) + PAGES(ANONYMOUS_PAGES) + PAGES(SHARED_PAGES);
    return pages > 0 ? (__u32)pages : 0;
}

/* Threads that start and end together can each store a count that is already stale. */
static __always_inline void recount_threads(HookProcess *process, struct task_struct *task) {
    for (int round = 0; round < 2; round++) {
        process->threads = (__u32)task->signal->live.counter;
        barrier();
    }
}

static __always_inline __u64 first_moment_of(const HookProcess *process,
                                             const struct task_struct *task) {
    return task->start_time > process->started_ns ? task->start_time : process->started_ns;
}

/* A thread gets its entry at its first event, so attaching need not visit each. */
static __noinline HookThread *add_thread(struct task_struct *task, __u32 seat) {
    __u32 key = hook_key(task->pid, seat), slot = 0;
    HookProcess *process = find_process(task, seat, &slot);

    if (!process || process->awaits_exec || task->flags & PF_EXITING)
        return NULL;

    static const HookThread blank;
    const HookThread *stale = bpf_map_lookup_elem(&threads, &key);
    __u32 owner = process->owner;

    /* Another CPU may be filling it in. */
    if (stale && (!stale->session || stale->session == process->session))
        return NULL;

    recount_threads(process, task);
    forget_thread(key);
    if ((owner != 0 && (owner_threads[owner % MAX_OWNERS] >= max_owner_threads ||
                        user_threads >= max_user_threads)) ||
        bpf_map_update_elem(&threads, &key, &blank, BPF_NOEXIST) != 0)
        return NULL;

    HookThread *thread = bpf_map_lookup_elem(&threads, &key);
    if (!thread)
        return NULL;

    count_thread(owner, 1);
    thread->flags = EVENT_FIRST;
    thread->since_ns = first_moment_of(process, task);
    thread->throttled_ns = throttled_ns_of(task);
    thread->slot = slot;
    thread->owner = owner;
    barrier();
    thread->session = process->session;
    return thread;
}

static __always_inline bool take_thread(HookThread *thread, Recorded *ret) {
    __u32 slot = thread->slot;

    ret->thread = thread;
    ret->process = bpf_map_lookup_elem(&processes, &slot);
    return ret->process && ret->process->session == thread->session &&
           ret->process->pid == ret->task->tgid;
}

static __always_inline bool find_recorded(struct task_struct *task, __u32 seat, Recorded *ret) {
    __u32 key = hook_key(task->pid, seat);
    HookThread *thread = bpf_map_lookup_elem(&threads, &key);

    ret->task = task;
    if (thread && take_thread(thread, ret))
        return true;

    thread = add_thread(task, seat);
    return thread && take_thread(thread, ret);
}

/* Its id in its own PID namespace, and that namespace. */
static __always_inline struct upid *inner_id_of(struct task_struct *task) {
    struct pid *pid = task->thread_pid;
    __u64 numbers = (__u64)BPF_CORE_READ(task, thread_pid) + bpf_core_field_offset(pid->numbers);

    return (void *)(numbers + (__u64)pid->level * bpf_core_type_size(struct upid));
}

static __always_inline __s32 inner_tid_of(struct task_struct *task) {
    struct upid *id = inner_id_of(task);

    return BPF_CORE_READ(id, nr);
}

static __always_inline HookProcess *find_started(struct task_struct *task, __u32 seat) {
    HookProcess *process = find_process(task, seat, &(__u32){0});

    return process && !process->awaits_exec ? process : NULL;
}

/* The current task, as the process's owner may know it. Only another process gets its `name`. */
static __always_inline Waker identify_task(const HookProcess *process, char *name) {
    struct task_struct *task = bpf_get_current_task_btf();

    if (task->tgid != process->pid && process->uid != 0 && !BPF_CORE_READ(task, mm))
        return (Waker){WAKER_UNKNOWN};
    if (task->tgid != process->pid && !may_see(process, task))
        return (Waker){WAKER_OTHER_USER};
    if (task->tgid != process->pid)
        bpf_get_current_comm(name, TASK_NAME_BYTES);
    return (Waker){WAKER_THREAD, task->tgid, task->pid};
}

/*
 * Who is running a hook. A hook's arguments lie on the stack in use. An interrupt has a stack of
 * its own, unless it came in user mode, and the task is then in no system call.
 */
static __always_inline Waker identify_current(const void *arguments, const HookProcess *process,
                                              char *name) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);

    *name = '\0';
    if ((__u64)user - (__u64)arguments >= KERNEL_STACK_BYTES || task->pid == 0)
        return (Waker){WAKER_INTERRUPT};
    if (task->flags & PF_KTHREAD)
        return (Waker){WAKER_KERNEL_THREAD};
    if ((__s64)user->orig_ax < 0)
        return (Waker){WAKER_INTERRUPT};
    return identify_task(process, name);
}
