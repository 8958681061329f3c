#include "tests/rigs/ptgen/recording.h"

#include <sys/stat.h>

#include "common/io.h"
#include "common/text.h"
#include "proto/manifest.h"

#define CODE_IMAGE IMAGES_DIRECTORY "/jit"

enum { CPU_FAMILY = 6, SAPPHIRE_RAPIDS = 0x8f, SKYLAKE = 0x5e };

static int store(Manifest *manifest, int dir_fd, const char *path, Bytes bytes) {
    _cleanup_close_ int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int r = fd < 0 ? negative_errno() : write_all(fd, bytes.data, bytes.size);
    Checksum checksum = checksum_of(bytes);

    return r < 0 ? r : manifest_add_file(manifest, path, bytes.size, &checksum);
}

static int add_thread(Manifest *manifest, int dir_fd, const RunThread *thread) {
    int r = ARRAY_PUSH(&manifest->threads, (ManifestThread){
                                               .tid = thread->tid,
                                               .start_ns = run_ns(thread->first_tsc),
                                               .end_ns = manifest->frozen_at.ns,
                                           });
    if (r < 0)
        return r;

    ManifestThread *entry = &manifest->threads.items[manifest->threads.count - 1];
    entry->name = strdup(manifest->process.name);
    entry->directory = text_format(THREADS_DIRECTORY "/%d", thread->tid);
    _cleanup_free_ char *path = text_format(THREADS_DIRECTORY "/%d/" PT_FILE, thread->tid);
    if (!entry->name || !entry->directory || !path)
        return -ENOMEM;

    if (mkdirat(dir_fd, entry->directory, 0755) < 0)
        return negative_errno();
    return store(manifest, dir_fd, path, thread->stream);
}

static int add_image(Manifest *manifest, int dir_fd, ManifestMapping *mapping) {
    _cleanup_(unmap_file) Bytes bytes = {0};
    _cleanup_close_ int fd = open(mapping->path, O_RDONLY | O_CLOEXEC);

    int r = fd < 0 ? negative_errno() : map_file(fd, &bytes);
    if (r < 0)
        return text_assign(&mapping->missing, strerror(-r));

    mapping->image = text_format(IMAGES_DIRECTORY "/%s", checksum_of(bytes).text);
    if (!mapping->image)
        return -ENOMEM;
    if (ARRAY_FIND(file, &manifest->files, streq(file->path, mapping->image)))
        return 0;
    return store(manifest, dir_fd, mapping->image, bytes);
}

static int add_mapping(Manifest *manifest, int dir_fd, const ProcessNote *note) {
    int r = ARRAY_PUSH(&manifest->mappings, (ManifestMapping){
                                                .start = note->start,
                                                .end = note->start + note->size,
                                                .offset = note->offset,
                                                .since_ns = run_ns(note->tsc),
                                            });
    if (r < 0)
        return r;

    ManifestMapping *entry = &manifest->mappings.items[manifest->mappings.count - 1];
    r = text_assign(&entry->path, note->path);
    if (r < 0)
        return r;
    return streq(note->path, ANONYMOUS_PATH) ? text_assign(&entry->image, CODE_IMAGE)
                                             : add_image(manifest, dir_fd, entry);
}

static int describe(const Run *run, Manifest *manifest) {
    const Settings *settings = &run->settings;
    uint64_t end_ns = run_ns(run->last_tsc);

    *manifest = (Manifest){
        .version = 1, /* QEMU sees no context switches, so there is no history to write. */
        .session = strdup("ptgen"),
        .reason = strdup("made by ptgen, not by a CPU"),
        .host.name = strdup("ptgen"),
        .host.kernel = strdup("qemu-user"),
        .host.cpu = {strdup("GenuineIntel"), CPU_FAMILY,
                     settings->skylake ? SKYLAKE : SAPPHIRE_RAPIDS},
        .frozen_at = {end_ns, run->last_tsc, end_ns, end_ns},
        .tsc = {.mult = TIME_MULT, .shift = TIME_SHIFT},
        .pt.config = run_config(run),
        .pt.tsc = settings->timing >= TIMING_TSC,
        .pt.mtc = settings->timing >= TIMING_MTC,
        .pt.cyc = settings->timing >= TIMING_CYC,
        .pt.return_compression = !settings->no_return_compression,
        .pt.mtc_period = settings->mtc_period,
        .pt.max_nonturbo_ratio = CPU_BUS_RATIO,
        .pt.tsc_art_numerator = CPU_CRYSTAL_NUMERATOR,
        .pt.tsc_art_denominator = CPU_CRYSTAL_DENOMINATOR,
        .process = {run->pid, run->pid, getuid(), strdup(run->name)},
    };
    if (!manifest->session || !manifest->reason || !manifest->host.name || !manifest->host.kernel ||
        !manifest->host.cpu.vendor || !manifest->process.name)
        return -ENOMEM;

    int r = strings_add(&manifest->engines, "pt");
    if (r >= 0 && settings->filter_end != UINT64_MAX)
        r = ARRAY_PUSH(&manifest->pt.filters,
                       (AddressRange){settings->filter_start, settings->filter_end});
    return r;
}

static int fill(const Run *run, int dir_fd, Manifest *manifest) {
    if (mkdirat(dir_fd, THREADS_DIRECTORY, 0755) < 0 || mkdirat(dir_fd, IMAGES_DIRECTORY, 0755) < 0)
        return negative_errno();

    int r = describe(run, manifest);
    if (r >= 0)
        r = store(manifest, dir_fd, SIDEBAND_FILE, (Bytes){0});
    if (r >= 0 && run->code->committed > 0)
        r = store(manifest, dir_fd, CODE_IMAGE, spool_bytes(run->code));
    for (size_t i = 0; r >= 0 && i < run->threads.count; i++)
        r = add_thread(manifest, dir_fd, &run->threads.items[i]);
    for (size_t i = 0; r >= 0 && i < run->mappings.count; i++)
        r = add_mapping(manifest, dir_fd, run->mappings.items[i]);
    return r;
}

int recording_write(const Run *run, const char *directory, Error *error) {
    _cleanup_(manifest_clear) Manifest manifest = {0};
    _cleanup_close_ int dir_fd = -1;

    if (mkdir(directory, 0755) >= 0)
        dir_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = dir_fd < 0 ? negative_errno() : fill(run, dir_fd, &manifest);
    if (r < 0)
        return error_set_errno(error, r, "cannot write the recording");
    return manifest_save(&manifest, dir_fd, error);
}
