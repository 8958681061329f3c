/* A worker's search for the process's trail area. */
#include "common/io.h"
#include "common/text.h"
#include "daemon/helper/operations.h"

#define AREA_PATH "/memfd:" TRAIL_AREA_NAME " (deleted)"
#define MAPS_MAX_BYTES (256 * MIB)

/* A shell that `ptctl run` has started passes its own area on to its children. */
static bool is_another_process(int fd, pid_t inner_pid) {
    TrailHeader header;

    return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
           header.magic == TRAIL_AREA_MAGIC && header.pid != (uint32_t)inner_pid;
}

/* It is opened for writing first, so that the daemon does nothing that the user could not. */
static int try_descriptor(int directory_fd, const char *name, pid_t inner_pid) {
    char target[sizeof(AREA_PATH) + 1] = "", own[32];

    if (readlinkat(directory_fd, name, target, sizeof(target) - 1) < 0 || !streq(target, AREA_PATH))
        return -ENOENT;

    _cleanup_close_ int fd = openat(directory_fd, name, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && is_another_process(fd, inner_pid))
        return -ENOENT;

    snprintf(own, sizeof(own), "/proc/self/fd/%d", fd);
    int path_fd = fd < 0 ? -1 : open(own, O_PATH | O_CLOEXEC);
    return path_fd < 0 ? negative_errno() : path_fd;
}

static bool is_mapped(const Context *context) {
    _cleanup_free_ char *maps = NULL;

    return read_text_at(context->thread_fd, "maps", MAPS_MAX_BYTES, &maps) >= 0 &&
           strstr(maps, " " AREA_PATH "\n");
}

/* Gives an O_PATH descriptor of the area of the process with this inner pid, or -EOPNOTSUPP. */
SERVE(open_trail, pid_t, Nothing) {
    _cleanup_(closedirp) DIR *descriptors = opendir_at(context->thread_fd, "fd");
    char usual[16];

    /* Only a process that has the area mapped is worth a search of all its descriptors. */
    snprintf(usual, sizeof(usual), "%d", TRAIL_FIRST_DESCRIPTOR);
    int fd = descriptors ? try_descriptor(dirfd(descriptors), usual, *request) : negative_errno();
    if (fd == -ENOENT && !is_mapped(context))
        return error_set(error, -EOPNOTSUPP,
                         "the program is not built with libpttrail, or writes to a PTTRAIL_FILE");
    for (const char *name; fd == -ENOENT && descriptors && (name = dir_next(descriptors));)
        fd = try_descriptor(dirfd(descriptors), name, *request);

    if (fd == -ENOENT)
        return error_set(error, -EOPNOTSUPP, "the program has closed libpttrail's descriptor");
    if (fd < 0) {
        error_format(error, fd, "you cannot open the process's descriptors");
        return -EOPNOTSUPP;
    }

    context->out.fd = fd;
    return 0;
}
