#include "client/source/mapped-file.h"

#include "common/io.h"

int mapped_file_open(Trace *trace, int dir_fd, const char *path, Bytes *ret, Error *error) {
    if (ARRAY_RESERVE(&trace->mapped_files, 1) < 0)
        return error_oom(error);

    _cleanup_close_ int path_fd = openat(dir_fd, path, O_PATH | O_CLOEXEC);
    _cleanup_close_ int fd = path_fd < 0 ? negative_errno() : reopen_regular(path_fd);
    int r = fd < 0 ? fd : map_file(fd, ret);

    if (r == -ENOENT && path_fd < 0)
        return error_set(error, r, "%s is missing", path);
    if (r == -EBADFD || r == -EISDIR)
        return error_set(error, r, "%s is not a regular file", path);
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
