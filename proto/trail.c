#include "proto/trail.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/macro.h"

int trail_area_create(void) {
    TrailHeader header = {.magic = TRAIL_AREA_MAGIC, .pid = (uint32_t)getpid(), .names_used = 1};
    struct rlimit limit = {RLIM_INFINITY};

    /* Passing the limit would raise SIGXFSZ. */
    getrlimit(RLIMIT_FSIZE, &limit);
    uint64_t size = MIN(TRAIL_AREA_MAX_BYTES, limit.rlim_cur);
    if (trail_ring_room(size) == 0)
        return -EFBIG;

    _cleanup_close_ int fd = memfd_create(TRAIL_AREA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || pwrite(fd, &header, sizeof(header), 0) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return negative_errno();

    int moved = fcntl(fd, F_DUPFD_CLOEXEC, TRAIL_FIRST_DESCRIPTOR);
    return moved >= 0 ? moved : TAKE_FD(fd);
}
