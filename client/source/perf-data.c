#include "client/source/perf-data.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "client/source/foreign-images.h"
#include "client/source/mapped-file.h"
#include "client/source/perf-aux.h"
#include "client/source/perf-kcore.h"
#include "client/source/perf-tasks.h"
#include "client/source/splice.h"
#include "common/io.h"
#include "common/text.h"

/* Where the records are if perf has written a directory. */
#define RECORDS_FILE "data"

enum { MAGIC_BYTES = sizeof(PERF_MAGIC) - 1 };

/* A task that left packets. These are in the order of the manifest's threads. */
typedef struct Traced {
    const Task *task;
    Bytes stream;
} Traced;

typedef struct Import {
    Trace *trace;
    int dir_fd; /* Negative if there is only the file. */
    PerfFile file;
    PerfTasks tasks;
    ForeignImages images;
    Regions kernel;
    ARRAY(Traced) traced;
} Import;

static void import_clear(Import *import) {
    array_clear(&import->traced);
    array_clear(&import->kernel);
    foreign_images_clear(&import->images);
    perf_tasks_clear(&import->tasks);
    perf_file_clear(&import->file);
}

static int deal_out_packets(Import *import, Error *error) {
    _cleanup_(array_clear) AuxRuns runs = {0};

    int r = perf_aux_join(&import->file, import->trace, &runs, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(run, &runs) {
        Schedule *schedule = perf_tasks_schedule(&import->tasks, run->buffer, run->tid);

        if (!schedule || pt_split(&import->trace->manifest, schedule, run->bytes) < 0)
            return error_oom(error);
    }
    ARRAY_FOREACH(schedule, &import->tasks.schedules)
        if (pt_split_finish(*schedule, import->file.incomplete) < 0)
            return error_oom(error);
    return 0;
}

static int list_thread(Import *import, Task *task, Error *error) {
    Manifest *manifest = &import->trace->manifest;
    ManifestThread info = {task->tid, .end_ns = task->end_ns ?: import->file.end_ns};
    Traced traced = {task};

    if (import->file.per_cpu && import->file.timed)
        share_sort(&task->share);

    int r = share_join(&task->share, import->trace, &traced.stream, &info.start_ns, error);
    if (r < 0 || traced.stream.size == 0)
        return r;

    info.end_ns = MAX(info.end_ns, info.start_ns);
    if (ARRAY_PUSH(&import->traced, traced) < 0 || ARRAY_PUSH(&manifest->threads, info) < 0 ||
        text_assign(&manifest->threads.items[manifest->threads.count - 1].name, task->name ?: "") <
            0)
        return error_oom(error);
    return 0;
}

static int add_region(Import *import, const TimedMapping *timed, Regions *regions) {
    const PerfMmap *mapping = &timed->mapping;
    Region region = {mapping->start, mapping->start + mapping->size, mapping->offset,
                     timed->since_ns, .path = mapping->path};
    Bytes build_id = mapping->build_id.size > 0 ? mapping->build_id
                                                : perf_file_build_id(&import->file, mapping->path);

    /* Old kernels report its address there. */
    if (streq(region.path, "[vdso]"))
        region.offset = 0;
    if (foreign_images_resolve(&import->images, &region, build_id) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(regions, region);
}

/* Appends the mappings that a process inherited or made, oldest first. */
static int add_regions(Import *import, const Process *process, Regions *regions) {
    _cleanup_(array_clear) ARRAY(const TimedMapping *) newest_first = {0};

    for (size_t n = process->mappings.count; process;
         n = process->n_inherited, process = process->parent)
        while (n > 0)
            if (ARRAY_PUSH(&newest_first, &process->mappings.items[--n]) < 0)
                return -ENOMEM;

    for (size_t n = newest_first.count; n > 0; n--)
        if (add_region(import, newest_first.items[n - 1], regions) < 0)
            return -ENOMEM;
    return 0;
}

static int build_space(Import *import, Process *process) {
    _cleanup_(array_clear) Regions regions = {0};
    Trace *trace = import->trace;

    ARRAY_FOREACH(region, &import->kernel)
        if (ARRAY_PUSH(&regions, *region) < 0)
            return -ENOMEM;
    if (add_regions(import, process, &regions) < 0)
        return -ENOMEM;

    process->space = trace_add_space(trace, &regions);
    return process->space ? 0 : -ENOMEM;
}

static int fill_thread(Import *import, TraceThread *thread) {
    const ManifestThread *info = thread->info;
    const Traced *traced = &import->traced.items[info - import->trace->manifest.threads.items];
    Process *process = traced->task->process;

    if (!process->space && build_space(import, process) < 0)
        return -ENOMEM;

    thread->pid = process->pid;
    thread->space = process->space;
    if (thread_add_stream(thread, PT_FILE, traced->stream) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(off, &traced->task->off_cpu) {
        OffCpu within = {MAX(off->from_ns, info->start_ns), MIN(off->to_ns, info->end_ns),
                         off->state};

        if (within.from_ns < within.to_ns && ARRAY_PUSH(&thread->off_cpu, within) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool runs_same_kernel(const Host *host) {
    struct utsname here;

    return host->kernel && uname(&here) == 0 && streq(host->kernel, here.release);
}

/* Outputs name one process, so the oldest stands for all. */
static int describe(Import *import) {
    Manifest *manifest = &import->trace->manifest;
    const Task *oldest = import->traced.items[0].task;

    manifest->process.pid = manifest->process.inner_pid = oldest->process->pid;
    manifest->frozen_at.ns = import->file.end_ns;
    if (text_assign(&manifest->process.name, oldest->name ?: "") < 0)
        return -ENOMEM;
    return strings_add(&manifest->engines, "pt");
}

static int warn_of_doubts(const Import *import) {
    Strings *warnings = &import->trace->warnings;
    int r = 0;

    if (import->tasks.n_damaged > 0)
        r = strings_add(warnings, "the file is damaged: %zu of its records make no sense",
                        import->tasks.n_damaged);
    if (r >= 0 && import->file.per_cpu && !import->tasks.has_switches)
        r = strings_add(warnings, "the file is per-CPU but has no %s, so threads may be mixed up",
                        import->file.timed ? "context switches" : "timestamps");
    return r;
}

static int build_trace(Import *import) {
    Trace *trace = import->trace;

    import->images = (ForeignImages){trace, runs_same_kernel(&trace->manifest.host)};
    if (describe(import) < 0 || warn_of_doubts(import) < 0 ||
        (import->file.has_kernel && perf_kcore_read(trace, import->dir_fd, &import->kernel) < 0) ||
        trace_add_threads(trace, NULL) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(thread, &trace->threads)
        if (fill_thread(import, thread) < 0)
            return -ENOMEM;
    return 0;
}

static bool has_magic(const void *data, size_t size) {
    return size >= MAGIC_BYTES && memcmp(data, PERF_MAGIC, MAGIC_BYTES) == 0;
}

static int refuse(size_t size, Error *error) {
    return error_set(error, -EMEDIUMTYPE, "%s, and only perf.data can be read from a stream",
                     size == 0 ? "it is empty" : "it is not perf.data");
}

int perf_data_parse(Trace *trace, Bytes input, int dir_fd, Error *error) {
    _cleanup_(import_clear) Import import = {trace, dir_fd};

    if (!has_magic(input.data, input.size))
        return refuse(input.size, error);

    int r = perf_file_parse(&import.file, input, trace, error);
    if (r < 0)
        return r;
    if (perf_tasks_replay(&import.tasks, &import.file) < 0)
        return error_oom(error);

    r = deal_out_packets(&import, error);
    for (size_t i = 0; r >= 0 && i < import.tasks.tasks.count; i++)
        r = list_thread(&import, import.tasks.tasks.items[i], error);
    if (r < 0)
        return r;

    if (import.traced.count == 0)
        return error_set(
            error, -ENODATA,
            "perf.data holds too little Intel PT to decode: no thread ran after a PSB");
    return build_trace(&import) < 0 ? error_oom(error) : 0;
}

static int spool(Trace *trace, int fd, Bytes *ret, Error *error) {
    _cleanup_(splice_clear) Splice copy = {0};
    uint8_t block[64 * KIB];

    ssize_t n = read_all(fd, block, MAGIC_BYTES);
    if (n >= 0 && !has_magic(block, (size_t)n))
        return refuse((size_t)n, error);

    for (; n > 0 && copy.result >= 0; n = read_all(fd, block, sizeof(block)))
        splice_copy(&copy, (Bytes){block, (size_t)n});
    return n < 0 ? error_set_errno(error, (int)n, "cannot read it")
                 : splice_finish(&copy, trace, ret, error);
}

int perf_data_read_stream(Trace *trace, int fd, Error *error) {
    Bytes input = {0};

    if (isatty(fd))
        return error_set(error, -EINVAL, "will not read perf.data from a terminal");

    bool mapped = lseek(fd, 0, SEEK_CUR) == 0 && map_for_trace(trace, fd, &input) >= 0;
    int r = mapped ? 0 : spool(trace, fd, &input, error);
    return r < 0 ? r : perf_data_parse(trace, input, -1, error);
}

static bool is_perf_file(int path_fd) {
    _cleanup_close_ int fd = reopen_regular(path_fd);
    char magic[MAGIC_BYTES];

    return fd >= 0 && read_all(fd, magic, sizeof(magic)) == sizeof(magic) &&
           has_magic(magic, sizeof(magic));
}

static bool is_perf_directory(int path_fd) {
    _cleanup_close_ int records_fd = openat(path_fd, RECORDS_FILE, O_PATH | O_CLOEXEC);

    return records_fd >= 0 && is_perf_file(records_fd);
}

bool perf_data_recognize(int path_fd) {
    struct stat status;

    return is_perf_file(path_fd) || is_perf_directory(path_fd) ||
           (fstat(path_fd, &status) == 0 && S_ISFIFO(status.st_mode));
}

static int read_directory(Trace *trace, int dir_fd, Error *error) {
    Bytes input;

    int r = mapped_file_open(trace, dir_fd, RECORDS_FILE, &input, error);
    return r < 0 ? r : perf_data_parse(trace, input, dir_fd, error);
}

int perf_data_read(Trace *trace, int path_fd, Error *error) {
    if (is_perf_directory(path_fd))
        return read_directory(trace, path_fd, error);

    _cleanup_free_ char *path = text_format("/proc/self/fd/%d", path_fd);
    if (!path)
        return error_oom(error);

    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_set_errno(error, negative_errno(), "cannot read it");
    return perf_data_read_stream(trace, fd, error);
}
