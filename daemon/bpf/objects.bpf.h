/*
 * For history.bpf.c: finds the file that the current thread has waited for.
 *
 * Nothing here holds a reference, and another thread can close a file at any moment. Its memory may
 * then become another user's file. So whatever has been described must be found again before it
 * goes.
 */
#pragma once

#include "daemon/bpf/files.bpf.h"
#include "daemon/bpf/syscalls.bpf.h"

enum { MAX_POLLED = 128, POLL_ENTRY_BYTES = 8 };

static __noinline struct file *file_of(__u32 fd) {
    const struct task_struct *task = bpf_get_current_task_btf();
    struct file *file = NULL;

    if (fd < task->files->fdt->max_fds)
        bpf_probe_read_kernel(&file, sizeof(file), task->files->fdt->fd + fd);
    return file;
}

static __always_inline __u64 identity_of(struct file *file) {
    return BPF_CORE_READ(file, f_inode, i_ino) ^ (__u64)BPF_CORE_READ(file, f_cred);
}

static __always_inline __s32 polled_fd(const struct pt_regs *user, __u32 index) {
    __s32 fd = -1;

    return bpf_probe_read_user(&fd, sizeof(fd),
                               (void *)(user->di + (__u64)index * POLL_ENTRY_BYTES))
               ? -1
               : fd;
}

/* As the wait begins, since the descriptor may be closed and reused before it ends. */
static __always_inline void note_file(HookThread *thread, const struct pt_regs *user) {
    __u64 syscall = user->orig_ax;
    struct file *file = IS_IN(ON_DESCRIPTOR, syscall) ? file_of((__u32)user->di)
                        : IS_IN(POLLING, syscall) && (__u32)user->si == 1
                            ? file_of((__u32)polled_fd(user, 0))
                            : NULL;

    thread->file = (__u64)file;
    if (file)
        thread->file_identity = identity_of(file);
}

/* The first that is ready, or else the only one. */
static __always_inline struct file *file_in_epoll(struct file *epoll) {
    struct eventpoll *set = BPF_CORE_READ(epoll, private_data);
    void *ready = BPF_CORE_READ(set, rdllist.next);
    struct rb_node *root = BPF_CORE_READ(set, rbr.rb_root.rb_node);
    struct epitem *item = NULL;

    if (!bpf_core_field_exists(item->ffd.fd))
        return NULL;
    if (ready != (void *)set + bpf_core_field_offset(set->rdllist))
        item = ready - bpf_core_field_offset(item->rdllink);
    else if (root && !BPF_CORE_READ(root, rb_left) && !BPF_CORE_READ(root, rb_right))
        item = (void *)root - bpf_core_field_offset(item->rbn);

    struct file *file = item ? file_of((__u32)BPF_CORE_READ(item, ffd.fd)) : NULL;
    return file == BPF_CORE_READ(item, ffd.file) ? file : NULL;
}

static __always_inline bool has_input(struct file *file) {
    __u16 type = BPF_CORE_READ(file, f_inode, i_mode) & TYPE_MASK;
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct pipe_inode_info *pipe = (void *)socket;

    return type == TYPE_SOCKET
               ? BPF_CORE_READ(socket, sk, sk_receive_queue.qlen) > 0
               : type == TYPE_FIFO && BPF_CORE_READ(pipe, head) != BPF_CORE_READ(pipe, tail);
}

/* For poll() and select(): the first with input, or else the only one. */
typedef struct Search {
    struct file *found;
    __u64 has_seen_one; /* With a count, the verifier would never find the loop's end. */
} Search;

static long try_descriptor(__u32 index, Search *search) {
    const struct pt_regs *user = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u8 bits = 0;

    if (IS_IN(SELECTING, user->orig_ax)) {
        bpf_probe_read_user(&bits, sizeof(bits), (void *)(user->si + index / 8));
        if (!(bits >> index % 8 & 1))
            return 0;
    }

    struct file *file = file_of(bits ? index : (__u32)polled_fd(user, index));
    bool is_ready = file && has_input(file);
    if (file) {
        search->found = is_ready || !search->has_seen_one ? file : NULL;
        search->has_seen_one = true;
    }
    return is_ready;
}

