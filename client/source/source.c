#include "client/source/source.h"

#include <fcntl.h>

#include "client/decode/decoders.h"
#include "client/source/jit-names.h"
#include "client/source/mapped-file.h"
#include "client/source/perf-data.h"
#include "client/source/readers.h"
#include "common/text.h"

static int read_trail_file(Trace *trace, const char *path, Error *error) {
    Bytes file;

    int r = mapped_file_open(trace, AT_FDCWD, path, &file, error);
    return r < 0 ? r : trail_file_read(trace, file, error);
}

static int read_source(Trace *trace, int fd, const char *path, Error *error) {
    if (streq(path, "-"))
        return perf_data_read_stream(trace, fd, error);
    if (perf_data_recognize(fd))
        return perf_data_read(trace, fd, error);
    if (recording_recognize(fd))
        return recording_read(trace, fd, path, error);
    if (trail_file_recognize(fd))
        return read_trail_file(trace, path, error);
    if (magic_trace_recognize(fd))
        return magic_trace_read(trace, fd, error);
    if (camtrail_recognize(fd))
        return camtrail_read(trace, path, error);
    return error_set(
        error, -EMEDIUMTYPE,
        "not a recording (a directory with a " MANIFEST_FILE "; `ptctl recordings` "
        "lists them), a PTTRAIL_FILE, a perf.data file, a magic-trace directory or a camtrail file");
}

static int trace_for(const DecodeOptions *options, Trace **ret) {
    if (trace_new(ret) < 0)
        return -ENOMEM;

    (*ret)->options = *options;
    (*ret)->decoders = decoders;
    symbol_pool_set_symfs((*ret)->symbols, options->symfs);
    return 0;
}

int source_open(const char *path, const DecodeOptions *options, Trace **ret, Error *error) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_close_ int fd =
        streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_PATH | O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(error, negative_errno(), "cannot open %s", path);
    if (trace_for(options, &trace) < 0 ||
        !(trace->processes.items[0].path = trace_keep_text(trace, path)))
        return error_oom(error);

    int r = read_source(trace, fd, path, error);
    if (r < 0)
        return error_set(error, r, "%s: %s", streq(path, "-") ? "standard input" : path,
                         error->text);

    r = jit_names_load(trace, error);
    if (r >= 0 && !recording_recognize(fd))
        r = jit_names_load_local(trace, error);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(trace);
    return 0;
}

int sources_open(const Strings *paths, const DecodeOptions *options, Trace **ret, Error *error) {
    _cleanup_(trace_freep) Trace *trace = NULL;

    if (paths->count == 1)
        return source_open(paths->items[0], options, ret, error);
    if (trace_for(options, &trace) < 0)
        return error_oom(error);

    int r = recordings_read(trace, paths, error) ?: jit_names_load(trace, error);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(trace);
    return 0;
}
