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

/* For a thread of which the hooks hold nothing. */
static uint32_t flags_of_state(char state) {
    return state == 'D' ? EVENT_UNINTERRUPTIBLE : state == 'T' || state == 't' ? EVENT_STOPPED : 0;
}

/* "NUMBER ARGUMENTS... SP IP" in a system call, "-1 SP IP" in a fault, and otherwise "running". */
static Sleeper find_sleeper(const History *history, pid_t tid) {
    const Target *target = &history->tracee->target;
    Sleeper sleeper = {tid, .seen_ns = clock_ns(RECORDING_CLOCK)};
    _cleanup_free_ char *text = NULL;
    uint64_t words[8];
    size_t count = 0;
    char path[32], *rest;

    if (history->hooked)
        sleeper.hooked = hooks_read_thread(history->domain->histories->hooks, history->hooked, tid);
    if (sleeper.hooked.session && !sleeper.hooked.left_ns)
        return sleeper;

    snprintf(path, sizeof(path), "task/%d/syscall", tid);
    if (read_text_at(target->proc_fd, path, KIB, &text) < 0)
        return sleeper;

    sleeper.syscall = (int32_t)strtol(text, &rest, 10);
    while (*rest == ' ' && count < ELEMENTSOF(words))
        words[count++] = strtoull(rest, &rest, 16);
    if (count < 2)
        return sleeper;

    if (count == ELEMENTSOF(words))
        memcpy(sleeper.arguments, words, sizeof(sleeper.arguments));
    sleeper.sp = words[count - 2];
    sleeper.ip = words[count - 1];
    sleeper.flags = sleeper.hooked.session ? sleeper.hooked.flags & EVENT_LEAVING_FLAGS
                                           : flags_of_state(target_thread_state(target, tid));
    return sleeper;
}

int history_open_memory(const History *history) {
    const Tracee *tracee = history->tracee;
    Error ignored;

    /* Under Yama, a daemon without root can still read some, as its own descendants. */
    if (geteuid() == 0 &&
        histories_check_reading(history->domain->histories, tracee->owner.uid, &ignored) < 0)
        return -1;

    _cleanup_close_ int thread_fd = target_open_live_thread(&tracee->target);
    return thread_fd < 0 ? -1 : openat(thread_fd, "mem", O_RDONLY | O_CLOEXEC);
}

int sleepers_check_right(const Tracee *tracee, Error *error) {
    _cleanup_close_ int thread_fd = target_open_live_thread(&tracee->target);

    return thread_fd < 0 ? -ESRCH
                         : target_check_thread(&tracee->target, thread_fd, &tracee->owner, error);
}

int sleepers_find(const History *history, const Tids *tids, Sleepers *ret, Error *error) {
    const Tracee *tracee = history->tracee;

    ARRAY_FOREACH(tid, tids) {
        Sleeper sleeper = find_sleeper(history, *tid);

        if (buffer_append(&ret->threads.bytes, &sleeper, sizeof(sleeper)) < 0)
            return error_oom(error);
    }

    if (tids->count > 0)
        ret->threads.fd = history_open_memory(history);
    ret->title = target_title_area(&tracee->target);

    /* What has been read is tied to its moment, so the right is checked afterwards. */
    int r = tids->count > 0 ? sleepers_check_right(tracee, error) : 0;
    if (r >= 0 || r == -EACCES)
        return r;

    closep(&ret->threads.fd);
    for (size_t i = 0; i < ret->threads.bytes.count / sizeof(Sleeper); i++)
        ((Sleeper *)ret->threads.bytes.items)[i] = (Sleeper){tids->items[i]};
    return 0;
}

int sleepers_send(History *history, const Sleepers *sleepers, Attachment *ret_objects,
                  Error *error) {
    if (sleepers->threads.bytes.count == 0)
        return 0;
    return history_ensure_known(history, error)
               ?: call_look_at_sleepers(history->domain->worker,
                                        &(LookRequest){history->settings.session, sleepers->title},
                                        sleepers->threads, NULL, ret_objects, error);
}

int history_look_at(History *history, const Tids *tids, Error *error) {
    _cleanup_(sleepers_clear) Sleepers sleepers = {.threads = NO_ATTACHMENT};
    _cleanup_(attachment_clear) Attachment objects = NO_ATTACHMENT;

    int r = sleepers_find(history, tids, &sleepers, error);
    if (r < 0)
        return r;

    DOMAIN_CALL_SCOPE(history->domain);
    r = sleepers_send(history, &sleepers, &objects, error);

    /* The descriptor would have outlasted a change of rights. */
    if (tids->count > 0 && r >= 0 && sleepers_check_right(history->tracee, error) == -EACCES)
        return -EACCES;
    return r;
}
