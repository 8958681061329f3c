/* For history.bpf.c: the hooks that gather a process's HookDeath, and send its marks. */
#pragma once

#include "daemon/bpf/stacks.bpf.h"
#include "daemon/bpf/syscalls.bpf.h"

enum { SIGILL = 4, SIGTRAP, SIGBUS = 7, SIGFPE, SIGKILL, SIGSEGV = 11, SIGSYS = 31 };
enum { SIGCHLD = 17, SIGURG = 23, SIGWINCH = 28 };

#define SIGNAL_BIT(number) (1ULL << (((number)-1) & 63))
#define FAULT_SIGNALS                                                                     \
    (SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | \
     SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS))

/* Those from SIGCHLD to SIGURG are ignored by default, or stop or continue the process. */
#define HARMLESS_SIGNALS ((SIGNAL_BIT(SIGURG + 1) - SIGNAL_BIT(SIGCHLD)) | SIGNAL_BIT(SIGWINCH))

/* Most marks come to nothing, so a process gets 50 of a kind in a second, after a first 100. */
static __always_inline bool allows_mark(__u64 *spent_ns, __u64 now_ns) {
    enum { COST_NS = 20000000, BURST_NS = 2000000000 };
    __u64 from_ns = *spent_ns > now_ns ? *spent_ns : now_ns;

    if (from_ns > now_ns + BURST_NS)
        return false;
    *spent_ns = from_ns + COST_NS;
    return true;
}

/*
 * `spent_ns` is NULL for a mark that must go. Frame pointers can lead from one stack to another, as
 * from a signal's or from Go's own.
 */
static __noinline int send_mark(void *context, const Recorded *it, __u32 kind, __u64 *spent_ns) {
    HookMark mark = {head_of(it->process, it->task->pid, HOOK_MARK), bpf_ktime_get_ns(), kind};
    void *ring = ring_of(it->process, EVENT_RING);

    if (!ring || (spent_ns && (quarters_full(ring) >= 2 || !allows_mark(spent_ns, mark.time_ns))))
        return 0;

    it->thread->busy = true;
    if (send_stack(context, it, kind != MARK_FIRST_TOUCH)) {
        if (kind != MARK_FIRST_TOUCH)
            send_runtime_names(it->process, it->thread);
        send_event(it->process, &mark, sizeof(mark), mark.time_ns);
    }
    it->thread->busy = false;
    return 0;
}

static __always_inline bool is_handling_fault(const Recorded *it) {
    const struct task_struct *task = it->task;
    const struct pt_regs *user = (void *)bpf_task_pt_regs(it->task);

    return task->blocked.sig[0] & SIGNAL_BIT(it->thread->fault.signal) ||
           user->sp - task->sas_ss_sp < task->sas_ss_size;
}

/*
 * The thread is about to end its process, with this signal or with 0 by exit(). Its latest fault is
 * to blame if it raises that signal again, or shows other signs of being in the handler still.
 */
static __always_inline void blame_fault(const Recorded *it, int signal) {
    const HookFault *fault = &it->thread->fault;
    HookDeath *death = &it->process->death;

    if (fault->time_ns && !death->ending_tid &&
        (signal == fault->signal || is_handling_fault(it))) {
        death->fault = *fault;
        death->fault_tid = it->task->pid;
    }
}

static __always_inline void note_ending(void *context, const Recorded *it, __u32 kind) {
    HookDeath *death = &it->process->death;

    if (death->ending_tid)
        return;
    death->ending_tid = it->task->pid;
    death->ending_mark = kind;
    send_mark(context, it, kind, NULL);
}

/* Only while the thread still has its memory. */
static __noinline int note_exit_call(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (user->orig_ax == __NR_exit_group && (__u8)user->di && BPF_CORE_READ(task, mm) &&
            find_recorded(task, seat, &it) && may_see(it.process, task)) {
            blame_fault(&it, 0);
            note_ending(context, &it, MARK_EXIT);
        }
    return 0;
}

/* On do_group_exit(), before Linux 6.16, where the memory is gone by the tracepoint of an exit. */
SEC("kprobe")
int on_exit_call_by_kprobe(void *context) {
    return note_exit_call(context);
}

