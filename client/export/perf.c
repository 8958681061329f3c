/* A recording's PT streams as a perf.data, with the binaries that perf needs beside it. */
#include <limits.h>

#include "client/export/export.h"
#include "client/export/perf-writer.h"
#include "client/timeline/selection.h"
#include "common/io.h"
#include "common/text.h"

/* For code that had no file, or whose path cannot be used. */
#define SPARE_DIRECTORY "/pttrace"

/* One of the recording's images, and the path by which perf knows it. */
typedef struct Binary {
    const char *name; /* In the recording. */
    Bytes bytes;
    char *path;
} Binary;

typedef ARRAY(Binary) Binaries;

static void binaries_clear(Binaries *binaries) {
    ARRAY_FOREACH(binary, binaries)
        free(binary->path);
    array_clear(binaries);
}

static const Binary *find_binary(const Binaries *binaries, const ManifestMapping *mapping) {
    return ARRAY_FIND(binary, binaries, mapping->image && streq(binary->name, mapping->image));
}

/* It must stay inside the directory of binaries, and not be one that perf takes for no file. */
static bool is_usable(const Binaries *binaries, const char *path) {
    static const char *const spoilers[] = {"//",        "/../", "/./", "/anon_hugepage",
                                           "/dev/zero", "/SYSV"};
    const char *name = path_basename(path);

    for (size_t i = 0; i < ELEMENTSOF(spoilers); i++)
        if (strstr(path, spoilers[i]))
            return false;
    if (ARRAY_FIND(binary, binaries, streq(binary->path, path)))
        return false;
    return *path == '/' && !skip_prefix(path, SPARE_DIRECTORY "/") && name[strspn(name, ".")] &&
           strlen(name) <= NAME_MAX && strlen(path) < PATH_MAX / 2;
}

static int list_binaries(const Trace *trace, Binaries *binaries) {
    ARRAY_FOREACH(mapping, &trace->manifest.mappings)
        ARRAY_FOREACH(image, &trace->images) {
            if (!mapping->image ||
                !streq(path_basename(image_file(*image)), path_basename(mapping->image)) ||
                find_binary(binaries, mapping))
                continue;

            char *path = is_usable(binaries, mapping->path)
                             ? strdup(mapping->path)
                             : text_format(SPARE_DIRECTORY "/anonymous-%zu", binaries->count);
            if (!path ||
                ARRAY_PUSH(binaries, (Binary){mapping->image, image_bytes(*image), path}) < 0) {
                free(path);
                return -ENOMEM;
            }
        }
    return 0;
}

/* perf has 32 bits for the factor. What that rounds off is made up for at the recording's end. */
static TscConversion narrow_conversion(const Manifest *manifest) {
    TscConversion narrow = {0, manifest->tsc.mult, manifest->tsc.shift};
    uint64_t tsc = manifest->frozen_at.tsc;

    for (; narrow.shift > 31 || (narrow.mult > UINT32_MAX && narrow.shift > 0); narrow.shift--)
        narrow.mult >>= 1;
    narrow.zero = tsc_to_ns(&manifest->tsc, tsc) - tsc_to_ns(&narrow, tsc);
    return narrow;
}

static PtInfo describe_pt(const Manifest *manifest) {
    TscConversion conversion = narrow_conversion(manifest);

    return (PtInfo){
        .time_shift = conversion.shift,
        .time_mult = conversion.mult ?: 1, /* perf divides by it. */
        .time_zero = conversion.zero,
        .has_time_zero = manifest->pt.tsc && conversion.mult > 0,
        .snapshots = true,
        .art_numerator = manifest->pt.tsc_art_numerator,
        .art_denominator = manifest->pt.tsc_art_denominator,
        .nonturbo_ratio = manifest->pt.max_nonturbo_ratio,
    };
}

