#include "daemon/engine/pt/jit-code.h"

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"

#define JIT_IMAGE IMAGES_DIRECTORY "/jit"

/* For one snapshot. */
#define MAX_COPIED_BYTES (128 * MIB)
#define MAX_SEARCHED_BYTES (64 * GIB)
enum { MAX_READS = 8192 };

/* What one request to the worker searches. */
#define SEARCH_STEP_BYTES GIB

typedef struct Copier {
    Worker *worker;
    Charge memory;
    ManifestMappings parts;
    Buffer bytes;
    uint64_t searched;
    unsigned reads;
} Copier;

static void part_clear(ManifestMapping *part) {
    free(part->path);
    free(part->image);
    free(part->missing);
}

static void parts_clear(ManifestMappings *parts) {
    ARRAY_FOREACH(part, parts)
        part_clear(part);
    array_clear(parts);
}

static void copier_clear(Copier *copier) {
    parts_clear(&copier->parts);
    array_clear(&copier->bytes);
    charge_release(&copier->memory);
}

void jit_code_clear(JitCode *code) {
    parts_clear(&code->parts);
    closep(&code->fd);
    *code = JIT_CODE_NONE;
}

static int push_copy(ManifestMappings *parts, const ManifestMapping *part) {
    _cleanup_(part_clear)
        ManifestMapping copy = {part->start, part->end, part->offset, part->since_ns};

    if (text_assign(&copy.path, part->path) < 0 || text_assign(&copy.image, part->image) < 0 ||
        text_assign(&copy.missing, part->missing) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(parts, TAKE_STRUCT(copy));
}

/* Neighbours of one kind become one part, since an instruction can lie across their border. */
static int add_part(ManifestMappings *parts, ManifestMapping part) {
    if (part.start == part.end)
        return 0;
    if (parts->count == 0)
        return push_copy(parts, &part);

    ManifestMapping *last = &parts->items[parts->count - 1];
    if (last->end != part.start || !last->image != !part.image || last->missing || part.missing ||
        !streq(last->path, part.path))
        return push_copy(parts, &part);

    last->end = part.end;
    return 0;
}

static int check_limits(const Copier *copier, Error *error) {
    if (copier->bytes.count >= MAX_COPIED_BYTES)
        return error_set(error, -EFBIG, "a snapshot saves only the first %s of generated code",
                         format_size(MAX_COPIED_BYTES).text);
    if (copier->searched >= MAX_SEARCHED_BYTES)
        return error_set(error, -EFBIG, "a snapshot searches only the first %s for generated code",
                         format_size(MAX_SEARCHED_BYTES).text);
    if (copier->reads >= MAX_READS)
        return error_set(error, -EFBIG, "a snapshot saves only %d pieces of generated code",
                         MAX_READS);
    return 0;
}

/* Takes the next unused pages and the used ones after them, and moves `*at` past both. */
static int copy_next(Copier *copier, const Mapping *mapping, uint64_t *at, Error *error) {
    _cleanup_(array_clear) Buffer pages = {0};
    uint64_t start, offset = copier->bytes.count;

    int r = check_limits(copier, error);
    if (r >= 0)
        r = worker_read_pages(copier->worker, *at, MIN(mapping->end - *at, SEARCH_STEP_BYTES),
                              &start, &pages, error);
    copier->reads++;
    if (r >= 0)
        r = charge_add(&copier->memory, pages.count, error);
    if (r < 0)
        return r;

    uint64_t end = start + MIN(pages.count, MAX_COPIED_BYTES - offset);
    ManifestMapping unused = {*at, start, .path = mapping->path};
    ManifestMapping used = {start, end, offset, .path = mapping->path, .image = JIT_IMAGE};
    if (buffer_append(&copier->bytes, pages.items, end - start) < 0 ||
        add_part(&copier->parts, unused) < 0 || add_part(&copier->parts, used) < 0)
        return error_oom(error);

    copier->searched += end - *at;
    *at = end;
    return 0;
}

static int copy_mapping(Copier *copier, const Mapping *mapping, Error *error) {
    uint64_t at = mapping->start;
    int r = 0;

    while (r >= 0 && at < mapping->end)
        r = copy_next(copier, mapping, &at, error);
    if (r >= 0 || r == -ESRCH || r == -ENOMEM)
        return r;

    ManifestMapping rest = {at, mapping->end, .path = mapping->path, .missing = error->text};
    return add_part(&copier->parts, rest) < 0 ? error_oom(error) : 0;
}

static bool overlaps(const ManifestMapping *part, const Mapping *mapping) {
    return part->start < mapping->end && mapping->start < part->end;
}

/* Since when the part's addresses have held nothing but generated code. */
static uint64_t date_of(const ManifestMapping *part, const CodeMap *map, uint64_t now_ns) {
    uint64_t since_ns = now_ns;

    for (size_t i = map->history.count; i-- > 0;) {
        const Mapping *mapping = &map->history.items[i];

        if (!overlaps(part, mapping))
            continue;
        if (!mapping_is_generated(mapping))
            break;
        since_ns = mapping->since_ns;
    }
    return since_ns;
}

/* -ESRCH if the process has exited, which leaves `code` as it was. */
static int take_copy(JitCode *code, const CodeMap *map, const Mappings *current, Worker *worker,
                     Draft *draft, Error *error) {
    _cleanup_(copier_clear) Copier copier = {worker, worker_memory_charge(worker)};
    int r = current->count > 0 ? 0 : -ESRCH;

    for (size_t i = 0; r >= 0 && i < current->count; i++)
        if (mapping_is_generated(&current->items[i]))
            r = copy_mapping(&copier, &current->items[i], error);
    if (r >= 0 && copier.bytes.count > 0)
        r = draft_add_file(draft, JIT_IMAGE, buffer_bytes(&copier.bytes), error);
    if (r < 0)
        return r;

    jit_code_clear(code);
    if (copier.bytes.count > 0 &&
        (code->fd = openat(draft->fd, JIT_IMAGE, O_RDONLY | O_CLOEXEC)) < 0)
        return error_set_errno(error, negative_errno(), "cannot keep the generated code");

    code->parts = TAKE_STRUCT(copier.parts);
    code->taken_ns = clock_ns(RECORDING_CLOCK);
    ARRAY_FOREACH(part, &code->parts)
        part->since_ns = date_of(part, map, code->taken_ns);
    return 0;
}

static int reuse_copy(const JitCode *code, Draft *draft, Error *error) {
    _cleanup_(unmap_file) Bytes bytes = {0};

    if (code->fd < 0)
        return 0;

    int r = map_file(code->fd, &bytes);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the generated code that was kept");
    if (strings_add(&draft->manifest->notes,
                    "the process has exited, so its generated code is as an earlier snapshot saved "
                    "it; what was compiled since may decode wrongly or not at all") < 0)
        return error_oom(error);
    return draft_add_file(draft, JIT_IMAGE, bytes, error);
}

static bool is_replaced_by_copy(const JitCode *code, const Mapping *mapping) {
    for (size_t i = ARRAY_COUNT_UP_TO(&code->parts, end, mapping->start);
         i < code->parts.count && overlaps(&code->parts.items[i], mapping); i++)
        if (code->parts.items[i].since_ns <= mapping->since_ns)
            return true;
    return false;
}

static int compare_by_time(const void *left, const void *right) {
    const ManifestMapping *a = left, *b = right;

    return COMPARE(a->since_ns, b->since_ns) ?: COMPARE(a->start, b->start);
}

/* `entries` has one for each in the history. Those that the copy does not replace get `missing`. */
static int merge(const JitCode *code, const CodeMap *map, const char *missing,
                 ManifestMappings *entries) {
    _cleanup_(parts_clear) ManifestMappings merged = {0};

    for (size_t i = 0; i < entries->count; i++) {
        const Mapping *mapping = &map->history.items[i];
        ManifestMapping entry = entries->items[i];

        if (mapping_is_generated(mapping)) {
            if (is_replaced_by_copy(code, mapping))
                continue;
            entry.missing = (char *)missing;
        }
        if (push_copy(&merged, &entry) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(part, &code->parts)
        if (push_copy(&merged, part) < 0)
            return -ENOMEM;

    ARRAY_SORT(&merged, compare_by_time);
    parts_clear(entries);
    *entries = TAKE_STRUCT(merged);
    return 0;
}

int jit_code_add_to_draft(JitCode *code, const CodeMap *map, const Mappings *current,
                          Worker *worker, Draft *draft, Error *error) {
    const char *missing = "it was no longer mapped as code at the snapshot";

    int r = take_copy(code, map, current, worker, draft, error);
    if (r == -ESRCH) {
        missing = "the process exited before a snapshot could save this generated code";
        r = reuse_copy(code, draft, error);
    }
    if (r < 0)
        return r;
    return merge(code, map, missing, &draft->manifest->mappings) < 0 ? error_oom(error) : 0;
}
