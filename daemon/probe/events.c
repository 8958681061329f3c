/* The perf events behind probes. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/io.h"
#include "daemon/probe/set.h"

enum { DEBUG_REGISTERS = 4, THREAD_SCANS = 3 };

void descriptor_close(ProbeSet *set, int *fd) {
    charge_set(&set->descriptors, set->descriptors.amount - (*fd >= 0));
    closep(fd);
}

void descriptors_close(ProbeSet *set, Descriptors *fds) {
    ARRAY_FOREACH(fd, fds)
        descriptor_close(set, fd);
    array_clear(fds);
}

static int open_event(struct perf_event_attr attr, pid_t tid) {
    attr.size = sizeof(attr);
    long fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? negative_errno() : (int)fd;
}

/* Takes over `event_fd`, and returns it. */
static int adopt_event(ProbeSet *set, int event_fd, bool hardware, Error *error) {
    _cleanup_close_ int fd = event_fd;

    int r = hit_ring_connect(set->ring, fd, hardware, error);
    if (r >= 0)
        r = charge_add(&set->descriptors, 1, error);
    return r < 0 ? r : TAKE_FD(fd);
}

/* Returns the type of the kernel's uprobe events. */
int uprobe_check_host(Error *error) {
    int64_t type;

    if (read_number_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 10, &type) < 0)
        return error_set(error, -EOPNOTSUPP, "this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");
    return (int)type;
}

int uprobe_open(ProbeSet *set, const ProbeFile *file, uint64_t offset, Error *error) {
    const Target *target = &set->target;
    char path[32];

    int type = uprobe_check_host(error);
    if (type < 0)
        return type;

    /* The path is our own descriptor's, so root follows none of the user's. */
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
    struct perf_event_attr attr = {
        .type = (uint32_t)type,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = offset,
    };

    /* If the process still lives afterwards, the pid was its own. Nothing is reported before. */
    _cleanup_close_ int fd = open_event(attr, target->pid);
    if (fd == -ESRCH || target_has_exited(target))
        return error_set(error, -ESRCH, "process %d has exited", target->pid);
    if (fd < 0)
        return error_set_errno(error, fd, "the kernel cannot probe its instruction");
    return adopt_event(set, TAKE_FD(fd), false, error);
}

/* It is disabled, and the threads that this one starts will inherit it. */
static int open_breakpoint(pid_t tid, uint64_t address) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = 1,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .inherit = true,
        .inherit_thread = true,
        .remove_on_exec = true,
    };

    int fd = open_event(attr, tid);
    if (fd != -EINVAL)
        return fd;

    /* Before Linux 5.13, child processes inherit it too. Their hits are dropped. */
    attr.inherit_thread = attr.remove_on_exec = false;
    return open_event(attr, tid);
}

size_t probe_set_count_free_breakpoints(const ProbeSet *set) {
    int fds[DEBUG_REGISTERS];
    size_t count = 0;

    while (count < DEBUG_REGISTERS && (fds[count] = open_breakpoint(set->target.pid, 0)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return count;
}

static int add_breakpoint(ProbeSet *set, pid_t tid, uint64_t address, Descriptors *fds,
                          Error *error) {
    if (ARRAY_RESERVE(fds, 1) < 0)
        return error_oom(error);

    /* If the thread that we pinned is still there afterwards, the number was its own. */
    _cleanup_close_ int thread_fd = target_open_thread(&set->target, tid);
    _cleanup_close_ int fd = thread_fd < 0 ? thread_fd : open_breakpoint(tid, address);
    if (fd == -ESRCH || (fd >= 0 && faccessat(thread_fd, "status", F_OK, 0) < 0))
        return 0;
    if (fd == -ENOSPC)
        return error_set(error, fd, "no hardware breakpoint is free");
    if (fd < 0)
        return error_set_errno(error, fd, "the kernel refuses a hardware breakpoint");

    fd = adopt_event(set, TAKE_FD(fd), true, error);
    if (fd < 0)
        return fd;
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    return ARRAY_PUSH(fds, TAKE_FD(fd));
}

static bool has_new_threads(const Target *target, const Tids *known) {
    _cleanup_(array_clear) Tids now = {0};
    size_t next = 0;

    /* The kernel lists threads in the order of their birth. */
    target_list_threads(target, &now);
    ARRAY_FOREACH(tid, &now) {
        while (next < known->count && known->items[next] != *tid)
            next++;
        if (next == known->count)
            return true;
    }
    return false;
}

/* A thread that is born meanwhile may or may not have inherited one, so the work begins again. */
int breakpoints_open(ProbeSet *set, uint64_t address, Descriptors *ret, Error *error) {
    for (int scan = 1;; scan++) {
        _cleanup_(array_clear) Tids tids = {0};

        int r = target_list_threads(&set->target, &tids);
        if (r < 0)
            return error_set_errno(error, r, "cannot list the threads");
        for (size_t i = 0; r >= 0 && i < tids.count; i++)
            r = add_breakpoint(set, tids.items[i], address, ret, error);
        if (r >= 0 && (scan == THREAD_SCANS || !has_new_threads(&set->target, &tids)))
            return 0;

        descriptors_close(set, ret);
        if (r < 0)
            return r;
    }
}
