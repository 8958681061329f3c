/* The binaries behind a code map's mappings. */
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/process/code-map.h"

enum { MAX_FILES = 4096 };

static void forget_file(MappedFile *file) {
    image_unref(file->image);
    free(file->missing);
}

/* The vDSO is the one file without an inode. A 32-bit process has another than ours. */
static bool has_file(const Mapping *mapping) {
    return mapping_is_vdso(mapping) ? mapping->start > UINT32_MAX : !mapping_is_generated(mapping);
}

/* The number of the newest version among the first `count` files, or 0. */
static uint32_t find_version(const CodeMap *map, size_t count, const Mapping *mapping) {
    for (; count > 0 && has_file(mapping); count--)
        if (map->files.items[count - 1].device == mapping->device &&
            map->files.items[count - 1].inode == mapping->inode)
            return (uint32_t)count;
    return 0;
}

static MappedFile *file_numbered(const CodeMap *map, uint32_t number) {
    return number ? &map->files.items[number - 1] : NULL;
}

const MappedFile *code_map_newest_file(const CodeMap *map, const Mapping *mapping) {
    return file_numbered(map, find_version(map, map->files.count, mapping));
}

/* These say nothing about the file, so it is tried again next time. */
static bool is_passing(int code) {
    return code == -EMFILE || code == -ENFILE || code == -ENOMEM || code == -EPIPE;
}

/* A binary that cannot be had costs only its names. One that hung a worker fails this request. */
static int give_up(MappedFile *file, const Mapping *mapping, int code, const Worker *worker,
                   Error *error) {
    if (!is_passing(code)) {
        image_unref(TAKE_PTR(file->image));
        if (text_assign(&file->missing, error->text) < 0)
            return error_oom(error);
    }
    if (is_passing(code) || worker_is_lost(worker))
        return error_set(error, code, "cannot read %s: %s", mapping->path, error->text);
    return 0;
}

static int add_file(CodeMap *map, MappedFile *file) {
    if (map->files.count == MAX_FILES || ARRAY_RESERVE(&map->files, 1) < 0 || !map->files.items)
        return -ENOMEM;

    map->files.items[map->files.count++] = TAKE_STRUCT(*file);
    return 0;
}

