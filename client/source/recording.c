#include <inttypes.h>

#include "client/decode/decoders.h"
#include "client/source/history.h"
#include "client/source/mapped-file.h"
#include "client/source/off-cpu.h"
#include "client/source/readers.h"
#include "client/trace/switched-off.h"
#include "common/text.h"

/* One of the manifest's files, checked. */
typedef struct Entry {
    const ManifestFile *file;
    Bytes bytes;
    Image *image; /* For a sound file under IMAGES_DIRECTORY. */
} Entry;

typedef ARRAY(Entry) Entries; /* By path. */

bool recording_recognize(int fd) {
    return faccessat(fd, MANIFEST_FILE, F_OK, 0) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const Entry *)a)->file->path, ((const Entry *)b)->file->path);
}

/* An empty entry if the recording has no such file. */
static Entry find_entry(const Entries *entries, const char *path) {
    Entry key = {.file = &(ManifestFile){.path = (char *)path}};
    const Entry *found = ARRAY_SEARCH(entries, &key, compare_entries);

    return found ? *found : (Entry){0};
}

static int verify(const ManifestFile *file, Bytes bytes, Error *error) {
    if (bytes.size != file->size)
        return error_set(error, -EBADMSG, "%s is damaged: it has %zu bytes instead of %" PRIu64,
                         file->path, bytes.size, file->size);
    if (!streq(checksum_of(bytes).text, file->checksum))
        return error_set(error, -EBADMSG, "%s is damaged: its checksum is not the manifest's",
                         file->path);
    return 0;
}

static Image *find_saved_image(const Trace *trace, const ManifestFile *file) {
    const SavedImage *saved =
        ARRAY_FIND(each, &trace->saved_images,
                   each->file->size == file->size && streq(each->file->checksum, file->checksum) &&
                       streq(each->file->path, file->path));

    return saved ? saved->image : NULL;
}

static int load_image(Trace *trace, int dir_fd, const char *directory, Entry *entry, Error *error) {
    _cleanup_(image_freep) Image *image = NULL;

    entry->image = find_saved_image(trace, entry->file);
    if (entry->image)
        return 0;

    _cleanup_close_ int fd = source_file_open(dir_fd, entry->file->path, error);
    if (fd < 0)
        return fd;

    _cleanup_free_ char *file = text_format("%s/%s", directory, entry->file->path);
    int r = file ? image_new(fd, file, &image) : -ENOMEM;
    if (r < 0)
        return error_set_errno(error, r, "cannot map %s", entry->file->path);

    r = verify(entry->file, image_bytes(image), error);
    if (r < 0)
        return r;
    if (ARRAY_PUSH(&trace->images, image) < 0)
        return error_oom(error);

    entry->image = TAKE_PTR(image);
    return ARRAY_PUSH(&trace->saved_images, (SavedImage){entry->file, entry->image}) < 0
               ? error_oom(error)
               : 0;
}

static int load_files(Trace *trace, int dir_fd, const char *directory, Entries *entries,
                      Error *error) {
    ARRAY_FOREACH(file, &trace_newest_process(trace)->manifest->files) {
        bool is_image = skip_prefix(file->path, IMAGES_DIRECTORY "/");
        bool is_needed = !is_image && !streq(file->path, PERF_MAP_FILE);
        Entry entry = {.file = file};

        int r = is_image ? load_image(trace, dir_fd, directory, &entry, error)
                         : mapped_file_open(trace, dir_fd, file->path, &entry.bytes, error) ?: verify(file, entry.bytes, error);
        if (r < 0 && (is_needed || r == -ENOMEM))
            return r;
        if (r < 0 &&
            strings_add(&trace->warnings, "%s; its code goes without names", error->text) < 0)
            return error_oom(error);
        if (r >= 0 && ARRAY_PUSH(entries, entry) < 0)
            return error_oom(error);
    }
    ARRAY_SORT(entries, compare_entries);
    return 0;
}

