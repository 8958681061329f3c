/* For history.bpf.c: describes the file, pipe or socket that a thread waited for. */
#pragma once

#include "daemon/bpf/rings.bpf.h"

#define DELETED " (deleted)"

enum { TYPE_MASK = 0170000, TYPE_FIFO = 0010000, TYPE_SOCKET = 0140000 };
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

static __always_inline void describe_socket(struct file *file, HookObject *object) {
    enum { FAMILY_INET = 2 };
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);

    object->family = BPF_CORE_READ(sock, __sk_common.skc_family);
    object->protocol = BPF_CORE_READ(sock, sk_protocol);
    object->peer_port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    object->own_port = __builtin_bswap16(BPF_CORE_READ(sock, __sk_common.skc_num));
    if (object->family == FAMILY_INET)
        bpf_core_read(object->peer_address, sizeof(__u32), &sock->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
        bpf_core_read(object->peer_address, sizeof(object->peer_address),
                      &sock->__sk_common.skc_v6_daddr);
}

/* Returns the size of the record, which is then in `scratch`. */
static __noinline __u32 describe_file(struct file *file, Scratch *scratch) {
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    scratch->object = (HookObject){.inode = BPF_CORE_READ(inode, i_ino),
                                   BPF_CORE_READ(inode, i_mode) & TYPE_MASK};
    if (scratch->object.mode != TYPE_SOCKET)
        return sizeof(HookObject) + write_path(file, scratch);

    describe_socket(file, &scratch->object);
    return sizeof(HookObject);
}
