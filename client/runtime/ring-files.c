/*
 * Puts the rings of a PTTRAIL_FILE into files beside it, where they outlive a crash: see
 * proto/trail-file.h. No descriptor is kept. A ring that can get no file stays in private memory.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/runtime/runtime.h"

enum { CREATE_ATTEMPTS = 3 };

/* Empty if there is none, as for a pipe. */
static char directory[PATH_MAX + sizeof(TRAIL_RINGS_SUFFIX)];

/* Nothing is created or removed behind a link, or in a directory that someone else has put there.
 */
static int open_directory(void) {
    struct stat status;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, directory,
                          O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, &status) < 0 || status.st_uid != geteuid())) {
        syscall(SYS_close, fd);
        return -1;
    }
    return fd;
}

static bool is_ring_name(const char *name) {
    static const char digits[] = "0123456789abcdef";

    return strspn(name, digits) == 16 && name[16] == '-' && strspn(name + 17, digits) == 4 &&
           name[21] == '\0';
}

static void remove_earlier_rings(void) {
    _Alignas(struct dirent64) char entries[1024];
    int dir_fd = open_directory();

    if (dir_fd < 0)
        return;
    for (ssize_t size; (size = getdents64(dir_fd, entries, sizeof(entries))) > 0;)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

            if (is_ring_name(entry->d_name))
                unlinkat(dir_fd, entry->d_name, 0);
            at += entry->d_reclen;
        }
    syscall(SYS_close, dir_fd);
}

void ring_files_init(const char *path, bool append) {
    struct stat status;

    if (!realpath(path, directory) || stat(directory, &status) < 0 || !S_ISREG(status.st_mode)) {
        *directory = '\0';
        return;
    }
    memcpy(directory + strlen(directory), TRAIL_RINGS_SUFFIX, sizeof(TRAIL_RINGS_SUFFIX));
    if (!append)
        remove_earlier_rings();
}

/* A write to a mapped page that the disk has no room for would raise SIGBUS, so reserve it all. */
static bool move_into(Ring *ring, int fd) {
    size_t used = MIN(runtime.control->slots[ring - runtime.rings].head, FILE_RING_EVENTS) *
                  sizeof(TrailEvent);

    if (syscall(SYS_fallocate, fd, 0, 0L, (long)FILE_RING_BYTES) < 0 ||
        syscall(SYS_pwrite64, fd, ring->events, used, 0L) != (long)used) {
        forget_signal(errno);
        return false;
    }

    /* A MAP_FIXED that fails can leave a hole, and some filesystems refuse shared mappings. */
    void *mapped = mmap(NULL, FILE_RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return false;

    madvise(mapped, FILE_RING_BYTES, MADV_DONTDUMP);
    madvise(mapped, FILE_RING_BYTES, MADV_RANDOM); /* A brief thread needs but one page. */
    if (mremap(mapped, FILE_RING_BYTES, FILE_RING_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
               ring->events) != MAP_FAILED)
        return true;
    munmap(mapped, FILE_RING_BYTES);
    return false;
}

/* False if it is worth another try: a process that exits removes the directory, if that is empty.
 */
static bool try_to_create(Ring *ring, const char *name) {
    mkdir(directory, 0755);

    int dir_fd = open_directory();
    if (dir_fd < 0)
        return false;

    int fd = (int)syscall(SYS_openat, dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0) {
        ring->has_file = move_into(ring, fd);
        if (!ring->has_file)
            unlinkat(dir_fd, name, 0);
        syscall(SYS_close, fd);
    }
    syscall(SYS_close, dir_fd);
    return fd >= 0;
}

void ring_file_create(Ring *ring, uint64_t run) {
    TrailRingName name = trail_ring_name(run, (uint64_t)(ring - runtime.rings));

    for (int attempt = 0; *directory && attempt < CREATE_ATTEMPTS; attempt++)
        if (try_to_create(ring, name.text))
            return;
}

void ring_files_remove(uint64_t run) {
    int dir_fd = *directory ? open_directory() : -1;

    if (dir_fd < 0)
        return;
    for (uint32_t slot = 0; slot < runtime.rings_used; slot++)
        if (TAKE(runtime.rings[slot].has_file, false))
            unlinkat(dir_fd, trail_ring_name(run, slot).text, 0);
    syscall(SYS_close, dir_fd);
    rmdir(directory);
}
