/*
 * The hooks that record history. They run for every task on the host, so each begins with one load
 * that rules out nearly all. For a recorded thread, they count short waits in its HookThread, and
 * send long ones, some short ones and CPU samples to its worker (proto/history-events.h). What the
 * daemon must know of, such as an exec, goes to a second ring as news (hook-maps.h).
 *
 * A process can change its rights faster than the daemon could react, so whatever is sent is first
 * put to may_see().
 */
#include "daemon/bpf/death.bpf.h"
#include "daemon/bpf/newcomers.bpf.h"
#include "daemon/bpf/objects.bpf.h"

enum { PLACE_SPACING_NS = 250000000 };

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
    if (it->process->hidden_to_ns < thread->since_ns && !(it->task->flags & PF_EXITING))
        event->passes = thread->passes;
    event->flags |= thread->flags;
    thread->since_ns = now_ns;
    thread->counted = (WaitCounts){0};
    thread->passes = (Passes){0};
    thread->flags = 0;
}

/*
 * Whether the event may go. The last quarter of the ring is kept for those that are `precious`.
 * An exiting task has no memory to judge it by, and its events hold only times.
 */
static __always_inline bool may_send(const Recorded *it, const HookEvent *event, bool precious) {
    void *ring = ring_of(it->process, EVENT_RING);

    if (it->task->flags & PF_EXITING ? event->flags & EVENT_HIDDEN
                                     : !note_rights(it->process, it->task, event->time_ns)) {
        it->thread->flags = EVENT_HIDDEN;
        return false;
    }
    if (ring && (precious || quarters_full(ring) < 3))
        return true;

    __sync_fetch_and_add(&it->process->lost_events, 1);
    return false;
}

/* Too large for a BPF program's stack. The hooks that send waits cannot interrupt each other. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, HookEvent);
} wait_events SEC(".maps");

/* A quota counts as the reason if it was in force for half of the time without a CPU. */
static __always_inline void note_throttling(const Recorded *it, HookEvent *event) {
    __u64 before_ns = it->thread->throttled_ns;
    __u64 runnable_ns = event->time_ns - (event->woken_ns ?: event->left_ns);

    it->thread->throttled_ns = throttled_ns_of(it->task);
    if ((event->flags & EVENT_PREEMPTED || event->woken_ns) &&
        (__s64)(it->thread->throttled_ns - before_ns) > (__s64)(runnable_ns / 2))
        event->flags |= EVENT_THROTTLED;
}

/* Only while the thread has just got the CPU back, and is still where it waited. */
static __always_inline void add_place(void *context, const Recorded *it, WaitDetail detail,
                                      HookEvent *event) {
    const struct pt_regs *user = (void *)bpf_task_pt_regs(it->task);
    bool blocked = !(event->flags & EVENT_PREEMPTED);

    if (blocked && (__s64)user->orig_ax >= 0) {
        it->thread->placed_ns = event->time_ns;
        event->flags |= EVENT_IN_SYSCALL;
        event->syscall = user->orig_ax;
        event->arguments[0] = user->di;
        event->arguments[1] = user->si;
        event->arguments[2] = user->dx;
    }
    if (event->time_ns - event->left_ns >= LONG_WAIT_NS || (blocked && detail != WAIT_COUNTED))
        event->flags |= send_stack(context, it, false) ? EVENT_HAS_STACK : 0;
    if (blocked && detail != WAIT_COUNTED && !(event->flags & (EVENT_STOPPED | EVENT_FROZEN)))
        event->flags |= send_object(it->process, it->thread) ? EVENT_HAS_OBJECT : 0;
    if (event->flags & EVENT_HAS_OBJECT && event->woken_ns && was_woken_by_sender(it->thread))
        event->waker = it->thread->sender;
    if (event->time_ns - event->left_ns >= LONG_WAIT_NS)
        send_title(it->process, it->process->threads == 1 ? event->left_ns : event->time_ns,
                   event->time_ns);
}

/*
 * Puts the current thread's wait in `wait_events`, and returns whether it may go. It is global, so
 * that the verifier goes through it once, and not for each path that leads here.
 */
