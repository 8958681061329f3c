#include "client/export/output.h"

#include <inttypes.h>
#include <isa-l/igzip_lib.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"

#define DRAIN_BYTES (256 * KIB)

struct Gzip {
    struct isal_zstream stream;
    uint8_t workspace[ISAL_DEF_LVL1_DEFAULT];
    uint8_t packed[DRAIN_BYTES];
};

static Gzip *gzip_new(void) {
    Gzip *gzip = malloc(sizeof(*gzip));
    if (!gzip)
        return NULL;

    isal_deflate_init(&gzip->stream);
    gzip->stream.gzip_flag = IGZIP_GZIP;
    gzip->stream.level = 1;
    gzip->stream.level_buf = gzip->workspace;
    gzip->stream.level_buf_size = sizeof(gzip->workspace);
    return gzip;
}

static int explain(const Output *output, int r, Error *error) {
    return r < 0 ? error_set_errno(error, r, "cannot write %s", output->name) : 0;
}

static char *directory_of(const char *path) {
    _cleanup_free_ char *copy = strdup(path);

    return copy ? strdup(dirname(copy)) : NULL;
}

/* A name that is free, in the directory of the file to be replaced. */
static char *name_aside(const Output *output) {
    int directory_length = (int)(path_basename(output->path) - output->path);

    return text_format("%.*s.ptctl-%d-%" PRIx64, directory_length, output->path, getpid(),
                       clock_ns(CLOCK_MONOTONIC));
}

/* A file without a name vanishes even if we are killed, but not every file system has them. */
static int create_aside(Output *output) {
    _cleanup_free_ char *directory = directory_of(output->path);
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

int output_open(Output *output, const char *path, bool gzip, Error *error) {
    output->name = path ?: "to standard output";
    output->gzip = gzip ? gzip_new() : NULL;
    if (gzip && !output->gzip)
        return error_oom(error);
    if (path)
        return explain(output, open_path(output, path), error);

    output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return explain(output, output->fd < 0 ? negative_errno() : 0, error);
}

static int write_out(Output *output, const uint8_t *data, size_t size) {
    output->bytes_written += size;
    return write_all(output->fd, data, size);
}

static int flush(Output *output, bool last) {
    size_t size = TAKE(output->buffer.count, 0);
    if (!output->gzip)
        return write_out(output, output->buffer.items, size);

    struct isal_zstream *stream = &output->gzip->stream;
    stream->next_in = output->buffer.items;
    stream->avail_in = (uint32_t)size;
    stream->end_of_stream = last;
    while (last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0) {
        stream->next_out = output->gzip->packed;
        stream->avail_out = sizeof(output->gzip->packed);
        if (isal_deflate(stream) != COMP_OK)
            return -EINVAL;

        int r = write_out(output, output->gzip->packed, stream->next_out - output->gzip->packed);
        if (r < 0)
            return r;
    }
    return 0;
}

int output_drain(Output *output, Error *error) {
    return output->buffer.count < DRAIN_BYTES ? 0 : explain(output, flush(output, false), error);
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
    if (output->aside)
        unlink(output->aside);
    closep(&output->fd);
    array_clear(&output->buffer);
    free(output->gzip);
    free(output->path);
    free(output->aside);
    *output = OUTPUT_INIT;
}
