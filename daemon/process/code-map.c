#include "daemon/process/code-map.h"

#include "common/text.h"

/* A JIT compiler can map code without end. */
enum { MAX_MAPPINGS = 8192, MAX_FILES = 4096 };

static void forget_file(MappedFile *file) {
    image_unref(file->image);
    free(file->missing);
}

void code_map_clear(CodeMap *map) {
    ARRAY_FOREACH(file, &map->files)
        forget_file(file);
    array_clear(&map->files);
    mappings_clear(&map->history);
}

static bool is_vdso(const Mapping *mapping) {
    return mapping->inode == 0 && streq(mapping->path, "[vdso]");
}

static bool overlap(const Mapping *a, const Mapping *b) {
    return a->start < b->end && b->start < a->end;
}

static bool same_code(const Mapping *a, const Mapping *b) {
    if (a->inode == 0 || b->inode == 0)
        return a->inode == b->inode && is_vdso(a) == is_vdso(b);
    return a->device == b->device && a->inode == b->inode &&
           a->start - a->offset == b->start - b->offset;
}

/* The last of the first `count` entries that overlaps `mapping`. */
static Mapping *last_overlapping(const CodeMap *map, size_t count, const Mapping *mapping) {
    while (count-- > 0)
        if (overlap(&map->history.items[count], mapping))
            return &map->history.items[count];
    return NULL;
}

static bool says_nothing_new(const Mapping *known, const Mapping *mapping) {
    return known && same_code(known, mapping) && known->start <= mapping->start &&
           mapping->end <= known->end;
}

static size_t count_until(const CodeMap *map, uint64_t time_ns) {
    size_t count = map->history.count;

    while (count > 0 && map->history.items[count - 1].since_ns > time_ns)
        count--;
    return count;
}

static void remove_entry(CodeMap *map, const Mapping *entry) {
    free(entry->path);
    ARRAY_REMOVE(&map->history, (size_t)(entry - map->history.items), 1);
}

/* The oldest entry that has no file or has been replaced. Failing that, the oldest. */
static const Mapping *least_needed(const CodeMap *map) {
    ARRAY_FOREACH(entry, &map->history)
        if (mapping_is_generated(entry) ||
            last_overlapping(map, map->history.count, entry) != entry)
            return entry;
    return map->history.items;
}

static int insert(CodeMap *map, Mapping mapping) {
    if (map->history.count == MAX_MAPPINGS) {
        remove_entry(map, least_needed(map));
        map->forgotten++;
    }
    if (ARRAY_RESERVE(&map->history, 1) < 0 || !(mapping.path = strdup(mapping.path)))
        return -ENOMEM;

    size_t index = count_until(map, mapping.since_ns);
    Mapping *slot = map->history.items + index;
    memmove(slot + 1, slot, (map->history.count++ - index) * sizeof(*slot));
    *slot = mapping;
    return 0;
}

static int compare_by_time(const void *a, const void *b) {
    return COMPARE(((const Mapping *)a)->since_ns, ((const Mapping *)b)->since_ns);
}

int code_map_add_recorded(CodeMap *map, Mappings *mappings) {
    ARRAY_SORT(mappings, compare_by_time);
    ARRAY_FOREACH(mapping, mappings) {
        /* A scan can see a mapping before its record arrives, and guess too late a time. */
        const Mapping *last = last_overlapping(map, map->history.count, mapping);
        if (last && last->scanned && last->since_ns >= mapping->since_ns &&
            says_nothing_new(mapping, last))
            remove_entry(map, last);

        /* Whether a file is still the same is known only once it has been opened again. */
        const Mapping *before = last_overlapping(map, count_until(map, mapping->since_ns), mapping);
        bool in_file = mapping->inode != 0 && !mapping_is_generated(mapping);
        if ((in_file || !says_nothing_new(before, mapping)) && insert(map, *mapping) < 0)
            return -ENOMEM;
    }
    return 0;
}

int code_map_add_scanned(CodeMap *map, Mappings *mappings, uint64_t guess_ns) {
    ARRAY_FOREACH(mapping, mappings) {
        const Mapping *last = last_overlapping(map, map->history.count, mapping);
        if (mapping->end <= mapping->start || says_nothing_new(last, mapping))
            continue;

        mapping->scanned = true;
        mapping->since_ns = last ? MAX(guess_ns, last->since_ns + 1) : 0;
        if (insert(map, *mapping) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The vDSO is the one file without an inode. A 32-bit process has another than ours. */
static bool has_file(const Mapping *mapping) {
    return is_vdso(mapping) ? mapping->start > UINT32_MAX : !mapping_is_generated(mapping);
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

    int r =
        is_vdso(mapping) ? 0 : worker_open_image(pinner->worker, mapping, &fd, &identity, error);
    bool gone = r == -ENOENT;
    if (r >= 0)
        r = is_vdso(mapping)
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

/* A library that is loaded over and over at one address needs one entry. */
static void drop_repeats(CodeMap *map, size_t first) {
    for (size_t i = first; i < map->history.count; i++) {
        const Mapping *mapping = &map->history.items[i];
        const Mapping *before = mapping->file ? last_overlapping(map, i, mapping) : NULL;

        if (before && before->file == mapping->file && says_nothing_new(before, mapping))
            remove_entry(map, &map->history.items[i--]);
    }
}

int code_map_pin_files(CodeMap *map, ImageTable *images, uid_t owner, Worker *worker,
                       Error *error) {
    Pinner pinner = {map, images, owner, worker, map->files.count};
    bool opened[MAX_FILES + 1] = {0};
    size_t first = map->history.count;
    int r = 0;

    /* Newest first: a mapping that still exists can be opened in more ways. */
    for (size_t i = map->history.count; r >= 0 && i-- > 0;) {
        Mapping *mapping = &map->history.items[i];
        if (mapping->file || !has_file(mapping))
            continue;

        uint32_t newest = find_version(map, map->files.count, mapping);
        first = i;
        if (newest && opened[newest]) {
            mapping->file = version_for_earlier(&pinner, mapping, newest);
        } else {
            r = pin_file(&pinner, mapping, error);
            opened[mapping->file] = true;
        }
    }
    drop_repeats(map, first);
    return r;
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
        if (file && (r = add_image(file, mapping, worker, draft, entry, error)) < 0)
            return r;
    }
    if (map->forgotten > 0)
        strings_add(&manifest->notes, "only the last %d mappings of code are kept", MAX_MAPPINGS);
    return 0;
}