static int write_records(const Trace *trace, const Binaries *binaries, FILE *file, bool pipe) {
    const Manifest *manifest = &trace->manifest;
    uint32_t pid = (uint32_t)manifest->process.pid, buffers = 0;
    PerfWriter writer;

    perf_writer_begin(&writer, file, pipe, manifest->pt.config, false);
    ARRAY_FOREACH(binary, binaries)
        perf_write_build_id(&writer, binary->path, binary->bytes);
    perf_write_pt_info(&writer, describe_pt(manifest));

    ARRAY_FOREACH(thread, &trace->threads)
        perf_write_comm(&writer, 0, thread->info->name ?: "",
                        (PerfStamp){pid, (uint32_t)thread->info->tid});
    ARRAY_FOREACH(mapping, &manifest->mappings) {
        const Binary *binary = find_binary(binaries, mapping);

        perf_write_mapping(&writer, mapping->start, mapping->end - mapping->start, mapping->offset,
                           binary ? binary->path : mapping->path,
                           (PerfStamp){pid, pid, mapping->since_ns});
    }
    ARRAY_FOREACH(thread, &trace->threads)
        if (thread_stream(thread, PT_FILE).size > 0)
            perf_write_chunk(&writer,
                             (PerfChunk){0, manifest->frozen_at.tsc, buffers++,
                                         (uint32_t)thread->info->tid, UINT32_MAX},
                             thread_stream(thread, PT_FILE));
    return perf_writer_finish(&writer);
}

static int write_data(const Trace *trace, const Binaries *binaries, Output *output, Error *error) {
    _cleanup_close_ int fd = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    _cleanup_fclose_ FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    int r = file ? write_records(trace, binaries, file, !output->path) : negative_errno();
    if (file)
        TAKE_FD(fd);
    if (r < 0)
        return error_set_errno(error, r, "cannot write %s", output->name);

    if (output->path)
        output->bytes_written = (uint64_t)lseek(output->fd, 0, SEEK_END);
    return 0;
}

static int copy_binary(const Binary *binary, const char *root, Error *error) {
    _cleanup_(output_clear) Output copy = OUTPUT_INIT;
    _cleanup_free_ char *path = text_format("%s%s", root, binary->path);
    _cleanup_free_ char *directory =
        path ? strndup(path, (size_t)(path_basename(path) - path - 1)) : NULL;
    if (!directory)
        return error_oom(error);

    int r = make_directories(directory, 0777);
    if (r < 0)
        return error_set_errno(error, r, "cannot create %s", directory);

    r = output_open(&copy, path, PACKING_NONE, error);
    if (r < 0)
        return r;

    r = write_all(copy.fd, binary->bytes.data, binary->bytes.size);
    return r < 0 ? error_set_errno(error, r, "cannot write %s", path) : output_commit(&copy, error);
}

static int copy_binaries(Trace *trace, const Binaries *binaries, const Output *output,
                         Error *error) {
    _cleanup_free_ char *root = text_format("%s.symfs", output->name);
    if (!root)
        return error_oom(error);

    ARRAY_FOREACH(binary, binaries) {
        int r = copy_binary(binary, root, error);
        if (r < 0)
            return r;
    }
    if (strings_add(&trace->warnings,
                    "the binaries are beside it: perf script -i %s --symfs %s --call-trace",
                    output->name, root) < 0)
        return error_oom(error);
    return 0;
}

static int select_threads(Trace *trace, Error *error) {
    _cleanup_(selection_clear) Selection selection = {0};
    const DecodeOptions *options = &trace->options;

    if (trace->processes.count > 1)
        return error_set(error, -EINVAL, "--format perf takes one recording at a time");
    if (trace->manifest.files.count == 0 || !strings_contain(&trace->manifest.engines, "pt"))
        return error_set(
            error, -EMEDIUMTYPE,
            "--format perf needs a recording of the pt engine; --format folded and svg take any source");
    if (options->from.anchor != NOT_GIVEN || options->to.anchor != NOT_GIVEN ||
        options->min_duration_ns > 0)
        return error_set(
            error, -EINVAL,
            "--format perf copies whole streams, so --from, --to and --min-duration do not apply; perf script has --time");
    return selection_init(&selection, trace, NULL, error);
}

int perf_export(Trace *trace, Output *output, Error *error) {
    _cleanup_(binaries_clear) Binaries binaries = {0};

    int r = select_threads(trace, error);
    if (r < 0)
        return r;
    if (list_binaries(trace, &binaries) < 0 ||
        (trace->manifest.probes.count > 0 &&
         strings_add(&trace->warnings,
                     "perf knows nothing of a trigger's probes, and may lose its way at each hit") <
             0))
        return error_oom(error);

    r = write_data(trace, &binaries, output, error);
    if (r >= 0 && output->path)
        r = copy_binaries(trace, &binaries, output, error);
    return r < 0 ? r : output_commit(output, error);
}
