#include "daemon/session/code-map.h"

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
        if (entry->inode == 0 ? !is_vdso(entry)
                              : last_overlapping(map, map->history.count, entry) != entry)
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

        const Mapping *before = last_overlapping(map, count_until(map, mapping->since_ns), mapping);
        if (!says_nothing_new(before, mapping) && insert(map, *mapping) < 0)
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
    return mapping->inode != 0 || (is_vdso(mapping) && mapping->start > UINT32_MAX);
}

MappedFile *code_map_file_of(const CodeMap *map, const Mapping *mapping) {
    if (has_file(mapping))
        ARRAY_FOREACH(file, &map->files)
            if (file->device == mapping->device && file->inode == mapping->inode)
                return file;
    return NULL;
}

/* A binary that cannot be had costs only its names. One that hung a worker fails this request. */
static int give_up(MappedFile *file, const Mapping *mapping, int code, const Worker *worker,
                   Error *error) {
    image_unref(TAKE_PTR(file->image));
    if (text_assign(&file->missing, error->text) < 0)
        return error_oom(error);
    if (worker_is_lost(worker))
        return error_set(error, code, "cannot read %s: %s", mapping->path, error->text);
    return 0;
}

static int pin_file(MappedFile *file, const Mapping *mapping, ImageTable *images, uid_t owner,
                    Worker *worker, Error *error) {
    FileIdentity identity;
    int fd = -1;

    int r = is_vdso(mapping) ? 0 : worker_open_image(worker, mapping, &fd, &identity, error);
    if (r < 0)
        return give_up(file, mapping, r, worker, error);

    file->image = is_vdso(mapping) ? image_table_pin_vdso(images, owner)
                                   : image_table_pin(images, owner, &identity, fd);
    return file->image ? 0 : error_oom(error);
}

int code_map_pin_files(CodeMap *map, ImageTable *images, uid_t owner, Worker *worker,
                       Error *error) {
    /* Newest first: a mapping that still exists can be opened in more ways. */
    for (size_t i = map->history.count; i-- > 0 && map->files.count < MAX_FILES;) {
        const Mapping *mapping = &map->history.items[i];
        if (!has_file(mapping) || code_map_file_of(map, mapping))
            continue;

        if (ARRAY_PUSH(&map->files, (MappedFile){mapping->device, mapping->inode}) < 0)
            return error_oom(error);

        int r = pin_file(&map->files.items[map->files.count - 1], mapping, images, owner, worker,
                         error);
        if (r < 0)
            return r;
    }
    return 0;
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
        MappedFile *file = code_map_file_of(map, mapping);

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