int code_map_inherit(CodeMap *map, const CodeMap *parent, uint64_t forked_ns) {
    ARRAY_FOREACH(theirs, &parent->files) {
        _cleanup_(forget_file)
            MappedFile file = {theirs->device, theirs->inode, image_ref(theirs->image)};

        if (text_assign(&file.missing, theirs->missing) < 0 || add_file(map, &file) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(theirs, &parent->history) {
        Mapping mapping = *theirs;

        if (mapping.since_ns > forked_ns || (mapping.gone_ns && mapping.gone_ns < forked_ns))
            continue;
        mapping.gone_ns = 0;
        if (ARRAY_RESERVE(&map->history, 1) < 0 || !(mapping.path = strdup(mapping.path)))
            return -ENOMEM;
        map->history.items[map->history.count++] = mapping;
    }
    return 0;
}

typedef struct Pinner {
    CodeMap *map;
    ImageTable *images;
    uid_t owner;
    Worker *worker;
    size_t older_files; /* How many there were before this round. */
} Pinner;

/* Opens the mapping's file as it is now, which is a new version unless it is the last one again. */
static int pin_file(const Pinner *pinner, Mapping *mapping, Error *error) {
    CodeMap *map = pinner->map;
    _cleanup_(forget_file) MappedFile file = {mapping->device, mapping->inode};
    FileIdentity identity;
    int fd = -1;

    int r = mapping_is_vdso(mapping)
                ? 0
                : worker_open_image(pinner->worker, mapping, &fd, &identity, error);
    bool gone = r == -ENOENT;
    if (r >= 0)
        r = mapping_is_vdso(mapping)
                ? image_table_pin_vdso(pinner->images, pinner->owner, &file.image, error)
                : image_table_pin(pinner->images, pinner->owner, &identity, fd, &file.image, error);
    if (r < 0)
        r = give_up(&file, mapping, r, pinner->worker, error);
    if (!file.image && !file.missing)
        return r;

    uint32_t last = find_version(map, map->files.count, mapping);
    if (!(last && (gone || file_numbered(map, last)->image == file.image)) &&
        add_file(map, &file) < 0)
        return r;

    mapping->file = find_version(map, map->files.count, mapping);
    return r;
}

/* The file has been opened in this round for a later mapping. It may have been written since this.
 */
static uint32_t version_for_earlier(const Pinner *pinner, const Mapping *mapping, uint32_t later) {
    const Image *image = file_numbered(pinner->map, later)->image;
    uint64_t mapped_at = clock_ns(CLOCK_REALTIME) - (clock_ns(RECORDING_CLOCK) - mapping->since_ns);
    uint32_t older = find_version(pinner->map, pinner->older_files, mapping);

    return older && image && image_identity(image)->modified_ns > mapped_at ? older : later;
}

int code_map_pin_files(CodeMap *map, ImageTable *images, uid_t owner, Worker *worker,
                       Error *error) {
    Pinner pinner = {map, images, owner, worker, map->files.count};
    bool opened[MAX_FILES + 1] = {0};
    bool any = false;
    int r = 0;

    /* Newest first: a mapping that still exists can be opened in more ways. */
    for (size_t i = map->history.count; r >= 0 && i-- > 0;) {
        Mapping *mapping = &map->history.items[i];
        if (mapping->file || !has_file(mapping))
            continue;

        uint32_t newest = find_version(map, map->files.count, mapping);
        any = true;
        if (newest && opened[newest]) {
            mapping->file = version_for_earlier(&pinner, mapping, newest);
        } else {
            r = pin_file(&pinner, mapping, error);
            opened[mapping->file] = true;
        }
    }
    return any && code_map_drop_repeats(map) < 0 ? error_oom(error) : r;
}

typedef struct FileUse {
    uint32_t number;
    uint64_t until_ns; /* 0 if no mapping refers to it, and UINT64_MAX while one lasts. */
} FileUse;

static int latest_first(const void *a, const void *b) {
    return COMPARE(((const FileUse *)b)->until_ns, ((const FileUse *)a)->until_ns);
}

static void release_past_room(CodeMap *map, FileUse *uses, uint64_t room) {
    uint64_t bytes = 0;

    qsort(uses, map->files.count, sizeof(*uses), latest_first);
    for (const FileUse *use = uses; use < uses + map->files.count; use++) {
        MappedFile *file = file_numbered(map, use->number);

        bytes += file->image && use->until_ns != UINT64_MAX ? image_identity(file->image)->size : 0;
        if (bytes <= room || !file->image)
            continue;
        image_unref(TAKE_PTR(file->image));
        file->missing = text_format(
            "it was unloaded, and only the latest %s of such code are kept (max-store-size-per-user)",
            format_size(room).text);
    }
}

void code_map_release_files(CodeMap *map, uint64_t room) {
    FileUse uses[MAX_FILES + 1] = {0}; /* By number, so the first stands for no file. */
    uint32_t kept = 0;

    ARRAY_FOREACH(mapping, &map->history)
        uses[mapping->file].until_ns =
            MAX(uses[mapping->file].until_ns, mapping->gone_ns ?: UINT64_MAX);
    for (uint32_t number = 1; number <= map->files.count; number++)
        if (uses[number].until_ns)
            *file_numbered(map, uses[number].number = ++kept) = *file_numbered(map, number);
        else
            forget_file(file_numbered(map, number));
    ARRAY_FOREACH(mapping, &map->history)
        mapping->file = uses[mapping->file].number;

    for (size_t from = 1, to = 0; to < kept; from++)
        if (uses[from].until_ns)
            uses[to++] = uses[from];
    map->files.count = kept;
    release_past_room(map, uses, room);
}

void code_map_keep_files(CodeMap *map, Worker *worker) {
    Error ignored; /* A snapshot will try again, and tell. */

    ARRAY_FOREACH(file, &map->files)
        if (file->image && !worker_is_lost(worker))
            image_keep(file->image, worker, &ignored);
}

static int add_image(MappedFile *file, const Mapping *mapping, Worker *worker, Draft *draft,
                     ManifestMapping *entry, Error *error) {
    int r = file->image ? image_add_to_draft(file->image, worker, mapping->path, draft,
                                             &entry->image, error)
                        : 0;

    if (r == -ESTALE || (r < 0 && worker_is_lost(worker)))
        r = give_up(file, mapping, r, worker, error);
    if (r >= 0 && text_assign(&entry->missing, file->missing) < 0)
        return error_oom(error);
    return r;
}

int code_map_add_to_draft(CodeMap *map, Worker *worker, Draft *draft, Error *error) {
    const ManifestMapping *firsts[MAX_FILES + 1] = {0};
    Manifest *manifest = draft->manifest;

    int r = draft_add_directory(draft, IMAGES_DIRECTORY, error);
    if (r < 0)
        return r;
    if (ARRAY_RESERVE(&manifest->mappings, map->history.count) < 0)
        return error_oom(error);

    ARRAY_FOREACH(mapping, &map->history) {
        ManifestMapping *entry = &manifest->mappings.items[manifest->mappings.count++];
        MappedFile *file = file_numbered(map, mapping->file);

        *entry =
            (ManifestMapping){mapping->start, mapping->end, mapping->offset, mapping->since_ns};
        if (text_assign(&entry->path, mapping->path) < 0)
            return error_oom(error);

        /* A file is linked once, however often it was mapped. */
        const ManifestMapping *first = firsts[mapping->file] = firsts[mapping->file] ?: entry;
        if (file && first == entry &&
            (r = add_image(file, mapping, worker, draft, entry, error)) < 0)
            return r;
        if (first != entry && (text_assign(&entry->image, first->image) < 0 ||
                               text_assign(&entry->missing, first->missing) < 0))
            return error_oom(error);
    }
    if (map->forgotten > 0)
        strings_add(&manifest->notes, "only the last %zu mappings of code are kept",
                    map->history.count);
    return 0;
}
