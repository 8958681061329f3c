/*
 * The hooks that record history. They run for every task on the host, so each begins with one load
 * that rules out nearly all. For a recorded thread, they count short waits in its HookThread, and
 * send long ones, some short ones and CPU samples to its worker (proto/history-events.h). What the
 * daemon must know of, such as an exec, goes to a second ring as news (hook-maps.h).
 *
 * A process can change its rights faster than the daemon could react, so whatever is sent is first
 * put to may_see().
 */
#include "daemon/bpf/files.bpf.h"
#include "daemon/bpf/stacks.bpf.h"

/* The period of each CPU's timer, which is that of the session with the highest frequency. */
__u32 tick_ns;

/* Fills in what each event has, and starts the thread's next stretch of time. */
static __always_inline void close_stretch(const Recorded *it, __u32 kind, __u64 now_ns,
                                          HookEvent *event) {
    HookThread *thread = it->thread;

    event->head = head_of(it->process, it->task->pid, kind);
    event->since_ns = thread->since_ns;
    event->time_ns = now_ns;
    event->counted = thread->counted;
    event->flags |= thread->flags;
    thread->since_ns = now_ns;
    thread->counted = (WaitCounts){0};
    thread->flags = 0;
}

/*
 * Whether the event may go. The last quarter of the ring is kept for those that are `precious`.
 * An exiting task has no memory to judge it by, and its events hold only times.
 */
static __always_inline bool may_send(const Recorded *it, const HookEvent *event, bool precious) {
    void *ring = ring_of(it->process, EVENT_RING);

    if (it->task->flags & PF_EXITING ? event->flags & EVENT_HIDDEN
                                     : !may_see(it->process, it->task)) {
        it->thread->flags = EVENT_HIDDEN;
        return false;
    }
    if (ring && (precious || quarters_full(ring) < 3))
        return true;

    __sync_fetch_and_add(&it->process->lost_events, 1);
    return false;
}

/* `context` is NULL unless the thread has just got the CPU back, and is still where it waited. */
static __noinline int send_wait(void *context, const Recorded *it, __u64 back_ns,
                                WaitDetail detail) {
    HookThread *thread = it->thread;
    HookEvent event = {.left_ns = thread->left_ns};

    close_stretch(it, HOOK_WAIT, back_ns, &event);
    bool is_long = back_ns - event.left_ns >= LONG_WAIT_NS;
    bool blocked = !(event.flags & EVENT_PREEMPTED);
    if (!may_send(it, &event, is_long))
        return 0;

    if (detail != WAIT_SINGLE)
        event.flags |= EVENT_STAND_IN;
    if (blocked && thread->woken_ns) {
        event.woken_ns = thread->woken_ns;
        event.waker = thread->waker;
    }
    if (context && !(it->task->flags & PF_EXITING)) {
        const struct pt_regs *user = (void *)bpf_task_pt_regs(it->task);
        bool has_samples = it->process->flags & HISTORY_SAMPLES;

        if (blocked && (__s64)user->orig_ax >= 0) {
            event.flags |= EVENT_IN_SYSCALL;
            event.syscall = user->orig_ax;
            event.argument = user->di;
        }
        /* A wait that began before recording did may have been long. */
        if (is_long || (blocked && event.left_ns == it->process->started_ns) ||
            (blocked && has_samples && detail != WAIT_COUNTED))
            event.flags |= send_stack(context, it->process) ? EVENT_HAS_STACK : 0;
        if (blocked && detail == WAIT_SINGLE) {
            __u64 file = thread->file ?: file_waited_for(it->task, user);

            if (file && send_object(it->process, it->task->pid, (struct file *)file))
                event.flags |= EVENT_HAS_OBJECT;
        }
    }
    return send_event(it->process, &event, sizeof(event), back_ns);
}

/* Counts or sends the wait that the thread has come back from. */
static __always_inline void settle(void *context, const Recorded *it) {
    HookThread *thread = it->thread;
    __u64 back_ns = thread->back_ns, length_ns = back_ns - thread->left_ns;
    bool preempted = thread->flags & EVENT_PREEMPTED;

    if (!back_ns)
        return;

    thread->busy = true;
    WaitDetail detail =
        judge_wait(&it->process->spent_ns, back_ns, length_ns, preempted, bpf_get_prandom_u32());
    if (detail != WAIT_COUNTED || it->process->flags & HISTORY_EVERY_WAIT) {
        send_wait(context, it, back_ns, detail);
    } else if (preempted) {
        thread->counted.ns[1] += length_ns;
        thread->counted.count[1]++;
    } else {
        thread->counted.ns[0] += length_ns;
        thread->counted.count[0]++;
    }
    thread->flags &= ~(__u32)EVENT_PREEMPTED;
    thread->left_ns = thread->back_ns = thread->woken_ns = thread->file = 0;
    barrier();
    thread->busy = false;
}

