#include "daemon/store/usage.h"

#include <sys/stat.h>

#include "common/hash.h"
#include "common/io.h"
#include "common/text.h"
#include "proto/manifest.h"

struct SharedFile {
    FileSize size;
    unsigned refs;
    unsigned pins; /* How many of the references are pinned. */
    ImageName name;
    UT_hash_handle hh;
};

static int measure(int parent_fd, const char *name, bool in_images, Footprint *footprint) {
    struct stat status;

    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : negative_errno();

    FileSize file = {status.st_ino, (uint64_t)status.st_blocks * S_BLKSIZE};
    if (!S_ISDIR(status.st_mode) && (in_images || status.st_nlink > 1)) {
        footprint->shares_data |= !in_images;
        return ARRAY_PUSH(&footprint->shared, file);
    }
    footprint->own_bytes += file.bytes;
    if (!S_ISDIR(status.st_mode))
        return 0;

    _cleanup_(closedirp) DIR *dir = opendir_at(parent_fd, name);
    int r = dir || errno == ENOENT ? 0 : negative_errno();
    for (const char *child; r >= 0 && dir && (child = dir_next(dir));)
        r = measure(dirfd(dir), child, streq(name, IMAGES_DIRECTORY), footprint);
    return r;
}

int footprint_measure(int parent_fd, const char *name, Footprint *ret) {
    return measure(parent_fd, name, false, ret);
}

void stored_recording_clear(StoredRecording *recording) {
    free(recording->name);
    array_clear(&recording->footprint.shared);
}

void usage_clear(DiskUsage *usage) {
    SharedFile *file = usage->shared;

    HASH_CLEAR(hh, usage->shared);
    while (file)
        free(TAKE(file, file->hh.next));
    ARRAY_FOREACH(recording, &usage->recordings)
        stored_recording_clear(recording);
    array_clear(&usage->recordings);
    array_clear(&usage->unused);
}

static SharedFile *find_file(const DiskUsage *usage, uint64_t inode) {
    SharedFile *file;

    HASH_FIND(hh, usage->shared, &inode, sizeof(inode), file);
    return file;
}

/* The latest size counts, as a file can be edited and an inode's number can be reused. */
static int ref_file(DiskUsage *usage, FileSize size) {
    SharedFile *file = find_file(usage, size.inode);

    if (!file) {
        _cleanup_free_ SharedFile *added = malloc(sizeof(*added));
        if (!added)
            return -ENOMEM;

        *added = (SharedFile){{size.inode}};
        HASH_ADD(hh, usage->shared, size.inode, sizeof(size.inode), added);
        if (!HASH_WAS_ADDED(added))
            return -ENOMEM;
        file = TAKE_PTR(added);
    }

    uint64_t growth = size.bytes - TAKE(file->size.bytes, size.bytes); /* Wraps if it shrank. */
    usage->bytes += growth;
    usage->pinned_bytes += file->pins > 0 ? growth : 0;
    file->refs++;
    return 0;
}

static void unref_file(DiskUsage *usage, uint64_t inode) {
    SharedFile *file = find_file(usage, inode);

    if (--file->refs > 0)
        return;
    if (*file->name.text) /* Without memory, it stays on disk until the next start. */
        (void)ARRAY_PUSH(&usage->unused, (UnusedImage){inode, file->name});
    usage->bytes -= file->size.bytes;
    HASH_DEL(usage->shared, file); // NOLINT(clang-analyzer-*): it cannot follow uthash
    free(file);
}

static void pin_file(DiskUsage *usage, uint64_t inode, bool pin) {
    SharedFile *file = find_file(usage, inode);

    if (pin && file->pins++ == 0)
        usage->pinned_bytes += file->size.bytes;
    if (!pin && --file->pins == 0)
        usage->pinned_bytes -= file->size.bytes;
}

void usage_set_pins(DiskUsage *usage, StoredRecording *recording, unsigned pins) {
    uint64_t bytes = recording->footprint.own_bytes;

    if ((TAKE(recording->pins, pins) > 0) == (pins > 0))
        return;
    usage->pinned_bytes += pins > 0 ? bytes : -bytes;
    ARRAY_FOREACH(file, &recording->footprint.shared)
        pin_file(usage, file->inode, pins > 0);
}

int usage_add(DiskUsage *usage, StoredRecording *recording) {
    const Footprint *footprint = &recording->footprint;

    if (ARRAY_RESERVE(&usage->recordings, 1) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < footprint->shared.count; i++)
        if (ref_file(usage, footprint->shared.items[i]) < 0) {
            while (i-- > 0)
                unref_file(usage, footprint->shared.items[i].inode);
            return -ENOMEM;
        }
    usage->bytes += footprint->own_bytes;

    size_t place = ARRAY_COUNT_UP_TO(&usage->recordings, made_ns, recording->made_ns);
    StoredRecording *at = usage->recordings.items + place;
    memmove(at + 1, at, (usage->recordings.count++ - place) * sizeof(*at));
    *at = TAKE_STRUCT(*recording);
    usage_set_pins(usage, at, TAKE(at->pins, 0));
    return 0;
}

void usage_remove(DiskUsage *usage, StoredRecording *recording) {
    usage_set_pins(usage, recording, 0);
    ARRAY_FOREACH(file, &recording->footprint.shared)
        unref_file(usage, file->inode);
    usage->bytes -= recording->footprint.own_bytes;
    stored_recording_clear(recording);
    ARRAY_REMOVE(&usage->recordings, (size_t)(recording - usage->recordings.items), 1);
}

/* Newest first, as it is new recordings that are pinned and unpinned. */
StoredRecording *usage_find(const DiskUsage *usage, const char *name) {
    for (size_t i = usage->recordings.count; i-- > 0;)
        if (streq(usage->recordings.items[i].name, name))
            return &usage->recordings.items[i];
    return NULL;
}

StoredRecording *usage_oldest_unpinned(const DiskUsage *usage) {
    ARRAY_FOREACH(recording, &usage->recordings)
        if (recording->pins == 0)
            return recording;
    return NULL;
}

int usage_hold_image(DiskUsage *usage, FileSize file) {
    int r = ref_file(usage, file);

    if (r >= 0)
        pin_file(usage, file.inode, true);
    return r;
}

void usage_release_image(DiskUsage *usage, uint64_t inode) {
    pin_file(usage, inode, false);
    unref_file(usage, inode);
}

bool usage_name_image(DiskUsage *usage, uint64_t inode, const ImageName *name) {
    SharedFile *file = find_file(usage, inode);

    if (file)
        file->name = *name;
    return file;
}
