#include "daemon/helper/history/reasons.h"

#include <linux/futex.h>
#include <sys/syscall.h>

/*
 * glibc waits for a contended mutex with FUTEX_WAIT on the value 2, and for an rwlock with a bitset
 * on 2 or 3, as Rust does for its mutex. It waits for a thread's end on a futex that is not
 * private.
 * musl's conditions wait on 2 as well, but in the waiter's own frame.
 */
static WaitReason futex_reason(uint32_t operation, uint32_t value, bool is_on_own_stack) {
    enum { MAX_TID = 1 << 22 };

    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        if (value & FUTEX_WAITERS)
            return value & FUTEX_TID_MASK && (value & FUTEX_TID_MASK) <= MAX_TID ? REASON_LOCK
                                                                                 : REASON_CONDITION;
        return value != 2 ? REASON_PARKED : is_on_own_stack ? REASON_CONDITION : REASON_LOCK;
    case FUTEX_WAIT_BITSET:
        if (value == 2 || value == 3)
            return REASON_LOCK;
        return operation & FUTEX_PRIVATE_FLAG || value == 0 ? REASON_CONDITION : REASON_CHILD;
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return REASON_LOCK;
    default:
        return REASON_CONDITION;
    }
}

// clang-format off
static WaitReason syscall_reason(uint64_t syscall, const __u64 *arguments, uint64_t stack_pointer,
                                 bool on_disk) {
    enum { NEAR_FRAME_BYTES = 256 };

    switch (syscall) {
    case SYS_futex:
        return futex_reason((uint32_t)arguments[1], (uint32_t)arguments[2],
                            arguments[0] - stack_pointer < NEAR_FRAME_BYTES);
    case SYS_epoll_wait: case SYS_epoll_pwait: case SYS_epoll_pwait2: case SYS_accept:
    case SYS_accept4: case SYS_io_uring_enter: case SYS_io_getevents: case SYS_io_pgetevents:
        return REASON_EVENTS;
    case SYS_poll: case SYS_ppoll:
        return arguments[1] ? REASON_POLL : REASON_SLEEP;
    case SYS_select: case SYS_pselect6:
        return (uint32_t)arguments[0] ? REASON_POLL : REASON_SLEEP;
    case SYS_read: case SYS_readv: case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg:
        return on_disk ? REASON_DISK : REASON_INPUT;
    case SYS_write: case SYS_writev: case SYS_sendfile: case SYS_sendto: case SYS_sendmsg:
    case SYS_sendmmsg: case SYS_connect:
        return on_disk ? REASON_DISK : REASON_OUTPUT;
    case SYS_openat: case SYS_open: case SYS_close: case SYS_newfstatat: case SYS_statx:
    case SYS_unlink: case SYS_unlinkat: case SYS_rename: case SYS_renameat: case SYS_renameat2:
    case SYS_mkdir: case SYS_getdents64:
        return on_disk ? REASON_DISK : REASON_OTHER_CALL;
    case SYS_pread64: case SYS_pwrite64: case SYS_preadv: case SYS_pwritev: case SYS_fsync:
    case SYS_fdatasync: case SYS_sync: case SYS_syncfs: case SYS_sync_file_range: case SYS_msync:
    case SYS_fallocate: case SYS_ftruncate:
        return REASON_DISK;
    case SYS_nanosleep: case SYS_clock_nanosleep:
        return REASON_SLEEP;
    case SYS_semop: case SYS_semtimedop: case SYS_msgrcv: case SYS_mq_timedreceive:
        return REASON_CONDITION;
    case SYS_wait4: case SYS_waitid:
        return REASON_CHILD;
    case SYS_pause: case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait:
        return REASON_PARKED;
    case SYS_flock: case SYS_fcntl:
        return REASON_FILE_LOCK;
    case SYS_restart_syscall: case SYS_ioctl: case SYS_splice:
        return REASON_UNKNOWN;
    default:
        return REASON_OTHER_CALL;
    }
}
// clang-format on

WaitReason wait_reason(uint32_t flags, uint64_t syscall, const __u64 arguments[WAIT_ARGUMENTS],
                       uint64_t stack_pointer, bool on_socket) {
    if (flags & EVENT_STOPPED)
        return REASON_STOPPED;
    if (flags & EVENT_FROZEN)
        return REASON_FROZEN;
    if (flags & EVENT_IN_SYSCALL)
        return syscall_reason(syscall, arguments, stack_pointer,
                              flags & EVENT_UNINTERRUPTIBLE && !on_socket);
    return flags & EVENT_UNINTERRUPTIBLE ? REASON_PAGE_FAULT : REASON_UNKNOWN;
}
