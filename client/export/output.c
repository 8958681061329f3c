#include "client/export/output.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"

#define DRAIN_BYTES (256 * KIB)

static int explain(const Output *output, int r, Error *error) {
    return r < 0 ? error_set_errno(error, r, "cannot write %s", output->name) : 0;
}

static int directory_length(const Output *output) {
    return (int)(path_basename(output->path) - output->path);
}

/* A name that is free, in the directory of the file to be replaced. */
static char *name_aside(const Output *output) {
    return text_format("%.*s.ptctl-%d-%" PRIx64, directory_length(output), output->path, getpid(),
                       clock_ns(CLOCK_MONOTONIC));
}

/* A file without a name vanishes even if we are killed, but not every file system has them. */
static int create_aside(Output *output) {
    _cleanup_free_ char *directory = text_format("%.*s.", directory_length(output), output->path);
    _cleanup_free_ char *aside = name_aside(output);
    if (!directory || !aside)
        return -ENOMEM;

    output->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (output->fd >= 0)
        return 0;

    output->fd = open(aside, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (output->fd < 0)
        return negative_errno();

    output->aside = TAKE_PTR(aside);
    return 0;
}

static int open_path(Output *output, const char *path) {
    struct stat old;
    bool exists = stat(path, &old) == 0;

    if (exists && !S_ISREG(old.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->fd < 0 ? negative_errno() : 0;
    }
    if (exists ? access(path, W_OK) < 0 : errno != ENOENT)
        return negative_errno();

    /* As with a shell's `>`, a symbolic link stays one and the file keeps its mode. */
    output->path = exists ? realpath(path, NULL) : strdup(path);
    if (!output->path)
        return negative_errno();

    int r = create_aside(output);
    if (r >= 0 && exists)
        fchmod(output->fd, old.st_mode & ACCESSPERMS); /* Some file systems have no modes. */
    return r;
}

static int start_packing(Output *output, Packing packing) {
    return packing == PACKING_NONE ? 0
                                   : gzip_new(output->fd, packing == PACKING_GZIP_THREADED,
                                              &output->bytes_written, &output->gzip);
}

int output_open_fd(Output *output, int fd, const char *name, Packing packing, Error *error) {
    output->name = name;
    output->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return explain(output, output->fd < 0 ? negative_errno() : start_packing(output, packing),
                   error);
}

int output_open(Output *output, const char *path, Packing packing, Error *error) {
    if (!path)
        return output_open_fd(output, STDOUT_FILENO, "to standard output", packing, error);

    output->name = path;
    int r = open_path(output, path);
    return explain(output, r < 0 ? r : start_packing(output, packing), error);
}

static int flush(Output *output, bool last) {
    if (output->gzip)
        return gzip_write(output->gzip, &output->buffer, last);

    output->bytes_written += output->buffer.count;
    return write_all(output->fd, output->buffer.items, TAKE(output->buffer.count, 0));
}

int output_drain(Output *output, Error *error) {
    return output->buffer.count < DRAIN_BYTES ? 0 : explain(output, flush(output, false), error);
}

int output_hold(Output *output, Error *error) {
    return explain(output, gzip_hold(output->gzip, &output->buffer), error);
}

int output_set_aside(Output *output, Error *error) {
    return explain(output, gzip_set_aside(output->gzip, &output->buffer), error);
}

int output_release(Output *output, Error *error) {
    return explain(output, gzip_release(output->gzip, &output->buffer), error);
}

void output_discard(Output *output) {
    output->buffer.count = 0;
    gzip_discard(output->gzip);
}

/* A link cannot replace a file, so the nameless one is first given a name of its own. */
static int link_aside(Output *output) {
    _cleanup_free_ char *self = text_format("/proc/self/fd/%d", output->fd);
    _cleanup_free_ char *aside = name_aside(output);
    if (!self || !aside)
        return -ENOMEM;
    if (linkat(AT_FDCWD, self, AT_FDCWD, aside, AT_SYMLINK_FOLLOW) < 0)
        return negative_errno();

    output->aside = TAKE_PTR(aside);
    return 0;
}

static int put_in_place(Output *output) {
    int r = output->aside ? 0 : link_aside(output);
    if (r < 0)
        return r;

    /* A network file system may tell of a full disk only on closing. */
    if (close(TAKE_FD(output->fd)) < 0 || rename(output->aside, output->path) < 0)
        return negative_errno();

    free(TAKE_PTR(output->aside));
    return 0;
}

int output_commit(Output *output, Error *error) {
    int r = flush(output, true);

    if (r >= 0 && output->path)
        r = put_in_place(output);
    return explain(output, r, error);
}

void output_clear(Output *output) {
    gzip_free(output->gzip);
    if (output->aside)
        unlink(output->aside);
    closep(&output->fd);
    array_clear(&output->buffer);

    free(output->path);
    free(output->aside);
    *output = OUTPUT_INIT;
}
