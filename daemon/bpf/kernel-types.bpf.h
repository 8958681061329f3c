/*
 * The members of the kernel's structures that the hooks read. libbpf finds their offsets in the
 * running kernel's BTF. A name that ends in ___something is another version of the same structure.
 */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
};

typedef struct {
    __u32 val;
} kuid_t;

typedef struct {
    __u32 val;
} kgid_t;

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __u64 val;
} kernel_cap_t;

struct cred {
    kernel_cap_t cap_permitted;
    kuid_t uid, euid, suid, fsuid;
    kgid_t gid, egid, sgid, fsgid;
};

/* Whether a task is dumpable has been kept in three places. */
struct mm_struct {
    unsigned long start_stack, arg_start, arg_end, env_end;
};

/* So have its counts of pages. */
typedef struct {
    __s64 counter;
} atomic_long_t;

struct mm_rss_stat {
    atomic_long_t count[4];
};

struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};

struct percpu_counter {
    __s64 count;
};

struct mm_struct___percpu {
    struct percpu_counter rss_stat[4];
};

struct mm_struct___word {
    unsigned long flags;
};

typedef struct {
    unsigned long __mm_flags[1]; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
} mm_flags_t;

struct mm_struct___bitmap {
    mm_flags_t flags;
};

enum task_dumpable { TASK_DUMPABLE_OWNER = 1 };

struct task_exec_state {
    enum task_dumpable dumpable;
};

struct qstr {
    __u32 len;
    const unsigned char *name;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct inode {
    __u16 i_mode;
    unsigned long i_ino;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    const struct cred *f_cred;
    void *private_data;
};

struct in6_addr {
    __u8 bytes[16];
};

struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport, skc_num;
    __u16 skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sk_buff_head {
    __u32 qlen;
};

struct sock {
    struct sock_common
        __sk_common; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
    struct sk_buff_head sk_receive_queue;
    __u16 sk_protocol;
};

struct socket {
    struct sock *sk;
};

struct pipe_inode_info {
    unsigned head, tail;
};

struct list_head {
    struct list_head *next;
};

struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct eventpoll {
    struct list_head rdllist;
    struct rb_root_cached rbr;
};

struct epoll_filefd {
    struct file *file;
    int fd;
};

struct epitem {
    struct rb_node rbn;
    struct list_head rdllink;
    struct epoll_filefd ffd;
};

struct vm_area_struct {
    struct file *vm_file;
};

struct cfs_bandwidth {
    __u64 throttled_time;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct fdtable {
    unsigned max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
};

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct signal_struct {
    atomic_t live;
    int group_exit_code;
    unsigned flags;
    struct mm_struct *oom_mm;
};

struct kernfs_node {
    const char *name;
};

struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup *ancestors[1];
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct thread_struct {
    unsigned long fsbase;
};

struct task_struct {
    unsigned flags;
    unsigned in_execve : 1;
    unsigned frozen : 1;
    int pid, tgid, exit_code;
    sigset_t blocked;
    unsigned long sas_ss_sp, sas_ss_size;
    struct task_group *sched_task_group;
    __u64 start_time;
    char comm[16];
    struct mm_struct *mm;
    struct task_exec_state *exec_state;
    struct task_struct *group_leader, *real_parent;
    struct css_set *cgroups;
    struct sched_entity se;
    struct pid *thread_pid;
    const struct cred *real_cred;
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct thread_struct thread;
};

#pragma clang attribute pop

/* The start of struct kernel_siginfo, which is that of user space's. */
typedef struct SignalInfo {
    int number, error, code;
    __u64 address;
} SignalInfo;

enum { TASK_UNINTERRUPTIBLE = 0x2, TASK_STOPPED_OR_TRACED = 0xc, TASK_FROZEN = 0x8000 };
enum { SIGNAL_GROUP_EXIT = 0x4 };
enum { PF_EXITING = 0x4, PF_KTHREAD = 0x200000 };
enum { KERNEL_STACK_BYTES = 16384 };
