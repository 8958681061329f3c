/*
 * Replaying the mappings cuts them into regions, of which no two hold the same address at the same
 * time. A segment tree over the addresses then finds one in O(log² n), however they pile up.
 */
#include "common/symbols/address-space.h"

#include <inttypes.h>
#include <search.h>

#include "common/lock.h"
#include "common/text.h"

typedef struct Mark {
    uint64_t at; /* An address or a time. */
} Mark;

typedef ARRAY(Mark) Marks;

typedef struct Entry {
    uint64_t since_ns;
    const Region *region;
} Entry;

/* The regions that cover all of a node's addresses, oldest first. */
typedef ARRAY(Entry) Node;

/* The symbol for code that no image explains. */
typedef struct Unnamed {
    const char *path;
    uint64_t place;
    const Symbol *symbol;
} Unnamed;

struct AddressSpace {
    SymbolPool *pool;
    PerfMap *perf_map;     /* Or NULL. */
    ARRAY(Region) regions; /* Oldest first. Never reallocated. */
    Marks changes;
    Marks bounds; /* Leaf i of the tree stands for the addresses from bound i to the next. */
    Node *nodes;  /* Node i has the children 2i and 2i + 1; the leaves follow the inner nodes. */
    pthread_mutex_t unnamed_lock;
    void *unnamed; /* A tsearch() tree. */
};

static int compare_marks(const void *a, const void *b) {
    return COMPARE(((const Mark *)a)->at, ((const Mark *)b)->at);
}

/* Regions that overlap compare equal. */
static int compare_ranges(const void *left, const void *right) {
    const Region *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

/* Makes a live region of the part of `whole` between `start` and `end`, if there is any. */
static int add_part(AddressSpace *space, void **live, const Region *whole, uint64_t start,
                    uint64_t end, uint64_t since_ns) {
    if (start >= end)
        return 0;

    Region *part = &space->regions.items[space->regions.count++];
    *part = (Region){
        .start = start,
        .end = end,
        .offset = whole->offset + (start - whole->start),
        .since_ns = since_ns,
        .until_ns = UINT64_MAX,
        .path = whole->path,
        .file = whole->image ? image_file(whole->image) : NULL,
        .missing = whole->missing,
        .image = whole->image,
        .probed = whole->probed,
        .unverified = whole->unverified,
        .kallsyms = whole->kallsyms,
        .symbol = whole->symbol,
    };

    Bytes bytes = part->image ? image_bytes(part->image) : (Bytes){0};
    if (part->offset < bytes.size)
        part->code =
            (Bytes){bytes.data + part->offset, MIN(bytes.size - part->offset, end - start)};
    if (part->probed) {
        part->file = NULL;
        part->code = (Bytes){(const uint8_t *)"\xcc", 1};
    }
    return tsearch(part, live, compare_ranges) ? 0 : -ENOMEM;
}

static int replay_mapping(AddressSpace *space, void **live, const Region *mapping, uint64_t now) {
    for (Region **found; (found = tfind(mapping, live, compare_ranges));) {
        Region *old = *found;

        tdelete(old, live, compare_ranges);
        old->until_ns = now;
        if ((old->since_ns < now && ARRAY_PUSH(&space->changes, (Mark){now}) < 0) ||
            add_part(space, live, old, old->start, mapping->start, now) < 0 ||
            add_part(space, live, old, mapping->end, old->end, now) < 0)
            return -ENOMEM;
    }
    return add_part(space, live, mapping, mapping->start, mapping->end, now);
}

/* Whether it is memory that no file on a disk is behind. */
static bool is_anonymous(const Region *region) {
    static const char *const prefixes[] = {"//anon",  "[anon",     "[heap]",         "[stack",
                                           "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"};

    for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
        if (skip_prefix(region->path, prefixes[i]))
            return true;
    return !*region->path;
}

typedef ARRAY(const Region *) RegionList;

/*
 * Huge-page loaders copy a program's code to anonymous memory at the same address, where the file
 * still describes it. Libraries do not count: one may have been unloaded without our knowing, and
 * generated code put in its place.
 */
static Region with_moved_code(const RegionList *programs, const Region *mapping) {
    Region result = *mapping;
    const Region *program = NULL;

    if (mapping->image || mapping->probed || programs->count == 0 || !mapping->path ||
        !is_anonymous(mapping))
        return result;

    ARRAY_FOREACH(each, programs)
        program = (*each)->since_ns <= mapping->since_ns ? *each : program;

    uint64_t offset = program ? program->offset + (mapping->start - program->start) : 0;
    if (program && image_has_program_code(program->image, offset, mapping->end - mapping->start))
        result = (Region){mapping->start,          mapping->end,      offset, .path = program->path,
                          .image = program->image, .unverified = true};
    return result;
}

static int replay(AddressSpace *space, const Region *mappings, size_t count) {
    _cleanup_(array_clear) RegionList programs = {0};
    void *live = NULL;
    uint64_t now = 0;

    for (size_t i = 0; i < count; i++)
        if (mappings[i].image && image_is_program(mappings[i].image) &&
            ARRAY_PUSH(&programs, &mappings[i]) < 0)
            return -ENOMEM;

    /* A mapping makes one region, and can leave the rest of another on either side. */
    int r = ARRAY_RESERVE(&space->regions, 3 * count);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        Region mapping = with_moved_code(&programs, &mappings[i]);

        now = MAX(now, mappings[i].since_ns);
        if (mapping.start < mapping.end)
            r = replay_mapping(space, &live, &mapping, now);
    }
    tdestroy(live, free_nothing);
    return r;
}

