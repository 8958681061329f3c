/*
 * A thread that is blocked now has sent no stack for that wait. /proc tells its registers without
 * disturbing it, and the worker reads its stack through a descriptor that the daemon has opened.
 */
#include "common/io.h"
#include "daemon/history/domain.h"

enum { YAMA_ADMIN_ONLY = 2 };

int histories_check_reading(const Histories *histories, uid_t owner, Error *error) {
    int64_t scope = 0;

    read_number_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 10, &scope);
    if (!histories->config->read_memory && owner != 0)
        return error_set(error, -EACCES, "read-memory = no is set");
    if (owner != 0 && scope >= (geteuid() == 0 ? YAMA_ADMIN_ONLY : 1))
        return error_set(error, -EACCES, "kernel.yama.ptrace_scope is %d", (int)scope);
    return 0;
}

/* "NUMBER ARGUMENTS... SP IP" in a system call, "-1 SP IP" in a fault, and otherwise "running". */
static bool find_sleeper(const History *history, pid_t tid, Sleeper *ret) {
    _cleanup_free_ char *text = NULL;
    uint64_t words[8];
    size_t count = 0;
    char path[32], *rest;

    *ret = (Sleeper){tid, .seen_ns = clock_ns(RECORDING_CLOCK)};
    if (history->hooked) {
        HookThread state =
            hooks_read_thread(history->domain->histories->hooks, history->hooked, tid);

        if (state.session && !state.left_ns)
            return false;
        ret->bp = state.frame_pointer;
    }

    snprintf(path, sizeof(path), "task/%d/syscall", tid);
    if (read_text_at(history->tracee->target.proc_fd, path, KIB, &text) < 0)
        return false;

    ret->syscall = (int32_t)strtol(text, &rest, 10);
    while (*rest == ' ' && count < ELEMENTSOF(words))
        words[count++] = strtoull(rest, &rest, 16);
    if (count < 2)
        return false;

    ret->argument = ret->syscall >= 0 ? words[0] : 0;
    ret->sp = words[count - 2];
    ret->ip = words[count - 1];
    return ret->ip != 0;
}

/* The descriptor is tied to the memory of the moment, so the right is checked after opening it. */
static int open_memory(const Tracee *tracee) {
    _cleanup_close_ int thread_fd = target_open_live_thread(&tracee->target);
    _cleanup_close_ int fd = thread_fd < 0 ? -1 : openat(thread_fd, "mem", O_RDONLY | O_CLOEXEC);
    Error ignored;

    return fd >= 0 && target_check_thread(&tracee->target, thread_fd, &tracee->owner, &ignored) >= 0
               ? TAKE_FD(fd)
               : -1;
}

int sleepers_find(const History *history, const Tids *tids, Attachment *ret, Error *error) {
    const Tracee *tracee = history->tracee;
    Error ignored;

    /* Under Yama, a daemon without root can still read some, as its own descendants. */
    if (geteuid() == 0 &&
        histories_check_reading(history->domain->histories, tracee->owner.uid, &ignored) < 0)
        return 0;

    ARRAY_FOREACH(tid, tids) {
        Sleeper sleeper;

        if (find_sleeper(history, *tid, &sleeper) &&
            buffer_append(&ret->bytes, &sleeper, sizeof(sleeper)) < 0)
            return error_oom(error);
    }
    ret->fd = ret->bytes.count > 0 ? open_memory(tracee) : -1;
    return 0;
}

int sleepers_send(History *history, const Attachment *sleepers, Error *error) {
    if (sleepers->fd < 0)
        return 0;
    return history_ensure_known(history, error)
               ?: call_look_at_sleepers(history->domain->worker, &history->settings.session,
                                        *sleepers, NULL, NULL, error);
}

/* A snapshot checks the right again before any of this leaves the worker. */
int history_look_at(History *history, const Tids *tids, Error *error) {
    _cleanup_(attachment_clear) Attachment sleepers = NO_ATTACHMENT;

    int r = sleepers_find(history, tids, &sleepers, error);
    if (r < 0)
        return r;

    DOMAIN_CALL_SCOPE(history->domain);
    return sleepers_send(history, &sleepers, error);
}
