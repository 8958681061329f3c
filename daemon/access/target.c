#include "daemon/access/target.h"

#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"

#define STATUS_MAX_BYTES MIB /* The list of groups can be long. */

enum { KTHREADD_PID = 2, SUID_DUMP_USER = 1 };

/* The kernel escapes newlines in a task's name, so a name cannot pose as a field. */
static const char *status_field(const char *status, const char *key) {
    char pattern[32];

    snprintf(pattern, sizeof(pattern), "\n%s:", key);
    const char *line = strstr(status, pattern);
    return line ? line + strlen(pattern) : NULL;
}

typedef struct Numbers {
    uint32_t first, last;
    bool all_equal;
} Numbers;

static Numbers status_numbers(const char *status, const char *key) {
    Numbers numbers = {0};
    const char *at = status_field(status, key);

    for (bool first = true; at && *at == '\t'; first = false) {
        char *end;

        numbers.last = (uint32_t)strtoul(at, &end, 10);
        numbers.first = first ? numbers.last : numbers.first;
        numbers.all_equal = (first || numbers.all_equal) && numbers.last == numbers.first;
        at = end > at ? end : NULL;
    }
    return numbers;
}

/* A task that has exited, or is exiting, has given up its memory. Kernel threads never had any. */
static bool has_memory(const char *status) {
    return status_field(status, "VmSize");
}

static int read_status(int task_fd, char **ret) {
    int r = read_text_at(task_fd, "status", STATUS_MAX_BYTES, ret);

    return r == -ENOENT ? -ESRCH : r;
}

/* By its parent, as reading its flags from `stat` would wait for any exec to finish. */
static bool is_kernel_thread(const Target *target) {
    _cleanup_free_ char *status = NULL;

    return read_status(target->proc_fd, &status) >= 0 && !has_memory(status) &&
           !strstr(status, "\nState:\tZ") &&
           (target->pid == KTHREADD_PID || status_numbers(status, "PPid").first == KTHREADD_PID);
}

static int open_directory(int dir_fd, const char *parent, pid_t id) {
    char path[32];

    snprintf(path, sizeof(path), "%s/%d", parent, id);
    int fd = openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : negative_errno();
    return fd;
}

static int pin(pid_t pid, bool may_be_thread, Target *target) {
    _cleanup_free_ char *status = NULL;

    target->proc_fd = open_directory(AT_FDCWD, "/proc", pid);
    int r = target->proc_fd < 0 ? target->proc_fd : read_status(target->proc_fd, &status);
    if (r < 0)
        return r;

    target->pid = (pid_t)status_numbers(status, "Tgid").first;
    if (target->pid != pid) {
        closep(&target->proc_fd);
        return may_be_thread ? pin(target->pid, false, target) : -ESRCH;
    }
    target->inner_pid = (pid_t)status_numbers(status, "NStgid").last ?: pid;
    target->parent_pid = (pid_t)status_numbers(status, "PPid").first;
    target->uid = status_numbers(status, "Uid").first;
    target->pidfd = pidfd_open(pid, 0);
    return target->pidfd < 0 ? negative_errno() : 0;
}

int target_open(pid_t pid, Target *ret, Error *error) {
    _cleanup_(target_close) Target target = TARGET_NONE;

    int r = pid > 0 ? pin(pid, true, &target) : -ESRCH;
    if (r == -ESRCH)
        return error_set(error, r, "there is no process %d", pid);
    if (r < 0)
        return error_set_errno(error, r, "cannot open process %d", pid);
    if (is_kernel_thread(&target))
        return error_set(error, -ESRCH,
                         "%d is a kernel thread; only user processes can be recorded", pid);

    /* The directory was opened first: if it still lives, the pidfd is of the same process. */
    _cleanup_close_ int thread_fd = target_open_live_thread(&target);
    if (thread_fd == -ESRCH)
        return error_set(error, -ESRCH, "process %d has exited and is only a zombie", pid);
    if (thread_fd < 0)
        return error_set_errno(error, thread_fd, "cannot open process %d", pid);

    *ret = TAKE(target, TARGET_NONE);
    return 0;
}

