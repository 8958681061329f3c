#include "common/io.h"

#include <sys/mman.h>
#include <sys/stat.h>

int write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (n < 0)
            return negative_errno();
        done += (size_t)n;
    }
    return 0;
}

ssize_t read_all(int fd, void *data, size_t size) {
    size_t done = 0;

    while (done < size) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (n < 0)
            return negative_errno();
        if (n == 0)
            break;
        done += (size_t)n;
    }
    return (ssize_t)done;
}

bool read_exactly_at(int fd, uint64_t offset, void *data, size_t size) {
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

int read_to_end(int fd, size_t limit, Buffer *buffer) {
    for (size_t start = buffer->count;;) {
        if (ARRAY_RESERVE(buffer, 4 * KIB) < 0)
            return -ENOMEM;

        size_t room = buffer->capacity - buffer->count;
        ssize_t n = read_all(fd, buffer->items + buffer->count, room);
        if (n < 0)
            return (int)n;

        buffer->count += (size_t)n;
        if (buffer->count - start > limit)
            return -EFBIG;
        if ((size_t)n < room) {
            buffer->items[buffer->count] = '\0';
            return 0;
        }
    }
}

int read_text_at(int dir_fd, const char *path, size_t limit, char **ret) {
    _cleanup_(array_clear) Buffer buffer = {0};
    _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return negative_errno();

    int r = read_to_end(fd, limit, &buffer);
    if (r < 0)
        return r;

    *ret = (char *)TAKE_PTR(buffer.items);
    return 0;
}

int read_number_at(int dir_fd, const char *path, int base, int64_t *ret) {
    _cleanup_free_ char *text = NULL;
    char *end;

    int r = read_text_at(dir_fd, path, 64, &text);
    if (r < 0)
        return r;

    int64_t number = strtoll(text, &end, base);
    if (end == text)
        return -EINVAL;

    *ret = number;
    return 0;
}

static int stat_regular(int fd, struct stat *ret) {
    if (fstat(fd, ret) < 0)
        return negative_errno();
    if (!S_ISREG(ret->st_mode))
        return S_ISDIR(ret->st_mode) ? -EISDIR : -EBADFD;
    return 0;
}

int map_file(int fd, Bytes *ret) {
    struct stat status;
    void *data = NULL;

    int r = stat_regular(fd, &status);
    if (r < 0)
        return r;

    if (status.st_size > 0)
        data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return negative_errno();

    *ret = (Bytes){data, (size_t)status.st_size};
    return 0;
}

void unmap_file(Bytes *bytes) {
    if (bytes->data)
        munmap((void *)bytes->data, bytes->size);
    *bytes = (Bytes){0};
}

int reopen_regular(int path_fd) {
    struct stat status;
    char path[32];

    int r = stat_regular(path_fd, &status);
    if (r < 0)
        return r;

    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? negative_errno() : fd;
}

int open_regular_at(int dir_fd, const char *path) {
    _cleanup_close_ int path_fd = openat(dir_fd, path, O_PATH | O_CLOEXEC);

    return path_fd < 0 ? negative_errno() : reopen_regular(path_fd);
}

DIR *opendir_at(int dir_fd, const char *path) {
    _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (dir)
        TAKE_FD(fd);
    return dir;
}

const char *dir_next(DIR *dir) {
    for (struct dirent *entry; (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

int make_directories(const char *path, mode_t mode) {
    _cleanup_free_ char *prefix = strdup(path);
    if (!prefix)
        return -ENOMEM;

    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(prefix, mode); /* If this fails and matters, the last step fails too. */
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? negative_errno() : 0;
}

int remove_tree_at(int dir_fd, const char *path) {
    if (unlinkat(dir_fd, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return negative_errno();

    _cleanup_(closedirp) DIR *dir = opendir_at(dir_fd, path);
    if (!dir)
        return negative_errno();

    for (const char *name; (name = dir_next(dir));) {
        int r = remove_tree_at(dirfd(dir), name);
        if (r < 0)
            return r;
    }
    return unlinkat(dir_fd, path, AT_REMOVEDIR) < 0 ? negative_errno() : 0;
}

bool path_leads_to(const char *path, int fd) {
    struct stat named, opened;

    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

int sync_at(int dir_fd, const char *path) {
    _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? negative_errno() : 0;
}
