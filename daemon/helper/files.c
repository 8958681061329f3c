/* A worker's dealings with the traced process's binaries. */
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/helper/operations.h"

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
static int open_in_root(const Context *context, const char *path) {
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };

    return (int)syscall(SYS_openat2, context->root_fd, path, &how, sizeof(how));
}

/* The ways to reach a mapped file. Each gives an O_PATH descriptor, or -1. */
typedef int Route(const Context *context, const Mapping *mapping);

/* Follows no path, and finds deleted files, but takes root. */
static int by_map_files(const Context *context, const Mapping *mapping) {
    char path[64];

    snprintf(path, sizeof(path), "../../map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
    return openat(context->thread_fd, path, O_PATH | O_CLOEXEC);
}

static int by_executable(const Context *context, _unused_ const Mapping *mapping) {
    return openat(context->thread_fd, "exe", O_PATH | O_CLOEXEC);
}

static int by_path(const Context *context, const Mapping *mapping) {
    return open_in_root(context, mapping->path);
}

/* For a process in a chroot, /proc shows paths with its root's own path before them. */
static int by_path_in_chroot(const Context *context, const Mapping *mapping) {
    char root[PATH_MAX] = "";

    if (readlinkat(context->thread_fd, "root", root, sizeof(root) - 1) <= 1)
        return -1;

    const char *inside = skip_prefix(mapping->path, root);
    return inside ? open_in_root(context, inside) : -1;
}

/* Whether the kernel would show a mapping of this file with that mapping's device and inode. */
static bool maps_alike(int path_fd, const Mapping *mapping) {
    _cleanup_(mappings_clear) Mappings own = {0};
    _cleanup_close_ int fd = reopen_regular(path_fd);
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    bool alike = fd == -EACCES; /* The caller is about to find that out, and to say so. */
    Error ignored;

    if (page == MAP_FAILED)
        return alike;
    list_mappings(AT_FDCWD, "/proc/self/maps", &own, &ignored);
    ARRAY_FOREACH(ours, &own)
        alike |= ours->start == (uintptr_t)page && ours->device == mapping->device &&
                 ours->inode == mapping->inode;
    munmap(page, 1);
    return alike;
}

static size_t length_undeleted(const char *path) {
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);

    return length >= strlen(mark) && streq(path + length - strlen(mark), mark)
               ? length - strlen(mark)
               : length;
}

/* Either path may have the process's root before it. */
static bool has_path(int fd, const char *wanted) {
    char link[32], path[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof(path) - 1) < 0)
        return false;

    size_t ours = length_undeleted(path), theirs = length_undeleted(wanted);
    size_t shorter = MIN(ours, theirs);
    return memcmp(path + ours - shorter, wanted + theirs - shorter, shorter) == 0;
}

static uint64_t file_system_of(int fd) {
    struct statfs file_system;

    return fstatfs(fd, &file_system) < 0 ? 0 : (uint64_t)file_system.f_type;
}

static bool repeats_inode_numbers(int fd) {
    return file_system_of(fd) == OVERLAYFS_SUPER_MAGIC || file_system_of(fd) == BTRFS_SUPER_MAGIC;
}

/*
 * btrfs and overlayfs show stat() another device than they show in mappings, and repeat inode
 * numbers across subvolumes and layers. So there the file must also have the mapping's path.
 */
static bool is_mapped_inode(int fd, const struct stat *status, const Mapping *mapping,
                            bool any_path) {
    if (!repeats_inode_numbers(fd))
        return status->st_dev == mapping->device && status->st_ino == mapping->inode;
    if (!any_path && !has_path(fd, mapping->path))
        return false;

    /* From Linux 6.8, perf records have the device below an overlay, which /proc does not show. */
    return maps_alike(fd, mapping) ||
           (file_system_of(fd) == OVERLAYFS_SUPER_MAGIC && mapping->generation != 0 &&
            (uint32_t)status->st_ino == (uint32_t)mapping->inode);
}