static long take_mapped_file(struct task_struct *task __attribute__((unused)),
                             struct vm_area_struct *area, Search *search) {
    search->found = BPF_CORE_READ(area, vm_file);
    return 0;
}

static __always_inline struct file *search_for_file(const HookThread *thread) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    __u64 syscall = user->orig_ax, first = user->di, second = user->si;
    Search search = {0};

    /*
     * Or the compiler makes one load at either offset. A verifier that merges paths would refuse
     * that, and go through the whole program five more times with the paths kept apart.
     */
    barrier_var(first);
    barrier_var(second);

    __u32 count = (__u32)(IS_IN(POLLING, syscall) ? second : first);
    if (thread->file)
        return identity_of((void *)thread->file) == thread->file_identity ? (void *)thread->file
                                                                          : NULL;
    if (IS_IN(ON_DESCRIPTOR, syscall))
        return file_of((__u32)first);
    if (IS_IN(EPOLLING, syscall))
        return file_in_epoll(file_of((__u32)first));

    if ((IS_IN(POLLING, syscall) || IS_IN(SELECTING, syscall)) && count <= MAX_POLLED)
        bpf_loop(count, try_descriptor, &search, 0);
    else if ((__s64)syscall < 0)
        bpf_find_vma(task, thread->page_address, take_mapped_file, &search, 0);
    return search.found;
}

/* These two are global, so that the verifier goes through each once, and not for every caller. */
__noinline __u64 find_file(const HookThread *thread) {
    return thread ? (__u64)search_for_file(thread) : 0;
}

__noinline int send_object(const HookProcess *process, const HookThread *thread) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){0});
    __u64 file = find_file(thread);
    __u64 size = 0;

    if (!scratch || !process)
        return false;
    if (file) {
        size = describe_file((struct file *)file, scratch);
        /* While interrupts are off, a mapping can be looked up only once, and stays locked. */
        size = (__s64)user->orig_ax < 0 || find_file(thread) == file ? size : 0;
    } else if (user->orig_ax == __NR_openat) {
        long length = bpf_probe_read_user_str(scratch->object_text, PATH_MASK, (void *)user->si);

        scratch->object = (HookObject){0};
        size = length > 0 ? sizeof(HookObject) + (__u64)length : 0;
    }

    void *ring = ring_of(process, EVENT_RING);
    if (!ring || size == 0)
        return false;

    scratch->object.head = head_of(process, task->pid, HOOK_OBJECT);
    barrier_var(size); /* Or the compiler drops the bound that the verifier needs. */
    return size <= sizeof(HookObject) + PATH_BYTES &&
           bpf_ringbuf_output(ring, &scratch->object, size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline __u32 port_pair(__u16 own, __u16 peer) {
    return (__u32)own << 16 | peer;
}

/*
 * A packet for this host wakes its reader from a softirq, which runs while its sender is still in
 * the call. That task is the waker if the wait turns out to have been for its socket's other end.
 */
static __noinline int note_possible_sender(const HookProcess *process, HookThread *thread) {
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *user = (void *)bpf_task_pt_regs(task);
    struct {
        __u16 peer, own; /* The second is in the host's order. */
    } ports = {0};

    if (task->flags & PF_KTHREAD || !IS_IN(WRITING, user->orig_ax))
        return 0;

    struct file *file = file_of((__u32)user->di);
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);
    bpf_core_read(&ports, sizeof(ports), &sock->__sk_common.skc_dport);
    thread->sender_ports = port_pair(ports.peer, __builtin_bswap16(ports.own));
    thread->sender = identify_task(process, thread->waker_name);
    return 0;
}

/* Just after send_object(). */
static __always_inline bool was_woken_by_sender(const HookThread *thread) {
    const Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){0});

    return scratch && scratch->object.peer_port &&
           thread->sender_ports == port_pair(scratch->object.own_port, scratch->object.peer_port);
}