/* 0, which is no node, for an address below every region. */
static size_t leaf_of(const AddressSpace *space, uint64_t address) {
    size_t n = ARRAY_COUNT_UP_TO(&space->bounds, at, address);

    return n > 0 ? space->bounds.count + n - 1 : 0;
}

static int index_region(AddressSpace *space, const Region *region) {
    size_t low = leaf_of(space, region->start), high = leaf_of(space, region->end);
    Entry entry = {region->since_ns, region};

    for (; low < high; low = (low + 1) / 2, high /= 2)
        if ((low % 2 == 1 && ARRAY_PUSH(&space->nodes[low], entry) < 0) ||
            (high % 2 == 1 && ARRAY_PUSH(&space->nodes[high - 1], entry) < 0))
            return -ENOMEM;
    return 0;
}

static int build_index(AddressSpace *space) {
    ARRAY_FOREACH(region, &space->regions)
        if (ARRAY_PUSH(&space->bounds, (Mark){region->start}) < 0 ||
            ARRAY_PUSH(&space->bounds, (Mark){region->end}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&space->bounds, compare_marks);

    space->nodes = calloc(2 * space->bounds.count + 1, sizeof(*space->nodes));
    if (!space->nodes)
        return -ENOMEM;

    ARRAY_FOREACH(region, &space->regions)
        if (region->since_ns < region->until_ns && index_region(space, region) < 0)
            return -ENOMEM;
    return 0;
}

int address_space_new(SymbolPool *pool, const Region *mappings, size_t count, AddressSpace **ret) {
    _cleanup_(address_space_freep) AddressSpace *space = malloc(sizeof(*space));
    if (!space)
        return -ENOMEM;

    *space = (AddressSpace){.pool = pool, .unnamed_lock = PTHREAD_MUTEX_INITIALIZER};
    if (replay(space, mappings, count) < 0 || build_index(space) < 0)
        return -ENOMEM;

    *ret = TAKE_PTR(space);
    return 0;
}

void address_space_free(AddressSpace *space) {
    if (!space)
        return;

    for (size_t i = 0; space->nodes && i < 2 * space->bounds.count; i++)
        array_clear(&space->nodes[i]);
    free(space->nodes);
    tdestroy(space->unnamed, free);
    array_clear(&space->bounds);
    array_clear(&space->changes);
    array_clear(&space->regions);
    free(space);
}

const Region *address_space_find(AddressSpace *space, uint64_t address, uint64_t time_ns) {
    const Region *first_later = NULL;

    for (size_t i = leaf_of(space, address); i > 0; i /= 2) {
        const Node *node = &space->nodes[i];
        size_t n = ARRAY_COUNT_UP_TO(node, since_ns, time_ns);
        const Region *before = n > 0 ? node->items[n - 1].region : NULL;

        if (before && (time_ns < before->until_ns || before->until_ns == UINT64_MAX))
            return before;
        if (n < node->count && (!first_later || node->items[n].since_ns < first_later->since_ns))
            first_later = node->items[n].region;
    }
    return first_later;
}

uint64_t address_space_next_change(AddressSpace *space, uint64_t time_ns) {
    size_t n = ARRAY_COUNT_UP_TO(&space->changes, at, time_ns);

    return n < space->changes.count ? space->changes.items[n].at : UINT64_MAX;
}

void address_space_use_perf_map(AddressSpace *space, PerfMap *map) {
    space->perf_map = map;
}

bool address_space_has_perf_map(const AddressSpace *space) {
    return space->perf_map;
}

static int compare_unnamed(const void *left, const void *right) {
    const Unnamed *a = left, *b = right;

    return COMPARE(a->place, b->place) ?: strcmp(a->path, b->path);
}

/* Code in a file goes by its offset there, and any other by its address. */
static const Symbol *unnamed_symbol(AddressSpace *space, const Region *region, uint64_t address) {
    bool in_file = region && !is_anonymous(region);
    Unnamed key = {in_file ? region->path : "",
                   in_file ? region->offset + (address - region->start) : address};
    char name[sizeof("0xffffffffffffffff")];

    LOCK_SCOPE(&space->unnamed_lock);
    Unnamed **found = tfind(&key, &space->unnamed, compare_unnamed);
    if (found)
        return (*found)->symbol;

    snprintf(name, sizeof(name), "0x%" PRIx64, address);
    key.symbol = in_file ? symbol_for_offset(space->pool, SYMBOL_UNNAMED, key.path, key.place)
                         : symbol_pool_add(space->pool, SYMBOL_UNNAMED, name, NULL);

    _cleanup_free_ Unnamed *added = malloc(sizeof(*added));
    if (!added || !key.symbol)
        return NULL;

    *added = key;
    return tsearch(added, &space->unnamed, compare_unnamed) ? TAKE_PTR(added)->symbol : NULL;
}

static SymbolSpan narrowed(SymbolSpan span, uint64_t start, uint64_t end) {
    return (SymbolSpan){span.symbol, MAX(span.start, start), MIN(span.end, end)};
}

/* -ENOENT if no ELF file is there. */
static int find_in_image(AddressSpace *space, const Region *region, uint64_t address,
                         SymbolSpan *ret) {
    ImageSymbol found;

    if (!region || !region->image)
        return -ENOENT;

    int r = image_symbol(region->image, region->offset + (address - region->start), space->pool,
                         region->path, &found);
    if (r < 0)
        return r;

    *ret = (SymbolSpan){found.symbol, address - MIN(found.before, address - region->start),
                        address + MIN(found.after, region->end - address)};
    return 0;
}

SymbolSpan address_space_symbol(AddressSpace *space, uint64_t address, uint64_t time_ns) {
    const Region *region = address_space_find(space, address, time_ns);
    SymbolSpan span = {NULL, region ? region->start : 0, region ? region->end : UINT64_MAX};
    SymbolSpan listed = {NULL, 0, UINT64_MAX};

    if (region && region->kallsyms &&
        kallsyms_find(region->kallsyms, address, space->pool, &listed) != -ENOENT)
        return narrowed(listed, region->start, region->end);
    if (region && region->symbol)
        return (SymbolSpan){region->symbol, region->start, region->end};
    if (find_in_image(space, region, address, &span) == -ENOMEM ||
        (span.symbol && span.symbol->kind != SYMBOL_UNNAMED))
        return span;
    if (space->perf_map && perf_map_find(space->perf_map, address, space->pool, &listed) != -ENOENT)
        return region ? narrowed(listed, region->start, region->end) : listed;

    span = narrowed(span, listed.start, listed.end);
    if (span.symbol)
        return span;

    /* Generated code is one symbol from name to name, or each branch would seem to leave it. */
    if (!region || !is_anonymous(region))
        span = (SymbolSpan){NULL, address, address + 1};
    span.symbol = unnamed_symbol(space, region, span.start);
    return span;
}

InlinedSpan address_space_inlined(AddressSpace *space, uint64_t address, uint64_t time_ns) {
    const Region *region = address_space_find(space, address, time_ns);
    if (!region || !region->image)
        return (InlinedSpan){.size = region ? region->end - address : UINT64_MAX};

    InlinedSpan span = image_inlined(region->image, region->offset + (address - region->start),
                                     space->pool, region->path);
    span.size = MIN(span.size, region->end - address);
    return span;
}

SourceLine address_space_line(AddressSpace *space, uint64_t address, uint64_t time_ns) {
    const Region *region = address_space_find(space, address, time_ns);

    if (!region || !region->image)
        return (SourceLine){0};
    return image_line(region->image, region->offset + (address - region->start), space->pool,
                      region->path);
}