/* A file that is deleted and written again often gets the same inode number. */
static bool is_mapped_generation(int fd, const Mapping *mapping) {
    uint64_t generation = 0;

    return mapping->generation == 0 || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
           (uint32_t)generation == (uint32_t)mapping->generation;
}

/* A descriptor can bring a file in from any other mount namespace. */
static bool is_on_own_mount(const Context *context, int fd) {
    _cleanup_free_ char *mounts = NULL;
    struct statx status;
    char line[32];

    if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0 ||
        !(status.stx_mask & STATX_MNT_ID) ||
        read_text_at(context->thread_fd, "mountinfo", MOUNTS_MAX_BYTES, &mounts) < 0)
        return false;
    snprintf(line, sizeof(line), "\n%" PRIu64 " ", (uint64_t)status.stx_mnt_id);
    return skip_prefix(mounts, line + 1) || strstr(mounts, line);
}

/*
 * The kernel reads a probed file while it holds up every fork on the machine. A user's FUSE server
 * could keep it waiting, even from below an overlay, which a user can mount in a namespace.
 */
static bool is_safe_to_probe(const Context *context, int fd) {
    struct stat ours, theirs;
    struct statfs file_system;

    if (fstatfs(fd, &file_system) < 0 || file_system.f_type == FUSE_SUPER_MAGIC)
        return false;
    return file_system.f_type != OVERLAYFS_SUPER_MAGIC || getuid() == 0 ||
           (stat("/proc/self/ns/user", &ours) == 0 &&
            fstatat(context->thread_fd, "ns/user", &theirs, 0) == 0 &&
            ours.st_ino == theirs.st_ino && is_on_own_mount(context, fd));
}

static bool is_program(const Context *context, const struct stat *file) {
    struct stat program;

    return fstatat(context->thread_fd, "exe", &program, 0) < 0 ||
           (program.st_dev == file->st_dev && program.st_ino == file->st_ino);
}

SERVE(open_image, ImageRequest, ImageReply) {
    static Route *const routes[] = {by_map_files, by_executable, by_path, by_path_in_chroot};
    const Mapping wanted = mapping_from_range(&request->range), *mapping = &wanted;
    bool denied = false;

    for (size_t i = 0; i < ELEMENTSOF(routes); i++) {
        _cleanup_close_ int path_fd = routes[i](context, mapping);
        struct stat status;

        denied |= path_fd < 0 && errno == EACCES && routes[i] == by_path;
        if (path_fd < 0 || fstat(path_fd, &status) < 0 ||
            !is_mapped_inode(path_fd, &status, mapping, routes[i] == by_map_files))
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
        reply->may_be_twin = routes[i] != by_map_files && repeats_inode_numbers(fd);
        reply->is_layered =
            file_system_of(fd) == OVERLAYFS_SUPER_MAGIC || file_system_of(fd) == FUSE_SUPER_MAGIC;
        reply->readable = request->for_probes && is_safe_to_probe(context, fd);
        reply->is_program = request->for_probes && is_program(context, &status);
        context->out.fd = reply->readable ? TAKE_FD(fd) : TAKE_FD(path_fd);
        return 0;
    }
    if (denied)
        return error_set(error, -EACCES, "you cannot enter its directory");
    return error_set(error, -ENOENT, "it was deleted or replaced before it could be opened");
}

SERVE(read_image, PieceRequest, Nothing) {
    struct stat status;

    _cleanup_close_ int fd = reopen_regular(context->in.fd);
    if (fd < 0)
        return error_set_errno(error, fd, "you cannot read it");
    if (ARRAY_RESERVE(&context->out.bytes, PIECE_BYTES) < 0)
        return error_oom(error);

    ssize_t n = pread(fd, context->out.bytes.items, PIECE_BYTES, (off_t)request->offset);
    if (n < 0 || fstat(fd, &status) < 0)
        return error_set_errno(error, negative_errno(), "reading it failed");

    FileIdentity now = identity_of(&status);
    if (memcmp(&now, &request->identity, sizeof(now)) != 0)
        return error_set(error, -ESTALE, "it was overwritten before it could be copied");

    context->out.bytes.count = (size_t)n;
    return 0;
}
