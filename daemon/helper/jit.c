/* A worker's dealings with code that the traced process has generated, and with its names. */
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/io.h"
#include "daemon/helper/operations.h"
#include "proto/manifest.h"

/* The bits of an entry in /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)

enum { PAGE_BYTES = 4096, PAGES_AT_ONCE = 4096 };

static int open_without_links(int dir_fd, const char *path, Context *context, Error *error) {
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS,
    };

    context->out.fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
    if (context->out.fd >= 0)
        return 0;
    if (errno == ELOOP)
        return error_set(error, -ELOOP, "%s is a symbolic link", path);
    return error_set_errno(error, negative_errno(), "cannot open %s", path);
}

SERVE(open_tmp, Nothing, Nothing) {
    return open_without_links(context->root_fd, "/tmp", context, error);
}

SERVE(open_perf_map, PerfMapRequest, uint64_t) {
    char name[sizeof("perf--2147483648.map")];
    struct stat status;

    snprintf(name, sizeof(name), PERF_MAP_NAME_FORMAT, request->pid);
    int r = open_without_links(context->in.fd, name, context, error);
    if (r < 0)
        return r;
    if (fstat(context->out.fd, &status) < 0)
        return error_set_errno(error, negative_errno(), "you cannot read it");
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EBADFD, "it is not a regular file");
    if (status.st_uid != request->owner)
        return error_set(error, -EPERM, "it belongs to uid %u, and the process to uid %u",
                         status.st_uid, request->owner);

    *reply = (uint64_t)status.st_size;
    return 0;
}

static int read_piece(int fd, uint64_t offset, size_t size, Buffer *piece) {
    if (ARRAY_RESERVE(piece, size) < 0)
        return -ENOMEM;

    ssize_t n = pread(fd, piece->items, size, (off_t)offset);
    if (n < 0)
        return negative_errno();

    piece->count = (size_t)n;
    return 0;
}

SERVE(read_perf_map, uint64_t, Nothing) {
    _cleanup_close_ int fd = reopen_regular(context->in.fd);

    int r = fd < 0 ? fd : read_piece(fd, *request, PIECE_BYTES, &context->out.bytes);
    return r < 0 ? error_set_errno(error, r, "you cannot read it") : 0;
}

/* Moves `*at` on for as long as its page is in use, or is not, but no further than `end`. */
static int pass_pages(int pagemap_fd, bool in_use, uint64_t *at, uint64_t end) {
    uint64_t entries[PAGES_AT_ONCE];

    while (*at + PAGE_BYTES <= end) {
        size_t count = MIN((end - *at) / PAGE_BYTES, ELEMENTSOF(entries));
        ssize_t n = pread(pagemap_fd, entries, count * sizeof(*entries),
                          (off_t)(*at / PAGE_BYTES * sizeof(*entries)));
        if (n <= 0)
            return n < 0 ? negative_errno() : -ESRCH;

        for (size_t i = 0; i < (size_t)n / sizeof(*entries); i++, *at += PAGE_BYTES)
            if (((entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) != 0) != in_use)
                return 0;
    }
    return 0;
}

/* Reading a page that is not in use would make the kernel give it memory, or a page table. */
static int read_first_run(Context *context, uint64_t start, uint64_t limit, uint64_t *ret_start) {
    _cleanup_close_ int memory_fd = openat(context->thread_fd, "mem", O_RDONLY | O_CLOEXEC);
    _cleanup_close_ int pagemap_fd =
        memory_fd < 0 ? -1 : openat(context->thread_fd, "pagemap", O_RDONLY | O_CLOEXEC);

    int r = pagemap_fd < 0 ? negative_errno() : pass_pages(pagemap_fd, false, &start, limit);
    uint64_t end = *ret_start = start;
    if (r >= 0)
        r = pass_pages(pagemap_fd, true, &end, MIN(limit, start + PIECE_BYTES));
    if (r < 0 || end == start)
        return r;

    r = read_piece(memory_fd, start, end - start, &context->out.bytes);
    return r >= 0 && context->out.bytes.count == 0 ? -ESRCH : r;
}

SERVE(read_pages, Span, uint64_t) {
    int r = read_first_run(context, request->start, request->start + request->size, reply);

    if (r == -EACCES || r == -EPERM)
        return error_set(error, -EACCES,
                         "the kernel does not let you read the process's memory; see "
                         "kernel.yama.ptrace_scope");
    if (r == -ENOENT || r == -ESRCH)
        return error_set(error, -ESRCH, "the process exited while its memory was being read");
    return r < 0 ? error_set_errno(error, r, "cannot read the process's memory") : 0;
}