static __noinline int leave_cpu(struct task_struct *task, __u32 seat, bool preempted,
                                __u64 now_ns) {
    Recorded it;

    if (!find_recorded(task, seat, &it))
        return 0;

    settle(NULL, &it); /* The kernel skips a kprobe at times. */
    it.thread->left_ns = now_ns;
    if (preempted) {
        it.thread->flags |= EVENT_PREEMPTED;
        return 0;
    }

    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    it.thread->frame_pointer = user->bp;
    it.thread->file = file_waited_for(task, user);
    return 0;
}

static __noinline int enter_cpu(struct task_struct *task, __u32 seat, __u64 now_ns) {
    Recorded it;

    if (!find_recorded(task, seat, &it))
        return 0;

    /* It has been off the CPU since recording began, and runnable unless it was seen to wake. */
    if (!it.thread->left_ns) {
        it.thread->left_ns = it.thread->since_ns;
        it.thread->flags |= it.thread->woken_ns ? 0 : EVENT_PREEMPTED;
    }
    it.thread->back_ns = now_ns;
    return 0;
}

/* The arguments are: whether it is preempted, the task that leaves, the next, and the state. */
SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments) {
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    bool preempted = (__u8)arguments[0] || (__u32)arguments[3] == 0;
    __u64 now_ns = 0;

    FOR_EACH_SEAT(seat, previous)
        leave_cpu(previous, seat, preempted, now_ns = now_ns ?: bpf_ktime_get_ns());
    FOR_EACH_SEAT(seat, next)
        enter_cpu(next, seat, now_ns = now_ns ?: bpf_ktime_get_ns());
    return 0;
}

/* Only now is the thread's memory in place, so that its stack can be read. */
static __always_inline int on_return(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (find_recorded(task, seat, &it))
            settle(context, &it);
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_return_by_tracepoint(void *context) {
    return on_return(context);
}

/* On finish_task_switch(), before Linux 6.16. */
SEC("kprobe")
int on_return_by_kprobe(void *context) {
    return on_return(context);
}

/*
 * A hook's arguments lie on the stack in use. An interrupt has a stack of its own, unless it came
 * in user mode, and the task is then in no system call.
 */
static __always_inline Waker identify_waker(const void *arguments, const HookProcess *process) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);

    if ((__u64)user - (__u64)arguments >= KERNEL_STACK_BYTES || task->pid == 0)
        return (Waker){WAKER_INTERRUPT};
    if (task->flags & PF_KTHREAD)
        return (Waker){WAKER_KERNEL_THREAD};
    if ((__s64)user->orig_ax < 0)
        return (Waker){WAKER_INTERRUPT};
    if (task->tgid != process->pid && !may_see(process, task))
        return (Waker){WAKER_OTHER_USER};
    return (Waker){WAKER_THREAD, task->tgid, task->pid};
}

SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (find_recorded(task, seat, &it)) {
            it.thread->waker = identify_waker(arguments, it.process);
            it.thread->woken_ns = bpf_ktime_get_ns();
        }
    return 0;
}

static __noinline int take_sample(void *context, struct task_struct *task, __u32 seat) {
    HookEvent event = {0};
    Recorded it;

    if (task->flags & PF_EXITING || !find_recorded(task, seat, &it) ||
        !(it.process->flags & HISTORY_SAMPLES) || it.thread->busy || it.thread->left_ns)
        return 0;

    /* A session with a lower frequency takes its share of the ticks, evenly spaced. */
    __u64 now_ns = bpf_ktime_get_ns();
    if (now_ns % it.process->sample_period_ns >= tick_ns)
        return 0;

    close_stretch(&it, HOOK_SAMPLE, now_ns, &event);
    if (!may_send(&it, &event, false))
        return 0;
    event.flags |= send_stack(context, it.process) ? EVENT_HAS_STACK : 0;
    return send_event(it.process, &event, sizeof(event), now_ns);
}

SEC("perf_event")
int on_tick(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();

    FOR_EACH_SEAT(seat, task)
        take_sample(context, task, seat);
    return 0;
}

static __noinline int send_task(HookProcess *process, struct task_struct *task, __u32 kind,
                                const char *name) {
    HookTask record = {head_of(process, task->pid, kind), bpf_ktime_get_ns(), inner_tid_of(task)};

    bpf_probe_read_kernel_str(record.name, sizeof(record.name), name);
    if (kind == HOOK_BIRTH)
        record.time_ns = task->start_time;
    if (kind == HOOK_EXEC)
        record.time_ns = process->exec_ns;
    return send_event(process, &record, sizeof(record), record.time_ns);
}