__noinline int describe_wait(HookProcess *process, HookThread *thread, WaitDetail detail) {
    const Recorded it = {bpf_get_current_task_btf(), process, thread};
    HookEvent *event = bpf_map_lookup_elem(&wait_events, &(__u32){0});

    if (!event || !process || !thread)
        return false;

    *event = (HookEvent){.left_ns = thread->left_ns};
    close_stretch(&it, HOOK_WAIT, thread->back_ns, event);
    if (!may_send(&it, event, event->time_ns - event->left_ns >= LONG_WAIT_NS))
        return false;

    if (detail != WAIT_SINGLE)
        event->flags |= EVENT_STAND_IN;
    if (!(event->flags & EVENT_PREEMPTED) && thread->woken_ns) {
        event->woken_ns = thread->woken_ns;
        event->waker = thread->waker;
        __builtin_memcpy(event->waker_name, thread->waker_name, TASK_NAME_BYTES);
    }
    note_throttling(&it, event);
    return true;
}

/* `context` is NULL if the thread has gone on since. */
static __always_inline void send_wait(void *context, const Recorded *it, WaitDetail detail) {
    HookEvent *event = bpf_map_lookup_elem(&wait_events, &(__u32){0});

    if (!event || !describe_wait(it->process, it->thread, detail))
        return;
    if (context && !(it->task->flags & PF_EXITING))
        add_place(context, it, detail, event);
    send_event(it->process, event, sizeof(*event), event->time_ns);
}

static __always_inline void note_pass(HookThread *thread, __u64 stack_pointer, bool is_input) {
    if (stack_pointer > thread->passes.stack_pointer)
        thread->passes = (Passes){stack_pointer, 0, is_input};
    thread->passes.count += stack_pointer == thread->passes.stack_pointer;
}

/*
 * Counts or sends the wait that the current thread has come back from. It is inlined so that the
 * hook on the switch, which has no `context`, carries none of the code for stacks and objects.
 */
static __always_inline void settle(void *context, const Recorded *it) {
    HookThread *thread = it->thread;
    __u64 back_ns = thread->back_ns, length_ns = back_ns - thread->left_ns;
    const struct pt_regs *user = (void *)bpf_task_pt_regs(it->task);
    bool preempted = thread->flags & EVENT_PREEMPTED;

    if (!back_ns)
        return;

    thread->busy = true;
    WaitDetail detail =
        judge_wait(&it->process->spent_ns, back_ns, length_ns, preempted, bpf_get_prandom_u32());

    /* Many busy processes can share a ring. Counting their short waits keeps their time whole. */
    if (detail != WAIT_COUNTED && length_ns < LONG_WAIT_NS && ring_is_half_full(it->process))
        detail = WAIT_COUNTED;

    /* A wait that began before recording did may have been long. */
    if (thread->left_ns == it->process->started_ns)
        detail = WAIT_SINGLE;
    if (detail != WAIT_SINGLE && !(thread->flags & EVENT_LEAVING_FLAGS))
        note_pass(thread, user->sp, IS_IN(READING, user->orig_ax));

    if (detail != WAIT_COUNTED || it->process->flags & HISTORY_EVERY_WAIT) {
        send_wait(context, it, detail);
    } else if (preempted) {
        thread->counted.ns[1] += length_ns;
        thread->counted.count[1]++;
    } else {
        thread->counted.ns[0] += length_ns;
        thread->counted.count[0]++;
    }
    thread->flags &= ~(__u32)EVENT_LEAVING_FLAGS;
    thread->left_ns = thread->back_ns = thread->woken_ns = thread->file = 0;
    barrier();
    thread->busy = false;
}

