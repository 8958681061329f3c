/* For history.bpf.c: copies the current thread's user registers and stack to a ring. */
#pragma once

#include "daemon/bpf/runtimes.bpf.h"

enum { MAX_STACK_PIECES = 256, CALLCHAIN_BYTES = 127 * 8 };

/* After an overflow, the stack pointer lies this far into pages that cannot be read. */
enum { SPARE_PIECES = 2 };

typedef struct StackCopy {
    const HookProcess *process;
    HookHead head;
    __u64 sp, at, end;
    bool end_is_known;
} StackCopy;

/* Pieces are aligned, so each lies within one page. */
static long copy_piece(__u32 index, StackCopy *copy) {
    __u64 at = copy->at, size = STACK_PIECE_BYTES - (at & (STACK_PIECE_BYTES - 1));
    void *ring = ring_of(copy->process, EVENT_RING);

    HookPiece *piece = ring && at < copy->end ? bpf_ringbuf_reserve(ring, sizeof(*piece), 0) : NULL;
    if (!piece)
        return 1;

    copy->at += size;
    size = size < copy->end - at ? size : copy->end - at;
    piece->head = copy->head;
    piece->offset = (__u32)(at - copy->sp);
    piece->size = (__u32)size;

    barrier_var(size); /* Or the compiler drops the bound that the verifier needs. */
    if (bpf_probe_read_user(piece->bytes, ((size - 1) & (STACK_PIECE_BYTES - 1)) + 1, (void *)at)) {
        bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
        return !copy->end_is_known && index >= SPARE_PIECES;
    }
    bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
    return 0;
}

/*
 * The main thread's stack ends where the kernel says, and another's at its thread-local storage.
 * In Go, r14 points to the two ends of the goroutine's. 0 if `sp` is near none of those.
 */
static __always_inline __u64 find_stack_end(struct task_struct *task, const struct pt_regs *user,
                                            __u64 most) {
    __u64 sp = user->sp, goroutine[2] = {0};

    if (task->mm->start_stack - sp <= most)
        return task->mm->start_stack + sizeof(sp);
    if (task->thread.fsbase - sp <= most)
        return task->thread.fsbase;

    bpf_probe_read_user(goroutine, sizeof(goroutine), (void *)user->r14);
    __u64 size = goroutine[1] - goroutine[0];
    return sp - goroutine[0] < size && goroutine[1] - sp <= most && !(size & (size - 1))
               ? goroutine[1]
               : 0;
}

/*
 * Whether this is Go on its system stack, from where only frame pointers lead to the goroutine's.
 * `g` points to the bounds of a stack and two guards, which are equal for the system stack.
 */
static __always_inline bool is_off_stack_of(__u64 g, __u64 sp) {
    struct {
        __u64 low, high, guard, c_guard;
    } stack = {0};

    if (g % 8 != 0 || g < 0x10000 || g >> 47 ||
        bpf_probe_read_user(&stack, sizeof(stack), (void *)g) || stack.low >= stack.high)
        return false;
    if (stack.c_guard == ~0ULL)
        return sp - stack.low >= stack.high - stack.low;
    return stack.guard == stack.c_guard && stack.guard - stack.low - 1 < 4096;
}

/* Go keeps `g` in r14, which C and the vDSO may borrow, and usually in the last word of its TLS. */
static __always_inline bool is_off_goroutine(struct task_struct *task, const struct pt_regs *user) {
    __u64 g = 0;

    bpf_probe_read_user(&g, sizeof(g), (void *)(task->thread.fsbase - sizeof(g)));
    return is_off_stack_of(g, user->sp) || (g != user->r14 && is_off_stack_of(user->r14, user->sp));
}

static __always_inline bool send_registers(void *ring, HookHead head, const struct pt_regs *user) {
    HookRegisters *record = bpf_ringbuf_reserve(ring, sizeof(*record), 0);
    if (!record)
        return false;

    __u64 *next = record->values;
    record->head = head;
    *next++ = user->ax, *next++ = user->dx, *next++ = user->cx, *next++ = user->bx;
    *next++ = user->si, *next++ = user->di, *next++ = user->bp, *next++ = user->sp;
    *next++ = user->r8, *next++ = user->r9, *next++ = user->r10, *next++ = user->r11;
    *next++ = user->r12, *next++ = user->r13, *next++ = user->r14, *next++ = user->r15;
    *next = user->ip;
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return true;
}

static __always_inline void send_callchain(void *context, const Recorded *it) {
    void *ring = ring_of(it->process, EVENT_RING);

    HookPiece *piece = ring ? bpf_ringbuf_reserve(ring, sizeof(*piece), 0) : NULL;
    if (!piece)
        return;

    long size = bpf_get_stack(context, piece->bytes, CALLCHAIN_BYTES, BPF_F_USER_STACK);
    piece->head = head_of(it->process, it->task->pid, HOOK_CALLCHAIN);
    piece->offset = 0;
    piece->size = size > 0 ? (__u32)size : 0;
    bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
}

typedef enum StackStart { STACK_NOT_SENT, STACK_BEGUN, STACK_NEEDS_CALLCHAIN } StackStart;

/* These two and send_title() are global, so that the verifier goes through each only once. */
__noinline int begin_stack(const HookProcess *process) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    void *ring = process ? ring_of(process, EVENT_RING) : NULL;

    /* An io_uring thread has no user state, and an exiting one may have no memory. */
    if (!ring || !user->ip || !BPF_CORE_READ(task, mm) ||
        !send_registers(ring, head_of(process, task->pid, HOOK_REGISTERS), user))
        return STACK_NOT_SENT;
    return process->flags & HISTORY_FRAME_POINTERS || is_off_goroutine(task, user)
               ? STACK_NEEDS_CALLCHAIN
               : STACK_BEGUN;
}

__noinline int copy_stack(const HookProcess *process) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);

    if (!process)
        return 0;

    __u64 end = find_stack_end(task, user, process->whole_stack_bytes);
    bpf_loop(MAX_STACK_PIECES, copy_piece,
             &(StackCopy){process, head_of(process, task->pid, HOOK_STACK), user->sp, user->sp,
                          end ?: user->sp + process->stack_bytes, end != 0},
             0);
    return 0;
}

static __always_inline bool send_stack(void *context, const Recorded *it, bool with_callchain) {
    StackStart start = begin_stack(it->process);

    if (start == STACK_NOT_SENT)
        return false;
    if (with_callchain || start == STACK_NEEDS_CALLCHAIN)
        send_callchain(context, it);
    copy_stack(it->process);
    if (it->process->runtime.walker)
        send_runtime_frames(it->process, it->thread);
    return true;
}

/* The start of the command line, which lies at the top of the main thread's stack. */
__noinline int send_title(const HookProcess *process, __u64 from_ns, __u64 to_ns) {
    struct task_struct *task = bpf_get_current_task_btf();
    TitleArea area = title_area(task->mm->arg_start, task->mm->arg_end, task->mm->env_end);
    __u64 size = area.room_bytes;
    void *ring = process ? ring_of(process, EVENT_RING) : NULL;

    HookTitle *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
    if (!record)
        return 0;

    *record =
        (HookTitle){head_of(process, task->pid, HOOK_TITLE), from_ns, to_ns, {area.argument_bytes}};
    barrier_var(size); /* Or the compiler drops the bound that the verifier needs. */
    if (bpf_probe_read_user(record->title.text, size < TITLE_BYTES ? size : TITLE_BYTES,
                            (void *)area.start))
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}