static int add_address_space(Trace *trace, const Entries *entries, AddressSpace **ret) {
    _cleanup_(array_clear) Regions regions = {0};
    const Manifest *manifest = trace_newest_process(trace)->manifest;

    ARRAY_FOREACH(mapping, &manifest->mappings) {
        Region region = {
            .start = mapping->start,
            .end = mapping->end,
            .offset = mapping->offset,
            .since_ns = mapping->since_ns,
            .path = mapping->path,
            .image = mapping->image ? find_entry(entries, mapping->image).image : NULL,
        };

        if (!region.image)
            region.missing = mapping->image ? "its copy in the recording is damaged"
                                            : (mapping->missing ?: "it was not saved");
        if (ARRAY_PUSH(&regions, region) < 0)
            return -ENOMEM;
    }

    for (const DecoderType *const *decoder = decoders; *decoder; decoder++)
        if ((*decoder)->patch_code && (*decoder)->patch_code(manifest, &regions) < 0)
            return -ENOMEM;

    *ret = trace_add_space(trace, &regions);
    return *ret ? 0 : -ENOMEM;
}

static int add_stream(const Trace *trace, const Entries *entries, const StreamFile *file,
                      TraceThread *thread) {
    _cleanup_free_ char *path = text_format("%s/%s", thread->info->directory, file->name);
    if (!path)
        return -ENOMEM;

    Bytes bytes = find_entry(entries, file->shared ? file->name : path).bytes;
    if (thread_add_stream(thread, file->name, bytes) < 0)
        return -ENOMEM;
    if (bytes.size > 0 && file->whole_from)
        thread->streams.items[thread->streams.count - 1].whole_from_ns =
            file->whole_from(trace, thread);
    return 0;
}

static int add_threads(Trace *trace, const Entries *entries) {
    AddressSpace *space;

    if (add_address_space(trace, entries, &space) < 0 || trace_add_threads(trace, space) < 0 ||
        switched_off_read(trace, space) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(thread, &trace->threads)
        for (const DecoderType *const *decoder = decoders; *decoder; decoder++)
            for (const StreamFile *file = (*decoder)->files; file->name; file++)
                if (add_stream(trace, entries, file, thread) < 0)
                    return -ENOMEM;
    return 0;
}

static int read_switches(Trace *trace, const Entries *entries, Error *error) {
    int r = off_cpu_read(trace, find_entry(entries, SIDEBAND_FILE).bytes);
    if (r == -EBADMSG)
        return error_set(error, r, SIDEBAND_FILE " is damaged: one of its records is cut short");
    return r < 0 ? error_oom(error) : 0;
}

static int read_history(Trace *trace, const Entries *entries, Error *error) {
    int r = history_read(trace, find_entry(entries, HISTORY_FILE).bytes);
    if (r == -EBADMSG)
        return error_set(error, r, HISTORY_FILE " is damaged: its tables cannot be read");
    return r < 0 ? error_oom(error) : 0;
}

static int read_threads(Trace *trace, const Entries *entries, Error *error) {
    if (add_threads(trace, entries) < 0)
        return error_oom(error);
    return manifest_has_history(trace_newest_process(trace)->manifest)
               ? read_history(trace, entries, error)
               : read_switches(trace, entries, error);
}

int recording_read_files(Trace *trace, int dir_fd, const char *path, Error *error) {
    _cleanup_(array_clear) Entries entries = {0};
    TraceProcess *process = trace_newest_process(trace);

    if (trace->options.withholds_program_data)
        array_clear(&process->manifest->trigger.arguments);

    int r = load_files(trace, dir_fd, path, &entries, error);
    if (r < 0)
        return r;

    process->saved_perf_map = find_entry(&entries, PERF_MAP_FILE).bytes;
    if (ARRAY_RESERVE(&trace->threads, process->manifest->threads.count) < 0)
        return error_oom(error);

    /* The threads of earlier recordings are set aside, so that none is taken for one of these. */
    TraceThreads all = TAKE_STRUCT(trace->threads);
    r = read_threads(trace, &entries, error);
    ARRAY_FOREACH(thread, &trace->threads)
        all.items[all.count++] = *thread;
    array_clear(&trace->threads);
    trace->threads = all;
    return r;
}

int recording_read(Trace *trace, int dir_fd, const char *path, Error *error) {
    int r = manifest_load(dir_fd, &trace->manifest, error);

    return r < 0 ? r : recording_read_files(trace, dir_fd, path, error);
}