/* `state` is 0 if the thread could have run on. */
static __noinline int leave_cpu(struct task_struct *task, __u32 seat, __u32 state, __u64 now_ns) {
    Recorded it;

    if (!find_recorded(task, seat, &it))
        return 0;

    /* The kernel skips a hook at times. A wait whose end went unseen must not pass for work. */
    if (it.thread->left_ns && !it.thread->back_ns)
        it.thread->back_ns =
            it.thread->woken_ns > it.thread->left_ns ? it.thread->woken_ns : now_ns;
    if (it.thread->back_ns)
        settle(NULL, &it);
    if (it.process->uid != 0)
        note_rights(it.process, task, now_ns);
    it.thread->left_ns = now_ns;
    if (state == 0) {
        it.thread->flags |= EVENT_PREEMPTED;
        return 0;
    }

    if (state & TASK_STOPPED_OR_TRACED)
        it.thread->flags |= EVENT_STOPPED;
    else if (state & TASK_FROZEN ||
             // NOLINTNEXTLINE(clang-analyzer-core.*): libbpf's macro covers every size of field
             (bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD(task, frozen)))
        it.thread->flags |= EVENT_FROZEN;
    else if (state & TASK_UNINTERRUPTIBLE)
        it.thread->flags |= EVENT_UNINTERRUPTIBLE;

    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    it.thread->frame_pointer = user->bp;
    note_file(it.thread, user);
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
    __u32 state = (__u8)arguments[0] ? 0 : (__u32)arguments[3];
    __u64 now_ns = 0;

    FOR_EACH_SEAT(seat, previous)
        leave_cpu(previous, seat, state, now_ns = now_ns ?: bpf_ktime_get_ns());
    FOR_EACH_SEAT(seat, next)
        enter_cpu(next, seat, now_ns = now_ns ?: bpf_ktime_get_ns());
    return 0;
}

/* Only now is the thread's memory in place, so that its stack can be read. */
static __always_inline int on_return(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (find_recorded(task, seat, &it)) {
            /* The kernel may have skipped the hook on the switch. */
            if (it.thread->left_ns && !it.thread->back_ns)
                it.thread->back_ns = bpf_ktime_get_ns();
            settle(context, &it);
        }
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

SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    Recorded it;

    FOR_EACH_SEAT(seat, task)
        if (find_recorded(task, seat, &it)) {
            it.thread->waker = identify_current(arguments, it.process, it.thread->waker_name);
            it.thread->woken_ns = bpf_ktime_get_ns();
            it.thread->sender_ports = 0;
            if (it.thread->waker.kind == WAKER_INTERRUPT)
                note_possible_sender(it.process, it.thread);
        }
    return 0;
}

/*
 * Runs in a thread that takes data from a socket. A hook on every system call would show more, but
 * would slow each of them on the host by far more than all of these do.
 */
SEC("tp_btf/skb_copy_datagram_iovec")
int on_input(void *context __attribute__((unused))) {
    struct task_struct *task = bpf_get_current_task_btf();
    Recorded it;

    FOR_EACH_SEAT(seat, task) {
        const struct pt_regs *user = (void *)bpf_task_pt_regs(task);

        if (IS_IN(READING, user->orig_ax) && find_recorded(task, seat, &it))
            note_pass(it.thread, user->sp, true);
    }
    return 0;
}

/* The arguments are the address, the registers and the CPU's error code. */
SEC("tp_btf/page_fault_user")
int on_page_fault(__u64 *arguments) {
    enum { IS_PRESENT = 1, IS_WRITE = 2 };
    struct task_struct *task = bpf_get_current_task_btf();
    Recorded it;

    FOR_EACH_SEAT(seat, task) {
        if (!find_recorded(task, seat, &it))
            continue;
        it.thread->page_address = arguments[0];
        if (note_rights(it.process, task, bpf_ktime_get_ns()) &&
            !(arguments[2] & (IS_PRESENT | IS_WRITE)))
            send_mark(arguments, &it, MARK_FIRST_TOUCH, &it.process->touches_spent_ns);
    }
    return 0;
}

