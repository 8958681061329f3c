/*
 * Only a process's parent is sure to learn how it ended. Without the hooks there are two ways:
 * /proc while it is a zombie, and from Linux 6.15 its pidfd once it is not.
 */
#include <sys/ioctl.h>

#include "common/io.h"
#include "daemon/session/session.h"

/* The kernel's struct pidfd_info, which Debian 12's headers lack. */
typedef struct PidfdInfo {
    uint64_t mask;
    uint8_t others[52];
    int32_t status;
} PidfdInfo;

#define PIDFD_GET_INFO_REQUEST _IOWR(0xFF, 11, PidfdInfo)
enum { PIDFD_INFO_HAS_STATUS = 1 << 3 };

/* It is the last field. */
static int status_from_proc(const Session *session) {
    _cleanup_free_ char *stat = NULL;

    if (read_text_at(session->tracee.target.proc_fd, "stat", 4 * KIB, &stat) < 0 ||
        !strrchr(stat, ' '))
        return -ENODATA;

    /* Whoever may not look is shown zeros, and only root may look at every zombie. */
    int status = (int)strtol(strrchr(stat, ' '), NULL, 10);
    return status != 0 || geteuid() == 0 ? status : -ENODATA;
}

static int status_from_pidfd(const Session *session) {
    PidfdInfo info = {PIDFD_INFO_HAS_STATUS};

    if (ioctl(session->tracee.target.pidfd, PIDFD_GET_INFO_REQUEST, &info) < 0 ||
        !(info.mask & PIDFD_INFO_HAS_STATUS))
        return -ENODATA;
    return info.status;
}

ManifestDeath session_find_death(const Session *session) {
    ManifestDeath death = history_death(session->tracee.history);
    if (death.status_known)
        return death;

    int status = status_from_proc(session);
    status = status < 0 ? status_from_pidfd(session) : status;
    return status < 0 ? death : death_of_status(status);
}
