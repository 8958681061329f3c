/*
 * For runtimes.bpf.h: takes what a Java thread has waited for. Its frames are in the copy of its
 * stack, so nothing else is needed of the moment.
 */
#pragma once

#include <asm/unistd_64.h>

#include "common/runtimes/hotspot/hook.h"
#include "daemon/bpf/rings.bpf.h"

typedef struct ThreadSearch {
    const RuntimeHook *hook;
    __u64 self;    /* pthread_self(), which is where the thread's local storage is. */
    __u64 threads; /* An array of JavaThreads. */
    __u64 found;
} ThreadSearch;

static __always_inline __u64 hotspot_read(__u64 address, __u32 size) {
    __u64 number = 0;

    bpf_probe_read_user(&number, size, (void *)address);
    return number;
}

static __always_inline __u64 hotspot_word(const RuntimeHook *hook, __u64 object,
                                          HotspotOffset field) {
    return hotspot_read(object + hook->offsets[field], sizeof(__u64));
}

/* 0 if it cannot be read. */
static __always_inline __u64 pthread_of(const RuntimeHook *hook, __u64 thread) {
    return hotspot_word(hook, hotspot_word(hook, thread, HOOK_THREAD_OS_THREAD),
                        HOOK_OS_THREAD_PTHREAD);
}

/* A read that fails is slow, so the first ends the search. */
static long try_java_thread(__u32 index, ThreadSearch *search) {
    __u64 thread = hotspot_read(search->threads + index * sizeof(thread), sizeof(thread));
    __u64 pthread = pthread_of(search->hook, thread);

    if (pthread == search->self)
        search->found = thread;
    return pthread == search->self || pthread == 0;
}

/*
 * 0 if it is none. The collector's threads never are, so `runtime_thread` counts the searches that
 * have failed, and after the first few only one wait in many makes another.
 */
static __always_inline __u64 find_java_thread(const RuntimeHook *hook, HookThread *thread) {
    enum { EAGER_SEARCHES = 8, SEARCH_SPACING = 64 };
    struct task_struct *task = bpf_get_current_task_btf();
    ThreadSearch search = {hook, task->thread.fsbase};
    __u64 known = thread->runtime_thread;

    if (known > SEARCH_SPACING && pthread_of(hook, known) == search.self)
        return known;
    if (known >= EAGER_SEARCHES && known < SEARCH_SPACING) {
        thread->runtime_thread++;
        return 0;
    }

    __u64 list = hotspot_read(hook->address, sizeof(list));
    __u32 count = hotspot_read(list + hook->offsets[HOOK_LIST_LENGTH], sizeof(count));
    search.threads = hotspot_word(hook, list, HOOK_LIST_THREADS);
    bpf_loop(count < HOTSPOT_MAX_THREADS ? count : HOTSPOT_MAX_THREADS, try_java_thread, &search,
             0);
    thread->runtime_thread = search.found ?: known < EAGER_SEARCHES ? known + 1 : EAGER_SEARCHES;
    return search.found;
}

static __always_inline bool is_collecting(const RuntimeHook *hook) {
    __s32 distance =
        (__s32)(hook->offsets[HOOK_HEAP_LOW] | (__u32)hook->offsets[HOOK_HEAP_HIGH] << 16);
    __u64 heap = hotspot_read(hook->address + distance, sizeof(heap));

    return hotspot_read(heap + hook->offsets[HOOK_HEAP_IS_COLLECTING], 1);
}

/*
 * A collection is over before the threads that it has stopped come back. So the stacks of the
 * collector's own threads leave the time in `runtime_ns`.
 */
static __always_inline void send_hotspot_wait(HookProcess *process, HookThread *thread) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    const RuntimeHook *hook = &process->runtime;

    if (is_collecting(hook))
        process->runtime_ns = bpf_ktime_get_ns();
    if (!thread->left_ns || user->orig_ax != __NR_futex)
        return;

    __u64 java_thread = find_java_thread(hook, thread);
    __u64 monitor = java_thread ? hotspot_word(hook, java_thread, HOOK_THREAD_MONITOR) : 0;
    bool has_collected = process->runtime_ns > thread->left_ns;
    void *ring = monitor || has_collected ? ring_of(process, EVENT_RING) : NULL;

    HookRuntimePiece *piece = ring ? bpf_ringbuf_reserve(ring, sizeof(*piece), 0) : NULL;
    if (!piece)
        return;

    piece->head = head_of(process, task->pid, HOOK_RUNTIME);
    piece->offset = 0;
    piece->size = 3 * sizeof(RuntimeItem);
    piece->items[0] = (RuntimeItem){has_collected, .place = ITEM_COLLECTION};
    piece->items[1] = (RuntimeItem){monitor, .place = ITEM_MONITOR};
    piece->items[2] = (RuntimeItem){monitor ? hotspot_word(hook, monitor, HOOK_MONITOR_OWNER) : 0,
                                    .place = ITEM_OWNER};
    bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
}