static __noinline int send_task_news(HookProcess *process, struct task_struct *task, __u32 kind,
                                     const char *name) {
    HookNews news = {head_of(process, task->pid, kind),
                     kind == NEWS_EXEC ? process->exec_ns : bpf_ktime_get_ns()};

    bpf_probe_read_kernel_str(news.name, sizeof(news.name), name);
    return send_news(process, &news);
}

static __always_inline HookProcess *find_started(struct task_struct *task, __u32 seat) {
    HookProcess *process = find_process(task, seat, &(__u32){0});

    return process && !process->awaits_exec ? process : NULL;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments) {
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];

    FOR_EACH_SEAT(seat, parent) {
        HookProcess *process = find_started(parent, seat);
        if (!process || !may_see(process, parent))
            continue;

        recount_threads(process, parent);
        if (child->tgid != parent->tgid)
            send_task_news(process, parent, NEWS_FORK, "");
        else if (add_thread(child, seat))
            send_task(process, child, HOOK_BIRTH, child->comm);
        else
            __sync_fetch_and_add(&process->missed_threads, 1);
    }
    return 0;
}

static __noinline int end_thread(struct task_struct *task, __u32 seat) {
    HookProcess *process = find_started(task, seat);
    HookEvent event = {0};
    Recorded it;

    if (!process)
        return 0;

    recount_threads(process, task);
    if (find_recorded(task, seat, &it)) {
        settle(NULL, &it);
        close_stretch(&it, HOOK_EXIT, bpf_ktime_get_ns(), &event);
    } else {
        event.head = head_of(process, task->pid, HOOK_EXIT);
        event.time_ns = bpf_ktime_get_ns();

        /* Unless there was no room for it, it has been on the CPU all along. */
        event.flags = process->missed_threads ? 0 : EVENT_FIRST;
        event.since_ns = process->missed_threads ? event.time_ns : first_moment_of(process, task);
    }
    send_event(process, &event, sizeof(event), event.time_ns);
    if (process->threads == 0) {
        process->ended_ns = event.time_ns;
        send_task_news(process, task, NEWS_LAST_THREAD_END, "");
    }
    return task->pid == task->tgid ? send_task_news(process, task, NEWS_MAIN_THREAD_END, "") : 0;
}

/* An entry can outlast its session, so this forgets without asking the filter. */
SEC("tp_btf/sched_process_exit")
int on_exit(const __u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];

    FOR_EACH_SEAT(seat, task)
        end_thread(task, seat);
    for (__u32 seat = 0; seat < SEATS; seat++)
        forget_thread(hook_key(task->pid, seat));
    return 0;
}

/* In an exec, this comes before any code is mapped, but also before the task gets its new IDs. */
SEC("tp_btf/task_rename")
int on_rename(const __u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    const char *name = (void *)arguments[1];
    bool execs = task->pid == (__s32)bpf_get_current_pid_tgid() &&
                 BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);

    FOR_EACH_SEAT(seat, task) {
        HookProcess *process = find_process(task, seat, &(__u32){0});

        if (process && execs) {
            process->exec_ns = bpf_ktime_get_ns();
        } else if (process && !process->awaits_exec && may_see(process, task)) {
            send_task(process, task, HOOK_NAME, name);
            send_task_news(process, task, NEWS_NAME, name);
        }
    }
    return 0;
}

static __noinline int begin_program(HookProcess *process, struct task_struct *task) {
    __u64 began_ns = process->exec_ns = process->exec_ns ?: bpf_ktime_get_ns();
    bool seen = may_see(process, task);

    if (process->awaits_exec) {
        process->started_ns = began_ns;
        process->awaits_exec = false;
    }
    if (!seen) {
        process->hidden_from_ns = process->hidden_from_ns ?: began_ns;
        process->hidden_to_ns = ~0ULL;
    } else if (process->hidden_to_ns == ~0ULL) {
        process->hidden_to_ns = began_ns;
    }

    recount_threads(process, task);
    if (seen)
        send_task(process, task, HOOK_EXEC, task->comm);
    send_task_news(process, task, NEWS_EXEC, seen ? task->comm : "");
    process->exec_ns = 0;
    return 0;
}

/* A thread that execs takes over the main thread's id. The second argument is its old one. */
SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];

    for (__u32 seat = 0; task->pid != (__s32)arguments[1] && seat < SEATS; seat++)
        forget_thread(hook_key((__s32)arguments[1], seat));
    FOR_EACH_SEAT(seat, task) {
        HookProcess *process = find_process(task, seat, &(__u32){0});

        if (process)
            begin_program(process, task);
    }
    return 0;
}

/* The kernel lets only programs that declare this licence read user memory. */
char licence[] SEC("license") = "GPL";
