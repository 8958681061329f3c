#include "client/decode/trail/camtrail-decoder.h"
#include "client/source/mapped-file.h"
#include "client/source/readers.h"
#include "common/io.h"
#include "common/text.h"

/* camtrail notes no ids, and viewers take 0 for the kernel's idle task. */
enum { MADE_UP_PID = 1 };

bool camtrail_recognize(int fd) {
    _cleanup_close_ int file_fd = reopen_regular(fd);
    _cleanup_(unmap_file) Bytes file = {0};

    return file_fd >= 0 && map_file(file_fd, &file) >= 0 && camtrail_is_plausible(file);
}

static int add_thread(Trace *trace, const char *name) {
    Manifest *manifest = &trace->manifest;

    manifest->process.pid = MADE_UP_PID;
    if (text_assign(&manifest->process.name, name) < 0 ||
        ARRAY_PUSH(&manifest->threads, (ManifestThread){MADE_UP_PID}) < 0 ||
        text_assign(&manifest->threads.items[0].name, name) < 0)
        return -ENOMEM;
    return trace_add_threads(trace, NULL);
}

/* If `path` is a link, the index may lie beside either end of it. */
static char *index_path_for(const char *path) {
    _cleanup_free_ char *beside = text_format("%s.idx", path), *target = realpath(path, NULL);

    if (beside && target && access(beside, F_OK) < 0)
        return text_format("%s.idx", target);
    return TAKE_PTR(beside);
}

int camtrail_read(Trace *trace, const char *path, Error *error) {
    _cleanup_free_ char *index_path = index_path_for(path);
    Bytes records, index = {0};

    if (!index_path || add_thread(trace, path_basename(path)) < 0)
        return error_oom(error);

    trace->off_cpu_unknown = true;
    int r = mapped_file_open(trace, AT_FDCWD, path, &records, error);
    if (r >= 0)
        r = mapped_file_try(trace, AT_FDCWD, index_path, "functions go by number", &index, error);
    if (r >= 0 && (thread_add_stream(trace->threads.items, CAMTRAIL_RECORDS, records) < 0 ||
                   thread_add_stream(trace->threads.items, CAMTRAIL_INDEX, index) < 0))
        return error_oom(error);
    return r;
}
