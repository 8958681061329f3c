#include "client/source/mapped-file.h"

#include "common/io.h"

int source_file_open(int dir_fd, const char *path, Error *error) {
    int fd = open_regular_at(dir_fd, path);

    if (fd == -ENOENT)
        return error_set(error, fd, "%s is missing", path);
    if (fd == -EBADFD || fd == -EISDIR)
        return error_set(error, fd, "%s is not a regular file", path);
    return fd < 0 ? error_set_errno(error, fd, "cannot read %s", path) : fd;
}

int mapped_file_open(Trace *trace, int dir_fd, const char *path, Bytes *ret, Error *error) {
    _cleanup_close_ int fd = source_file_open(dir_fd, path, error);
    if (fd < 0)
        return fd;

    int r = ARRAY_RESERVE(&trace->mapped_files, 1) < 0 ? -ENOMEM : map_file(fd, ret);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", path);
    return ARRAY_PUSH(&trace->mapped_files, *ret);
}

int mapped_file_try(Trace *trace, int dir_fd, const char *path, const char *consequence, Bytes *ret,
                    Error *error) {
    int r = mapped_file_open(trace, dir_fd, path, ret, error);
    if (r >= 0 || r == -ENOMEM)
        return r;

    *ret = (Bytes){0};
    r = strings_add(&trace->warnings, "%s, so %s", error->text, consequence);
    return r < 0 ? error_oom(error) : 0;
}
