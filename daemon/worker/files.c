/* A worker's dealings with the traced process's binaries. */
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/symbols/elf-symbols.h"
#include "common/text.h"
#include "daemon/worker/operations.h"

#define IMAGE_MAX_BYTES (4 * GIB)
#define MOUNTS_MAX_BYTES (64 * MIB)

static FileIdentity identity_of(const struct stat *status) {
    return (FileIdentity){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified_ns =
            (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec,
    };
}

/* Symbolic links resolve as they would for the process, and cannot lead out of its root. */
static int open_in_root(const Subject *subject, const char *path) {
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };

    return (int)syscall(SYS_openat2, subject->root_fd, path, &how, sizeof(how));
}

/* The ways to reach a mapped file. Each gives an O_PATH descriptor, or -1. */
typedef int Route(const Subject *subject, const Mapping *mapping);

/* Follows no path, and finds deleted files, but takes root. */
static int by_map_files(const Subject *subject, const Mapping *mapping) {
    char path[64];

    snprintf(path, sizeof(path), "../../map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
    return openat(subject->thread_fd, path, O_PATH | O_CLOEXEC);
}

static int by_executable(const Subject *subject, _unused_ const Mapping *mapping) {
    return openat(subject->thread_fd, "exe", O_PATH | O_CLOEXEC);
}

static int by_path(const Subject *subject, const Mapping *mapping) {
    return open_in_root(subject, mapping->path);
}

/* For a process in a chroot, /proc shows paths with its root's own path before them. */
static int by_path_in_chroot(const Subject *subject, const Mapping *mapping) {
    char root[PATH_MAX] = "";

    if (readlinkat(subject->thread_fd, "root", root, sizeof(root) - 1) <= 1)
        return -1;

    const char *inside = skip_prefix(mapping->path, root);
    return inside ? open_in_root(subject, inside) : -1;
}

static bool is_mapped_inode(int fd, const struct stat *status, const Mapping *mapping) {
    struct statfs file_system;

    if (status->st_dev == mapping->device)
        return status->st_ino == mapping->inode;

    /* These two show stat() another device than mappings, and overlayfs may tag the inode too. */
    return fstatfs(fd, &file_system) == 0 &&
           (file_system.f_type == OVERLAYFS_SUPER_MAGIC ||
            file_system.f_type == BTRFS_SUPER_MAGIC) &&
           (uint32_t)status->st_ino == (uint32_t)mapping->inode;
}

/* A file that is deleted and written again often gets the same inode number. */
static bool is_mapped_generation(int fd, const Mapping *mapping) {
    uint64_t generation = 0;

    return mapping->generation == 0 || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
           (uint32_t)generation == (uint32_t)mapping->generation;
}

/* A descriptor can bring a file in from any other mount namespace. */
static bool is_on_own_mount(const Subject *subject, int fd) {
    _cleanup_free_ char *mounts = NULL;
    struct statx status;
    char line[32];

    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0 ||
        !(status.stx_mask & STATX_MNT_ID) ||
        read_text_at(subject->thread_fd, "mountinfo", MOUNTS_MAX_BYTES, &mounts) < 0)
        return false;
    snprintf(line, sizeof(line), "\n%" PRIu64 " ", (uint64_t)status.stx_mnt_id);
    return skip_prefix(mounts, line + 1) || strstr(mounts, line);
}

/*
 * The kernel reads a probed file while it holds up every fork on the machine. A user's FUSE server
 * could keep it waiting, even from below an overlay, which a user can mount in a namespace.
 */
static bool is_safe_to_probe(const Subject *subject, int fd) {
    struct stat ours, theirs;
    struct statfs file_system;

    if (fstatfs(fd, &file_system) < 0 || file_system.f_type == FUSE_SUPER_MAGIC)
        return false;
    return file_system.f_type != OVERLAYFS_SUPER_MAGIC || getuid() == 0 ||
           (stat("/proc/self/ns/user", &ours) == 0 &&
            fstatat(subject->thread_fd, "ns/user", &theirs, 0) == 0 &&
            ours.st_ino == theirs.st_ino && is_on_own_mount(subject, fd));
}

int serve_open_image(Subject *subject, Message *request, Message *reply, Error *error) {
    static Route *const routes[] = {by_map_files, by_executable, by_path, by_path_in_chroot};
    const Mapping *mapping = &request->mapping;
    bool denied = false;

    for (size_t i = 0; i < ELEMENTSOF(routes); i++) {
        _cleanup_close_ int path_fd = routes[i](subject, mapping);
        struct stat status;

        denied |= path_fd < 0 && errno == EACCES && routes[i] == by_path;
        if (path_fd < 0 || fstat(path_fd, &status) < 0 ||
            !is_mapped_inode(path_fd, &status, mapping))
            continue;

        _cleanup_close_ int fd = reopen_regular(path_fd);
        if (fd == -EBADFD)
            return error_set(error, fd, "it is not a regular file");
        if (fd < 0)
            return error_set_errno(error, fd, "you cannot read it");
        if (!is_mapped_generation(fd, mapping))
            continue;
        if ((uint64_t)status.st_size > IMAGE_MAX_BYTES)
            return error_set(error, -EFBIG, "it is over the limit of %s",
                             format_size(IMAGE_MAX_BYTES).text);

        reply->identity = identity_of(&status);
        reply->flag = is_safe_to_probe(subject, fd);
        reply->fd = TAKE_FD(path_fd);
        reply->has_fd = true;
        return 0;
    }
    if (denied)
        return error_set(error, -EACCES, "you cannot enter its directory");
    return error_set(error, -ENOENT, "it was deleted or replaced before it could be opened");
}

int serve_read_image(_unused_ Subject *subject, Message *request, Message *reply, Error *error) {
    struct stat status;

    _cleanup_close_ int fd = reopen_regular(request->fd);
    if (fd < 0)
        return error_set_errno(error, fd, "you cannot read it");
    if (ARRAY_RESERVE(&reply->payload, PIECE_BYTES) < 0)
        return error_oom(error);

    ssize_t n = pread(fd, reply->payload.items, PIECE_BYTES, (off_t)request->offset);
    if (n < 0 || fstat(fd, &status) < 0)
        return error_set_errno(error, negative_errno(), "reading it failed");

    FileIdentity now = identity_of(&status);
    if (memcmp(&now, &request->identity, sizeof(now)) != 0)
        return error_set(error, -ESTALE, "it was overwritten before it could be copied");

    reply->payload.count = (size_t)n;
    return 0;
}

typedef struct Search {
    const char *name;
    ElfFunction found;
} Search;

static int match_function(const ElfFunction *function, void *context) {
    Search *search = context;

    if (streq(function->name, search->name) && function->size >= search->found.size)
        search->found = *function;
    return 0;
}

int serve_find_function(_unused_ Subject *subject, Message *request, Message *reply, Error *error) {
    _cleanup_(elf_endp) Elf *elf = NULL;
    Search search = {.name = request->text};

    if (elf_open_x86_64(request->fd, &elf, error) >= 0)
        elf_visit_functions(elf, match_function, &search);
    if (!search.found.name || elf_address_to_offset(elf, search.found.address, &reply->offset) < 0)
        return error_set(error, -ENOENT, "no such function");
    if (search.found.indirect)
        return error_set(error, -EINVAL,
                         "'%s' is an ifunc, which only picks an implementation; name its library "
                         "instead",
                         search.name);
    if (search.found.size == 0)
        return error_set(error, -EINVAL, "the symbol '%s' has no size; give an address range",
                         search.name);

    reply->size = search.found.size;
    return 0;
}
