#include "daemon/store/flush.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/io.h"

/* An fsync() ends in a flush of the disk's cache, which costs about as much as writing this. */
#define FSYNC_COST_BYTES (256 * KIB)

static int fsync_each(int dir_fd, const char *path) {
    struct stat status;

    if (fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    if (!S_ISDIR(status.st_mode))
        return status.st_nlink > 1 ? 0 : sync_at(dir_fd, path);

    _cleanup_(closedirp) DIR *dir = opendir_at(dir_fd, path);
    if (!dir)
        return negative_errno();

    for (const char *name; (name = dir_next(dir));) {
        int r = fsync_each(dirfd(dir), name);
        if (r < 0)
            return r;
    }
    return fsync(dirfd(dir)) < 0 ? negative_errno() : 0;
}

/* On others, such as FUSE, syncfs() can return before the data is safe. */
static bool has_durable_syncfs(int fd) {
    struct statfs fs;

    return fstatfs(fd, &fs) == 0 &&
           (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == XFS_SUPER_MAGIC ||
            fs.f_type == BTRFS_SUPER_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* Everybody's unwritten data, all of which syncfs() may have to wait for. */
static uint64_t dirty_bytes(void) {
    _cleanup_free_ char *text = NULL;
    const char *line = read_text_at(AT_FDCWD, "/proc/meminfo", 64 * KIB, &text) < 0
                           ? NULL
                           : strstr(text, "\nDirty:");

    return line ? strtoull(line + strlen("\nDirty:"), NULL, 10) * KIB : 0;
}

/*
 * The fsync() after syncfs() flushes the disk's cache once more, which ext4 without a journal
 * needs. An error of syncfs() may be about anybody's file, so then each of ours is asked.
 */
int flush_tree(int dir_fd, size_t files) {
    if (files >= FLUSH_MANY_FILES && has_durable_syncfs(dir_fd) &&
        dirty_bytes() <= files * FSYNC_COST_BYTES && syncfs(dir_fd) == 0)
        return fsync(dir_fd) < 0 ? negative_errno() : 0;
    return fsync_each(dir_fd, ".");
}
