#include "daemon/engine/trail/area.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "daemon/job/job.h"

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

/* By its device, which asks no file system that could hang, and which huge pages do not share. */
static bool is_plain_memfd(int path_fd) {
    _cleanup_close_ int own_fd = memfd_create("comparison", MFD_CLOEXEC);
    struct statx theirs, ours;

    return statx(own_fd, "", AT_EMPTY_PATH, 0, &ours) == 0 &&
           statx(path_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &theirs) == 0 &&
           theirs.stx_dev_major == ours.stx_dev_major && theirs.stx_dev_minor == ours.stx_dev_minor;
}

static int reopen_sealed(int path_fd, uint64_t *ret_size, Error *error) {
    struct stat status;
    char path[32];

    if (!is_plain_memfd(path_fd))
        return error_set(error, -EOPNOTSUPP, "libpttrail's descriptor is not plain shared memory");

    /* The process could hold a lease, and opening would then wait for it. */
    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
    _cleanup_close_ int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_format(error, negative_errno(), "cannot open libpttrail's memory");
        return -EOPNOTSUPP;
    }

    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) < 0)
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is not sealed");
    if ((uint64_t)status.st_size > TRAIL_AREA_MAX_BYTES)
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is larger than it ever makes it");

    *ret_size = (uint64_t)status.st_size;
    return TAKE_FD(fd);
}

int trail_area_enter(const TrailEngine *self, Worker **ret, Error *error) {
    int r = worker_start(&self->engine.tracee->employer, WORKER_WARM, ret, error);

    return r < 0 ? r : call_use_trail(*ret, &self->area, (Attachment){self->fd}, NULL, NULL, error);
}

int trail_area_switch(const TrailEngine *self, TrailAction action, Error *error) {
    Deadline *deadline = job_deadline();
    Worker *worker = NULL;

    /* The rings must resume or stop even if a stalled worker has used up the job's time. */
    deadline->left_ns = MAX(deadline->left_ns, deadline->timeout_ns);
    int r = trail_area_enter(self, &worker, error);
    if (r >= 0)
        r = call_switch_trail(worker, &action, NO_ATTACHMENT, NULL, NULL, error);
    if (worker)
        worker_give_back(worker);
    return r;
}

int trail_area_open(TrailEngine *self, const EngineSetup *setup, Error *error) {
    const Tracee *tracee = setup->visit->tracee;
    _cleanup_close_ int path_fd = -1;
    uint64_t size = 0;

    int r = call_for_fd(setup->visit->worker, OPERATION_open_trail, &tracee->target.inner_pid, -1,
                        NULL, &path_fd, error);
    _cleanup_close_ int fd = r < 0 ? r : reopen_sealed(path_fd, &size, error);
    if (fd < 0)
        return fd;
    if (trail_ring_room(size) == 0)
        return error_set(error, -EOPNOTSUPP, TRAIL_AREA_UNKNOWN);
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_set(error, -EOPNOTSUPP,
                         "another session already records the process through libpttrail");

    TrailArea area = {trail_ring_room(size), .inner_pid = tracee->target.inner_pid};
    area.ring_bytes = MIN(setup->buffer_bytes, area.ring_room);
    if (getrandom(&area.session, sizeof(area.session), GRND_INSECURE) < 0)
        return error_set_errno(error, negative_errno(), "cannot number the session");
    area.session = (area.session | UINT32_C(1) << 31) & ~TRAIL_PAUSED;

    *self = (TrailEngine){{.tracee = tracee}, TAKE_FD(fd), area};
    r = trail_area_switch(self, TRAIL_BEGIN, error);
    if (r < 0)
        trail_area_close(self);
    return r;
}

/* A worker may share the descriptor for a while yet, and with it the lock. */
void trail_area_close(TrailEngine *self) {
    fcntl(self->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    closep(&self->fd);
}
