#include "client/source/splice.h"

#include "common/io.h"
#include "common/text.h"

/* Not /tmp by choice, as that is often memory. */
static const char *temporary_directory(void) {
    const char *chosen = getenv("TMPDIR");

    if (chosen && *chosen)
        return chosen;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static int create_unlinked(FILE **ret) {
    _cleanup_free_ char *path = text_format("%s/ptctl-XXXXXX", temporary_directory());
    if (!path)
        return -ENOMEM;

    _cleanup_close_ int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0)
        return negative_errno();

    *ret = fdopen(fd, "w");
    if (!*ret)
        return negative_errno();
    TAKE_FD(fd);
    return 0;
}

static void put(Splice *splice, Bytes bytes) {
    if (splice->result >= 0 && bytes.size > 0 &&
        fwrite(bytes.data, bytes.size, 1, splice->file) != 1)
        splice->result = negative_errno();
}

void splice_clear(Splice *splice) {
    fclosep(&splice->file);
    *splice = (Splice){0};
}

void splice_copy(Splice *splice, Bytes bytes) {
    if (bytes.size == 0)
        return;

    if (!splice->file && splice->result >= 0)
        splice->result = create_unlinked(&splice->file);
    put(splice, TAKE_STRUCT(splice->only));
    put(splice, bytes);
}

void splice_refer(Splice *splice, Bytes bytes) {
    if (!splice->file && splice->only.size == 0)
        splice->only = bytes;
    else
        splice_copy(splice, bytes);
}

int map_for_trace(Trace *trace, int fd, Bytes *ret) {
    int r = ARRAY_RESERVE(&trace->mapped_files, 1);

    if (r >= 0)
        r = map_file(fd, ret);
    return r < 0 ? r : ARRAY_PUSH(&trace->mapped_files, *ret);
}

int splice_finish(Splice *splice, Trace *trace, Bytes *ret, Error *error) {
    int r = splice->result;

    *ret = splice->only;
    if (r >= 0 && splice->file)
        r = fflush(splice->file) != 0 ? negative_errno()
                                      : map_for_trace(trace, fileno(splice->file), ret);
    splice_clear(splice);
    if (r < 0)
        return error_set_errno(error, r, "cannot use a temporary file in %s (TMPDIR moves it)",
                               temporary_directory());
    return 0;
}