static __noinline int take_signal(__u64 *arguments, const Recorded *it) {
    enum { NEAR_BYTES = 65536, SENT_BY_KERNEL = 0x80, MOMENT_NS = 100000000 };
    const struct pt_regs *user = (void *)bpf_task_pt_regs(it->task);
    struct k_sigaction *action = (void *)arguments[2];
    int signal = (int)arguments[0];
    bool is_handled = BPF_CORE_READ(action, sa.sa_handler) != NULL;
    SignalInfo info = {0};

    bpf_probe_read_kernel(&info, sizeof(info), (void *)arguments[1]);
    bool is_fault = SIGNAL_BIT(signal) & FAULT_SIGNALS && info.code > 0;

    /* If a handler's frame does not fit on the stack, the kernel sends another, with no address. */
    bool is_repeat =
        info.code == SENT_BY_KERNEL && bpf_ktime_get_ns() - it->thread->fault.time_ns < MOMENT_NS;
    if (is_fault && !is_repeat) {
        it->thread->fault =
            (HookFault){bpf_ktime_get_ns(), info.address, (__s16)signal, (__s16)info.code,
                        info.address - user->sp + NEAR_BYTES < 2ULL * NEAR_BYTES};
        send_mark(arguments, it, MARK_FAULT, is_handled ? &it->process->faults_spent_ns : NULL);
    } else if (!is_fault &&
               (signal == it->thread->fault.signal ? it->process->death.sent_signal == signal
                                                   : is_handled && !is_handling_fault(it))) {
        it->thread->fault.time_ns = 0;
    }
    if (is_handled || signal == SIGKILL || SIGNAL_BIT(signal) & HARMLESS_SIGNALS)
        return 0;

    blame_fault(it, signal);
    note_ending(arguments, it, MARK_SIGNAL);
    return 0;
}

/* In the thread that takes the signal. The arguments are its number, its details and its action. */
SEC("tp_btf/signal_deliver")
int on_signal_taken(__u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (find_recorded(task, seat, &it) && may_see(it.process, task))
            take_signal(arguments, &it);
    return 0;
}

static __noinline int note_sender(const __u64 *arguments, struct task_struct *target, __u32 seat) {
    struct task_struct *task = bpf_get_current_task_btf();
    HookProcess *process = find_started(target, seat);
    char name[TASK_NAME_BYTES] = {0};
    int signal = (int)arguments[0];
    Recorded it;

    if (!process || !may_see(process, target))
        return 0;

    Waker sender = identify_current(arguments, process, name);
    if (sender.kind != WAKER_THREAD && sender.kind != WAKER_OTHER_USER)
        return 0;

    /* A handler that raises its signal again may have another thread take it. */
    if (task->tgid == target->tgid) {
        if (SIGNAL_BIT(signal) & FAULT_SIGNALS && process->death.sent_signal != signal &&
            find_recorded(task, seat, &it))
            blame_fault(&it, signal);
        return 0;
    }
    process->death.sent_signal = signal;
    process->death.sender = sender;
    __builtin_memcpy(process->death.sender_name, name, sizeof(name));
    return 0;
}

/* In the sender. The arguments are the number, details, target, scope, and 0 if it is delivered. */
SEC("tp_btf/signal_generate")
int on_signal_sent(const __u64 *arguments) {
    const struct pt_regs *user = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    struct task_struct *target = (void *)arguments[2];

    if ((int)arguments[4] != 0 || SIGNAL_BIT(arguments[0]) & HARMLESS_SIGNALS ||
        !IS_IN(KILLING, user->orig_ax))
        return 0;
    FOR_EACH_SEAT(seat, target)
        note_sender(arguments, target, seat);
    return 0;
}

/* In the last thread to exit. */
static __always_inline void note_status(HookProcess *process, const struct task_struct *task) {
    const struct signal_struct *shared = task->signal;

    process->death.status =
        shared->flags & SIGNAL_GROUP_EXIT ? shared->group_exit_code : task->exit_code;
    process->death.by_oom_killer = (__u64)BPF_CORE_READ(shared, oom_mm) != 0;
}
