#include "daemon/probe/switcher.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/*
 * The unit leaves root no right to write to other users' files, so for this one call the thread
 * acts as the file's owner. The kernel takes that as a reason to forbid the daemon's core dumps.
 */
static int open_as_its_owner(int thread_fd, const char *name) {
    int dumpable = prctl(PR_GET_DUMPABLE);
    struct stat file;

    if (fstatat(thread_fd, name, &file, 0) < 0)
        return negative_errno();

    uid_t own_uid = (uid_t)setfsuid(file.st_uid);
    int fd = openat(thread_fd, name, O_RDWR | O_CLOEXEC), r = fd < 0 ? negative_errno() : fd;
    setfsuid(own_uid);
    if (dumpable == 1)
        prctl(PR_SET_DUMPABLE, 1);
    return r;
}

static int open_memory(const Target *target, const Credentials *owner, Error *error) {
    _cleanup_close_ int thread_fd = target_open_live_thread(target);
    _cleanup_close_ int fd = thread_fd < 0 ? thread_fd : open_as_its_owner(thread_fd, "mem");
    if (fd < 0)
        return error_set_errno(error, fd, "cannot open the process's memory");

    /* The descriptor is for the program of its moment, so the right is checked afterwards. */
    int r = target_check_thread(target, thread_fd, owner, error);
    return r < 0 ? r : TAKE_FD(fd);
}

int switcher_start(const SwitcherSetup *setup, Worker **ret, Error *error) {
    _cleanup_close_ int fd = open_memory(setup->target, setup->employer->credentials, error);
    Worker *worker = NULL;

    int r = fd < 0 ? fd : worker_start(setup->employer, WORKER_LASTING, &worker, error);
    if (r >= 0)
        r = call_use_trail(worker, setup->area, (Attachment){setup->area_fd}, NULL, NULL, error);
    if (r >= 0)
        r = call_use_switch_log(worker, NULL, (Attachment){setup->log_fd}, NULL, NULL, error);
    if (r >= 0)
        r = call_start_switching(worker, &setup->overhead, (Attachment){fd}, NULL, NULL, error);
    if (r < 0)
        switcher_end(worker);
    else
        *ret = worker;
    return r;
}

bool switcher_end(Worker *switcher) {
    Error ignored;
    bool answered = switcher && !worker_is_lost(switcher) &&
                    call_end_switching(switcher, NULL, NO_ATTACHMENT, NULL, NULL, &ignored) >= 0;

    worker_end(switcher);
    return answered;
}