static __noinline int take_sample(void *context, struct task_struct *task, __u32 seat) {
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    HookEvent event = {0};
    __u32 kind = HOOK_SAMPLE;
    Recorded it;

    if (task->flags & PF_EXITING || !find_recorded(task, seat, &it) || it.thread->busy ||
        it.thread->left_ns)
        return 0;

    /* A session with a lower frequency takes its share of the ticks, evenly spaced. */
    __u64 now_ns = bpf_ktime_get_ns();
    if (now_ns % it.process->sample_period_ns >= tick_ns)
        return 0;

    /* A loop that has been saturated from the start never waits, and so shows its place this way.
     */
    if (IS_IN(MULTIPLEXING, user->orig_ax) && now_ns - it.thread->placed_ns > PLACE_SPACING_NS) {
        kind = HOOK_WAIT;
        event.flags = EVENT_IN_SYSCALL;
        event.left_ns = now_ns - 1;
        event.syscall = user->orig_ax;
        event.arguments[0] = user->di;
        event.arguments[1] = user->si;
        it.thread->placed_ns = now_ns;
    } else if (IS_IN(MULTIPLEXING, user->orig_ax)) {
        note_pass(it.thread, user->sp, false);
    }

    close_stretch(&it, kind, now_ns, &event);
    if (!may_send(&it, &event, false))
        return 0;
    it.thread->throttled_ns = throttled_ns_of(task);
    event.resident_pages = resident_pages_of(task);
    send_title(it.process, now_ns, now_ns);
    event.flags |= send_stack(context, &it, false) ? EVENT_HAS_STACK : 0;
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

static __noinline int begin_thread(struct task_struct *task, __u32 seat) {
    HookProcess *process = find_started(task, seat);

    if (!process || !note_rights(process, task, bpf_ktime_get_ns()))
        return 0;
    if (add_thread(task, seat))
        return send_task(process, task, HOOK_BIRTH, task->comm);
    __sync_fetch_and_add(&process->missed_threads, 1);
    return 0;
}

/* A child has its parent's memory, and so the same runtime in the same place. */
static __noinline int pass_on_runtime(const HookProcess *parent, struct task_struct *child,
                                      __u32 seat) {
    HookProcess *process = parent->runtime.walker ? find_started(child, seat) : NULL;

    if (process)
        process->runtime = parent->runtime;
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *arguments) {
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    bool is_process = child->tgid != parent->tgid;
    __u32 admitted = is_process && followed_cgroups && !(child->flags & PF_KTHREAD)
                         ? admit_by_cgroup(child, false)
                         : 0;

    FOR_EACH_SEAT(seat, parent) {
        HookProcess *process = find_started(parent, seat);
        if (!process || !may_see(process, parent))
            continue;

        recount_threads(process, parent);
        if (is_process && !(admitted >> seat & 1) && !admit_as_child(process, child))
            send_task_news(process, parent, NEWS_FORK, "");
        else if (is_process)
            pass_on_runtime(process, child, seat);
    }
    FOR_EACH_SEAT(seat, child)
        begin_thread(child, seat);
    return 0;
}

static __noinline int end_thread(struct task_struct *task, __u32 seat) {
    HookProcess *process = find_started(task, seat);
    HookEvent event = {0};
    Recorded it;

    if (!process)
        return 0;

    recount_threads(process, task);
    if (process->is_newcomer) {
        note_identity(process, task);
        __sync_fetch_and_add(&process->cpu_ns, task->se.sum_exec_runtime);
    }
    if (find_recorded(task, seat, &it)) {
        close_stretch(&it, HOOK_EXIT, bpf_ktime_get_ns(), &event);
    } else {
        event.head = head_of(process, task->pid, HOOK_EXIT);
        event.time_ns = bpf_ktime_get_ns();

        /* Unless there was no room for it, it has been on the CPU all along. */
        event.flags = process->missed_threads ? 0 : EVENT_FIRST;
        event.since_ns = process->missed_threads ? event.time_ns : first_moment_of(process, task);
    }
    send_event(process, &event, sizeof(event), event.time_ns);
    if (task->signal->live.counter == 0) {
        note_status(process, task);
        process->ended_ns = event.time_ns;
        send_task_news(process, task, NEWS_LAST_THREAD_END, "");
    }
    return task->pid == task->tgid ? send_task_news(process, task, NEWS_MAIN_THREAD_END, "") : 0;
}

/* An entry can outlast its session, so this forgets without asking the filter. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];

    note_exit_call(arguments);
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

    if (execs && followed_cgroups)
        admit_by_cgroup(task, true);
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
    if (seen)
        process->seen_ns = bpf_ktime_get_ns();

    if (process->is_newcomer)
        note_identity(process, task);
    process->death = (HookDeath){0};
    process->runtime = (RuntimeHook){0};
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
