/* For history.bpf.c: sets of system calls. Each test is a few instructions, with no load. */
#pragma once

#include <asm/unistd_64.h>
#include <linux/types.h>
#include <stdbool.h>

#define BIT_FOR(name, word) | (__NR_##name / 64 == (word) ? 1ULL << __NR_##name % 64 : 0)
#define IS_IN(SET, syscall)                     \
    (((syscall) / 64 == 0   ? 0 SET(BIT_FOR, 0) \
      : (syscall) / 64 == 1 ? 0 SET(BIT_FOR, 1) \
      : (syscall) / 64 == 3 ? 0 SET(BIT_FOR, 3) \
      : (syscall) / 64 == 4 ? 0 SET(BIT_FOR, 4) \
      : (syscall) / 64 == 6 ? 0 SET(BIT_FOR, 6) \
                            : 0) >>             \
         (syscall) % 64 &                       \
     1)

// clang-format off
#define READING(X, w) \
    X(read, w) X(readv, w) X(recvfrom, w) X(recvmsg, w) X(recvmmsg, w) X(accept, w) X(accept4, w)
#define WRITING(X, w) \
    X(write, w) X(writev, w) X(sendfile, w) X(sendto, w) X(sendmsg, w) X(sendmmsg, w) X(shutdown, w)
#define POLLING(X, w) X(poll, w) X(ppoll, w)
#define SELECTING(X, w) X(select, w) X(pselect6, w)
#define EPOLLING(X, w) X(epoll_wait, w) X(epoll_pwait, w) X(epoll_pwait2, w)
#define MULTIPLEXING(X, w) POLLING(X, w) SELECTING(X, w) EPOLLING(X, w)

/* The first argument is a descriptor, whose file the call holds while it waits. */
#define ON_DESCRIPTOR(X, w) \
    READING(X, w) X(write, w) X(writev, w) X(ioctl, w) X(pread64, w) X(pwrite64, w) X(preadv, w) \
    X(pwritev, w) X(sendfile, w) X(connect, w) X(sendto, w) X(sendmsg, w) X(sendmmsg, w) \
    X(fcntl, w) X(flock, w) X(fsync, w) X(fdatasync, w) X(sync_file_range, w) X(ftruncate, w) \
    X(fallocate, w) X(getdents64, w)

#define KILLING(X, w) \
    X(kill, w) X(tkill, w) X(tgkill, w) X(rt_sigqueueinfo, w) X(rt_tgsigqueueinfo, w) \
    X(pidfd_send_signal, w)
// clang-format on
