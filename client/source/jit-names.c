#include "client/source/jit-names.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/quantity.h"

#define MAX_MAP_BYTES GIB

/* Names one space, or all if `only` is NULL. */
static int use_map(Trace *trace, Bytes text, const char *path, AddressSpace *only, Error *error) {
    _cleanup_(perf_map_freep) PerfMap *map = NULL;
    BadLines bad;

    if (perf_map_parse(text, &map, &bad) < 0 || ARRAY_PUSH(&trace->perf_maps, map) < 0)
        return error_oom(error);

    PerfMap *kept = TAKE_PTR(map);
    ARRAY_FOREACH(space, &trace->spaces)
        if (!only || *space == only)
            address_space_use_perf_map(*space, kept);

    if (bad.count > 0 &&
        strings_add(&trace->warnings,
                    "%s: skipped %zu line%s not of the form 'START SIZE NAME', first at line %zu",
                    path, bad.count, bad.count == 1 ? "" : "s", bad.first) < 0)
        return error_oom(error);
    return 0;
}

/* A copy, since the file may be a pipe, or be cut by a compiler that starts again. */
static int read_map(Trace *trace, int fd, const char *path, AddressSpace *only, Error *error) {
    _cleanup_(array_clear) Buffer text = {0};
    struct stat status;

    bool too_large = fstat(fd, &status) == 0 && (uint64_t)status.st_size > MAX_MAP_BYTES;
    int r = too_large ? -EFBIG : read_to_end(fd, MAX_MAP_BYTES, &text);
    if (r == -EFBIG)
        return error_set(error, r, "the perf map %s is over the limit of %s", path,
                         format_size(MAX_MAP_BYTES).text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the perf map %s", path);
    if (ARRAY_PUSH(&trace->buffers, text) < 0)
        return error_oom(error);

    Buffer kept = TAKE_STRUCT(text);
    return use_map(trace, buffer_bytes(&kept), path, only, error);
}

static int use_saved_maps(Trace *trace, Error *error) {
    ARRAY_FOREACH(process, &trace->processes)
        if (process->saved_perf_map.size > 0 &&
            use_map(trace, process->saved_perf_map, PERF_MAP_FILE, process->space, error) < 0)
            return -ENOMEM;
    return 0;
}

int jit_names_load(Trace *trace, Error *error) {
    const char *path = trace->options.perf_map;

    if (!path)
        return use_saved_maps(trace, error);

    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_set_errno(error, negative_errno(), "cannot open the perf map %s", path);
    return read_map(trace, fd, path, NULL, error);
}

/* Anyone can put a file of that name there. */
static int load_local(Trace *trace, const TraceThread *thread, Error *error) {
    char path[sizeof("/tmp/perf--2147483648.map")];
    struct stat status;

    snprintf(path, sizeof(path), "/tmp/" PERF_MAP_NAME_FORMAT, thread->pid);
    _cleanup_close_ int path_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (path_fd < 0 || fstat(path_fd, &status) < 0)
        return 0;
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return error_set(error, -EPERM,
                         "%s is not a regular file of yours; to use it, give it as --perf-map",
                         path);

    _cleanup_close_ int fd = reopen_regular(path_fd);
    if (fd < 0)
        return error_set_errno(error, fd, "cannot open the perf map %s", path);
    return read_map(trace, fd, path, thread->space, error);
}

int jit_names_load_local(Trace *trace, Error *error) {
    ARRAY_FOREACH(thread, &trace->threads) {
        if (!thread->space || address_space_has_perf_map(thread->space) ||
            load_local(trace, thread, error) >= 0)
            continue;
        if (strings_add(&trace->warnings, "%s", error->text) < 0)
            return error_oom(error);
    }
    return 0;
}