int target_copy(const Target *target, Target *ret) {
    _cleanup_(target_close) Target copy = *target;

    copy.pidfd = fcntl(target->pidfd, F_DUPFD_CLOEXEC, 0);
    copy.proc_fd = fcntl(target->proc_fd, F_DUPFD_CLOEXEC, 0);
    if (copy.pidfd < 0 || copy.proc_fd < 0)
        return negative_errno();
    *ret = TAKE(copy, TARGET_NONE);
    return 0;
}

void target_close(Target *target) {
    closep(&target->pidfd);
    closep(&target->proc_fd);
}

bool target_has_exited(const Target *target) {
    return target->pidfd < 0 ||
           poll(&(struct pollfd){.fd = target->pidfd, .events = POLLIN}, 1, 0) > 0;
}

int target_list_threads(const Target *target, Tids *tids) {
    _cleanup_(closedirp) DIR *dir = opendir_at(target->proc_fd, "task");
    if (!dir)
        return target->proc_fd < 0 || errno == ENOENT || errno == ESRCH ? 0 : negative_errno();

    for (const char *name; (name = dir_next(dir));)
        if (ARRAY_PUSH(tids, (pid_t)strtol(name, NULL, 10)) < 0)
            return -ENOMEM;
    return 0;
}

int target_open_thread(const Target *target, pid_t tid) {
    return target->proc_fd < 0 ? -ESRCH : open_directory(target->proc_fd, "task", tid);
}

static int open_if_live(const Target *target, pid_t tid) {
    _cleanup_free_ char *status = NULL;
    _cleanup_close_ int fd = target_open_thread(target, tid);

    int r = fd < 0 ? fd : read_status(fd, &status);
    if (r < 0)
        return r;
    return has_memory(status) ? TAKE_FD(fd) : -ESRCH;
}

int target_open_live_thread(const Target *target) {
    _cleanup_(array_clear) Tids tids = {0};

    int fd = open_if_live(target, target->pid);
    if (fd != -ESRCH)
        return fd;

    int r = target_list_threads(target, &tids);
    if (r < 0)
        return r;
    for (size_t i = 0; i < tids.count && fd == -ESRCH; i++)
        fd = open_if_live(target, tids.items[i]);
    return fd;
}

bool target_has_lost_main_thread(const Target *target) {
    _cleanup_close_ int main_fd = open_if_live(target, target->pid);
    _cleanup_close_ int other_fd = main_fd == -ESRCH ? target_open_live_thread(target) : -1;

    return other_fd >= 0;
}

/* What cannot be found out for now counts as yes. */
bool target_is_traced(const Target *target) {
    _cleanup_close_ int fd = target_open_live_thread(target);
    _cleanup_free_ char *status = NULL;

    int r = fd < 0 ? fd : read_status(fd, &status);
    return r < 0 ? r != -ESRCH : status_numbers(status, "TracerPid").first != 0;
}

