/* For history.bpf.c: what a waiting thread's descriptor leads to. */
#pragma once

#include <asm/unistd_64.h>

#include "daemon/bpf/rings.bpf.h"

#define DELETED " (deleted)"

enum { NAME_MASK = 255, PATH_BYTES = 4096, PATH_MASK = PATH_BYTES - 1, MAX_PATH_STEPS = 512 };

/* Too large for a BPF program's stack. */
typedef struct Scratch {
    HookObject object;
    char object_text[PATH_BYTES];
    char path[PATH_BYTES + NAME_MASK + 1]; /* Built from its end. */
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, Scratch);
} scratches SEC(".maps");

typedef struct PathWalk {
    char *path;
    __u64 at;
    struct dentry *dentry, *root;
    struct vfsmount *mount, *root_mount;
} PathWalk;

static long prepend_name(__u32 index __attribute__((unused)), PathWalk *walk) {
    struct dentry *dentry = walk->dentry;
    struct vfsmount *visible = walk->mount;

    if (dentry == walk->root && visible == walk->root_mount)
        return 1;
    if (dentry == BPF_CORE_READ(visible, mnt_root)) {
        __u64 offset = bpf_core_field_offset(struct mount, mnt);
        struct mount *mount = (void *)visible - offset, *parent = BPF_CORE_READ(mount, mnt_parent);

        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = (void *)parent + offset;
        return parent == mount;
    }

    __u64 length = BPF_CORE_READ(dentry, d_name.len) & NAME_MASK, at = walk->at - length - 1;
    if (at > PATH_MASK)
        return 1;
    walk->path[at] = '/';
    bpf_probe_read_kernel(walk->path + at + 1, (__u32)length, BPF_CORE_READ(dentry, d_name.name));
    walk->at = at;
    walk->dentry = BPF_CORE_READ(dentry, d_parent);
    return walk->dentry == dentry;
}

/* As the current task sees it. bpf_d_path() is not allowed in these hooks. Returns the size. */
static __always_inline __u32 write_path(struct file *file, Scratch *scratch) {
    struct fs_struct *fs = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), fs);
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    PathWalk walk = {scratch->path,
                     PATH_BYTES - sizeof(DELETED),
                     dentry,
                     BPF_CORE_READ(fs, root.dentry),
                     BPF_CORE_READ(file, f_path.mnt),
                     BPF_CORE_READ(fs, root.mnt)};

    __builtin_memcpy(walk.path + walk.at, DELETED, sizeof(DELETED));
    if (BPF_CORE_READ(dentry, d_hash.pprev))
        walk.path[walk.at] = '\0';
    bpf_loop(MAX_PATH_STEPS, prepend_name, &walk, 0);

    __u64 at = *(volatile __u64 *)&walk.at & PATH_MASK;
    return (__u32)bpf_probe_read_kernel_str(scratch->object_text, PATH_MASK, scratch->path + at) &
           PATH_MASK;
}

static __always_inline bool waits_on_descriptor(__u64 syscall) {
#define BIT_FOR(name, word) (__NR_##name / 64 == (word) ? 1ULL << __NR_##name % 64 : 0)
#define BITS_OF(word)                                                                              \
    (BIT_FOR(read, word) | BIT_FOR(write, word) | BIT_FOR(ioctl, word) | BIT_FOR(pread64, word) |  \
     BIT_FOR(pwrite64, word) | BIT_FOR(readv, word) | BIT_FOR(writev, word) |                      \
     BIT_FOR(sendfile, word) | BIT_FOR(connect, word) | BIT_FOR(accept, word) |                    \
     BIT_FOR(sendto, word) | BIT_FOR(recvfrom, word) | BIT_FOR(sendmsg, word) |                    \
     BIT_FOR(recvmsg, word) | BIT_FOR(fcntl, word) | BIT_FOR(flock, word) | BIT_FOR(fsync, word) | \
     BIT_FOR(fdatasync, word) | BIT_FOR(ftruncate, word) | BIT_FOR(sync_file_range, word) |        \
     BIT_FOR(fallocate, word) | BIT_FOR(accept4, word) | BIT_FOR(preadv, word) |                   \
     BIT_FOR(pwritev, word) | BIT_FOR(recvmmsg, word) | BIT_FOR(sendmmsg, word))
    __u64 word = syscall / 64;
    __u64 bits = word == 0 ? BITS_OF(0) : word == 1 ? BITS_OF(1) : word == 4 ? BITS_OF(4) : 0;

    return bits >> syscall % 64 & 1;
}

/* Looked up as the wait begins, since another thread can close the descriptor before it ends. */
static __always_inline __u64 file_waited_for(struct task_struct *task, const struct pt_regs *user) {
    __u64 file = 0;

    if (waits_on_descriptor(user->orig_ax) && (__u32)user->di < task->files->fdt->max_fds)
        bpf_probe_read_kernel(&file, sizeof(file), task->files->fdt->fd + (__u32)user->di);
    return file;
}

static __always_inline void describe_socket(struct file *file, HookObject *object) {
    enum { FAMILY_INET = 2 };
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);

    object->family = BPF_CORE_READ(sock, __sk_common.skc_family);
    object->protocol = BPF_CORE_READ(sock, sk_protocol);
    object->peer_port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    if (object->family == FAMILY_INET)
        bpf_core_read(object->peer_address, sizeof(__u32), &sock->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
        bpf_core_read(object->peer_address, sizeof(object->peer_address),
                      &sock->__sk_common.skc_v6_daddr);
}

/* The thread is still in its system call, which holds the file. */
static __noinline bool send_object(const HookProcess *process, __s32 tid, struct file *file) {
    enum { TYPE_MASK = 0170000, TYPE_SOCKET = 0140000 };
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){0});
    void *ring = ring_of(process, EVENT_RING);
    __u32 text_bytes = 0;

    if (!scratch || !ring)
        return false;

    struct inode *inode = BPF_CORE_READ(file, f_inode);
    scratch->object = (HookObject){head_of(process, tid, HOOK_OBJECT), BPF_CORE_READ(inode, i_ino),
                                   BPF_CORE_READ(inode, i_mode) & TYPE_MASK};
    if (scratch->object.mode == TYPE_SOCKET)
        describe_socket(file, &scratch->object);
    else
        text_bytes = write_path(file, scratch);
    return bpf_ringbuf_output(ring, &scratch->object, sizeof(HookObject) + text_bytes,
                              BPF_RB_NO_WAKEUP) == 0;
}
