/* For runtimes.bpf.h: takes the current thread's CPython frames. */
#pragma once

#include "daemon/bpf/rings.bpf.h"

/* It needs the helpers that the one above declares. */
#include "common/runtimes/python/walk.h"

typedef struct PythonCopy {
    const HookProcess *process;
    __u64 self;   /* pthread_self(), which is where the thread's local storage is. */
    __u64 thread; /* A PyThreadState. */
    PythonWalk walk;
} PythonCopy;

/* A state that was made for a thread which has not begun has its maker's ID, and no frame. */
static __always_inline bool begin_if_own(PythonCopy *copy) {
    const RuntimeHook *hook = &copy->process->runtime;

    return python_word(NULL, copy->thread + hook->offsets[THREAD_ID]) == copy->self &&
           python_begin_walk(NULL, hook, copy->thread, &copy->walk);
}

static long try_python_thread(__u32 index __attribute__((unused)), PythonCopy *copy) {
    if (!copy->thread || begin_if_own(copy))
        return 1;
    copy->thread = python_word(NULL, copy->thread + THREAD_NEXT);
    return 0;
}

/* Not static, so that the verifier goes through it once, and not for each item. */
__noinline int take_python_item(const RuntimeHook *hook, PythonWalk *walk, RuntimeItem *item) {
    return hook && walk && item && python_step(NULL, hook, walk, item);
}

static long send_python_piece(__u32 index, PythonCopy *copy) {
    const HookProcess *process = copy->process;
    void *ring = ring_of(process, EVENT_RING);

    HookRuntimePiece *piece = ring ? bpf_ringbuf_reserve(ring, sizeof(*piece), 0) : NULL;
    if (!piece)
        return 1;

    piece->head = head_of(process, (__s32)bpf_get_current_pid_tgid(), HOOK_RUNTIME);
    piece->offset = index * sizeof(piece->items);
    piece->size = 0;

    bool is_over = false;
    for (__u32 i = 0; i < RUNTIME_PIECE_ITEMS && !is_over; i++) {
        RuntimeItem item = {0};

        if (i == 0 && index == 0)
            python_take_gil(NULL, &process->runtime, &item);
        else if ((is_over = !take_python_item(&process->runtime, &copy->walk, &item)))
            break;
        piece->items[i] = item;
        piece->size += sizeof(item);
        is_over = item.place == PLACE_END;
    }
    bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
    return is_over;
}

/* The list of threads is searched only if the state that was found last time no longer fits. */
static __always_inline void send_python_frames(const HookProcess *process, HookThread *thread) {
    struct task_struct *task = bpf_get_current_task_btf();
    PythonCopy copy = {process, task->thread.fsbase, thread->runtime_thread};

    if (!begin_if_own(&copy)) {
        copy.thread = python_first_thread(NULL, &process->runtime);
        bpf_loop(PYTHON_MAX_THREADS, try_python_thread, &copy, 0);
        thread->runtime_thread = copy.thread;
    }
    bpf_loop(PYTHON_MAX_ITEMS / RUNTIME_PIECE_ITEMS, send_python_piece, &copy, 0);
}

static long send_python_code(__u32 index __attribute__((unused)), PythonCopy *copy) {
    enum { OBJECT_BYTES = 256, PATH_BYTES = 512, LINE_TABLE_BYTES = 2048 };
    const HookProcess *process = copy->process;
    RuntimeItem item = {0};

    if (!take_python_item(&process->runtime, &copy->walk, &item) || item.place == PLACE_END)
        return 1;
    if (item.place == PLACE_ANCHOR)
        return 0;

    __u64 parts = item.address + CODE_PARTS;
    send_excerpt(process, item.address, OBJECT_BYTES);
    send_excerpt(process, python_word(NULL, parts + offsetof(CodeParts, name)), OBJECT_BYTES);
    send_excerpt(process, python_word(NULL, parts + offsetof(CodeParts, qualified_name)),
                 OBJECT_BYTES);
    send_excerpt(process, python_word(NULL, parts + offsetof(CodeParts, file)), PATH_BYTES);
    send_excerpt(process, python_word(NULL, parts + offsetof(CodeParts, line_table)),
                 LINE_TABLE_BYTES);
    return 0;
}

/* The innermost frames are those that the worker is least likely to have seen before. */
static __always_inline void send_python_names(const HookProcess *process,
                                              const HookThread *thread) {
    enum { INNERMOST_ITEMS = 16 };
    struct task_struct *task = bpf_get_current_task_btf();
    PythonCopy copy = {process, task->thread.fsbase, thread->runtime_thread};

    if (begin_if_own(&copy))
        bpf_loop(INNERMOST_ITEMS, send_python_code, &copy, 0);
}