/* Numbered as in proc(5). The name before the last parenthesis can hold anything. */
static uint64_t stat_field(const char *stat, int number) {
    const char *at = stat ? strrchr(stat, ')') : NULL;

    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t target_start_time(const Target *target) {
    enum { START_TIME = 22 };
    _cleanup_free_ char *stat = NULL;

    read_text_at(target->proc_fd, "stat", 4 * KIB, &stat);
    return stat_field(stat, START_TIME);
}

TitleArea target_title_area(const Target *target) {
    enum { ARGUMENTS_START = 48, ARGUMENTS_END = 49, ENVIRONMENT_END = 51 };
    _cleanup_free_ char *stat = NULL;

    read_text_at(target->proc_fd, "stat", 4 * KIB, &stat);
    return title_area(stat_field(stat, ARGUMENTS_START), stat_field(stat, ARGUMENTS_END),
                      stat_field(stat, ENVIRONMENT_END));
}

/* The kernel allows no newline in a cgroup's name. With both hierarchies, the unified one is last.
 */
char *target_cgroup(const Target *target) {
    _cleanup_free_ char *text = NULL;
    char *path = NULL;

    if (read_text_at(target->proc_fd, "cgroup", 64 * KIB, &text) < 0)
        return NULL;
    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (skip_prefix(line, "0::") || skip_prefix(strchr(line, ':') ?: "", ":name=systemd:"))
            path = strchr(line, '/');
    return path ? strdup(path) : NULL;
}

bool target_has_group(const Target *target, gid_t group) {
    _cleanup_free_ char *status = NULL;
    const char *at =
        read_status(target->proc_fd, &status) < 0 ? NULL : status_field(status, "Groups");

    /* The next line starts with a letter, which ends the numbers. */
    for (char *end; at; at = end > at ? end : NULL)
        if (strtoul(at, &end, 10) == group && end > at)
            return true;
    return false;
}

char target_thread_state(const Target *target, pid_t tid) {
    _cleanup_close_ int fd = target_open_thread(target, tid);
    _cleanup_free_ char *status = NULL;

    const char *line =
        fd >= 0 && read_status(fd, &status) >= 0 ? strstr(status, "\nState:\t") : NULL;
    if (!line)
        return 'X';
    return line[strlen("\nState:\t")];
}

pid_t target_inner_tid(const Target *target, int thread_fd, pid_t tid) {
    _cleanup_free_ char *status = NULL;

    if (target->inner_pid == target->pid || read_status(thread_fd, &status) < 0)
        return tid;
    return (pid_t)status_numbers(status, "NSpid").last ?: tid;
}

pid_t target_outer_tid(const Target *target, pid_t inner_tid) {
    _cleanup_(array_clear) Tids tids = {0};

    if (inner_tid == target->inner_pid)
        return target->pid;
    if (target->inner_pid != target->pid)
        target_list_threads(target, &tids);
    ARRAY_FOREACH(tid, &tids) {
        _cleanup_close_ int thread_fd = target_open_thread(target, *tid);

        if (target_inner_tid(target, thread_fd, *tid) == inner_tid)
            return *tid;
    }
    return inner_tid;
}

void target_read_name(const Target *target, pid_t tid, TaskName *name) {
    _cleanup_free_ char *text = NULL;
    char path[32];

    snprintf(path, sizeof(path), "task/%d/comm", tid);
    if (read_text_at(target->proc_fd, path, 4 * KIB, &text) >= 0 && *text)
        snprintf(name->text, sizeof(name->text), "%.*s", (int)strlen(text) - 1, text);
}

int target_check_thread(const Target *target, int thread_fd, const Credentials *caller,
                        Error *error) {
    _cleanup_free_ char *status = NULL;
    struct stat file = {0};

    /* Root owns these files while the task is not dumpable, and again once it exits. Reading the
     * status afterwards tells the two apart. */
    fstatat(thread_fd, "status", &file, 0);
    int r = read_status(thread_fd, &status);
    if (r == -ESRCH || (r >= 0 && !has_memory(status)))
        return error_set(error, -ESRCH, "process %d has exited", target->pid);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the status of process %d", target->pid);
    if (caller->uid == 0)
        return 0;

    Numbers uids = status_numbers(status, "Uid"), gids = status_numbers(status, "Gid");
    if (uids.first != caller->uid)
        return error_set(error, -EACCES,
                         "process %d belongs to another user (uid %u); only that user or root may "
                         "record it",
                         target->pid, uids.first);
    if (!uids.all_equal || !gids.all_equal || gids.first != caller->gid)
        return error_set(error, -EACCES,
                         "process %d runs with another user's or group's rights; only root may "
                         "record it",
                         target->pid);
    if (file.st_uid != caller->uid)
        return error_set(error, -EACCES,
                         "process %d is not dumpable (it changed its credentials, runs an "
                         "unreadable binary or asked for it); only root may record it",
                         target->pid);
    return 0;
}

int target_check_host(const Credentials *caller, Error *error) {
    int64_t suid_dumpable = 0;

    /* Under this setting, the kernel keeps events attached across a setuid exec. */
    int r = caller->uid == 0
                ? 0
                : read_number_at(AT_FDCWD, "/proc/sys/fs/suid_dumpable", 10, &suid_dumpable);
    if (r < 0)
        return error_set_errno(error, r == -EACCES ? -EPERM : r,
                               "cannot read fs.suid_dumpable, so only root may record");
    if (suid_dumpable == SUID_DUMP_USER)
        return error_set(error, -EACCES,
                         "only root may record while fs.suid_dumpable is 1; set it to 0 or 2");
    return 0;
}
