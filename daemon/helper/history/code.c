#include "daemon/helper/history/code.h"

#include "common/hash.h"

enum { MAX_RECENT = 4096, MAX_SITES = 32768 };

typedef struct Binary {
    uint64_t number;
    Image *image;
    RuntimeBinary runtime;
    size_t users;
    UT_hash_handle hh;
} Binary;

static Binary *find_binary(const Binaries *binaries, uint64_t number) {
    return HASH_GET(binaries->table, number, &number);
}

void binaries_clear(Binaries *binaries) {
    for (Binary *binary = binaries->table; binary; binary = binary->hh.next)
        image_free(binary->image);
    HASH_FREE(binaries->table);
    symbol_pool_free(TAKE_PTR(binaries->symbols));
}

bool binaries_have(const Binaries *binaries, uint64_t number) {
    return find_binary(binaries, number);
}

int binaries_add(Binaries *binaries, uint64_t number, int fd) {
    _cleanup_(image_freep) Image *image = NULL;

    if (binaries_have(binaries, number))
        return 0;

    int r = image_new(fd, "", &image);
    Binary *binary = r < 0 ? NULL : HASH_NEW(binaries->table, number, &number);
    if (!binary)
        return r < 0 ? r : -ENOMEM;

    binary->runtime = runtime_recognise(image_bytes(image));
    if (binary->runtime.type && binary->runtime.type->read_layout)
        binary->runtime.type->read_layout(fd, &binary->runtime);
    binary->image = TAKE_PTR(image);
    return 0;
}

static void release_binary(Binaries *binaries, uint64_t number) {
    Binary *binary = find_binary(binaries, number);

    if (!binary || --binary->users > 0)
        return;
    // NOLINTNEXTLINE(clang-analyzer-*): it cannot follow uthash
    HASH_DEL(binaries->table, binary);
    image_free(binary->image);
    free(binary);
}

static void forget_space(ProcessCode *code) {
    unwinder_clear(&code->unwinder);
    address_space_free(TAKE_PTR(code->space));
    code->generation++;
}

static void forget_known(ProcessCode *code) {
    ARRAY_FOREACH(mapping, &code->known)
        release_binary(code->binaries, mapping->image);
    array_clear(&code->known);
}

static bool are_same(const HistoryMappings *a, const HistoryMappings *b) {
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof(*a->items)) == 0);
}

void process_code_clear(ProcessCode *code) {
    forget_space(code);
    forget_known(code);
    array_clear(&code->recent);
}

void process_code_replace(ProcessCode *code, HistoryMappings *mappings, uint64_t known_ns) {
    ARRAY_FOREACH(mapping, mappings) {
        Binary *binary = find_binary(code->binaries, mapping->image);

        if (binary)
            binary->users++;
        else
            mapping->image = 0;
    }

    /* Each snapshot sends the list again, and the space holds all that unwinding has looked up. */
    if (code->recent.count > 0 || !are_same(&code->known, mappings))
        forget_space(code);
    forget_known(code);
    code->known = TAKE_STRUCT(*mappings);
    code->known_ns = MAX(code->known_ns, known_ns);
    ARRAY_REMOVE(&code->recent, 0, ARRAY_COUNT_UP_TO(&code->recent, since_ns, known_ns - 1));
}

static const HistoryMapping *latest_over(const HistoryMappings *mappings,
                                         const HistoryMapping *added) {
    for (size_t i = mappings->count; i-- > 0;)
        if (mappings->items[i].start < added->end && added->start < mappings->items[i].end)
            return &mappings->items[i];
    return NULL;
}

/* A JIT compiler changes the protection of the same pages over and over. */
static bool says_nothing_new(const ProcessCode *code, const HistoryMapping *added) {
    const HistoryMapping *below =
        latest_over(&code->recent, added) ?: latest_over(&code->known, added);

    return below && !below->image && below->start <= added->start && added->end <= below->end;
}

bool process_code_note(ProcessCode *code, HistoryMapping mapping, bool has_file) {
    if (mapping.since_ns < code->known_ns)
        return false;
    if (has_file)
        code->changed_ns = MAX(code->changed_ns, mapping.since_ns);
    if (says_nothing_new(code, &mapping) || code->recent.count == MAX_RECENT)
        return false;

    /* They come from a ring for each thread or CPU, so they can come out of order. */
    if (code->recent.count > 0)
        mapping.since_ns =
            MAX(mapping.since_ns, code->recent.items[code->recent.count - 1].since_ns);
    forget_space(code);
    return ARRAY_PUSH(&code->recent, mapping) >= 0;
}

bool process_code_is_replaced(const ProcessCode *code, const HistoryMapping *mapping) {
    const HistoryMapping *latest = latest_over(&code->known, mapping);

    return latest && latest->image && latest->image != mapping->image;
}

const RuntimeBinary *process_code_runtime_in(const ProcessCode *code, const HistoryMapping *mapping,
                                             RuntimePlace *ret_place) {
    const Binary *binary = find_binary(code->binaries, mapping->image);
    if (!binary || !binary->runtime.type)
        return NULL;

    uint64_t distance = binary->runtime.code_offset - mapping->offset;
    if (distance >= mapping->end - mapping->start)
        return NULL;

    *ret_place = (RuntimePlace){mapping->start + distance - binary->runtime.code_address,
                                mapping->start, mapping->end};
    return &binary->runtime;
}

const RuntimeBinary *process_code_find_runtime(const ProcessCode *code, RuntimePlace *ret_place) {
    for (size_t i = code->known.count; i-- > 0;) {
        const RuntimeBinary *binary =
            process_code_runtime_in(code, &code->known.items[i], ret_place);

        if (binary && binary->type->start)
            return binary;
    }
    return NULL;
}

static void add_regions(const ProcessCode *code, const HistoryMappings *mappings, Regions *out) {
    ARRAY_FOREACH(mapping, mappings) {
        const Binary *binary = find_binary(code->binaries, mapping->image);

        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the caller has reserved the room
        out->items[out->count++] =
            (Region){mapping->start,    mapping->end, mapping->offset,
                     mapping->since_ns, .path = "",   .image = binary ? binary->image : NULL};
    }
}

static int make_space(ProcessCode *code) {
    _cleanup_(array_clear) Regions regions = {0};
    SymbolPool *symbols = code->binaries->symbols;

    if (ARRAY_RESERVE(&regions, code->known.count + code->recent.count) < 0)
        return -ENOMEM;
    add_regions(code, &code->known, &regions);
    add_regions(code, &code->recent, &regions);
    if (address_space_new(symbols, regions.items, regions.count, &code->space) < 0 ||
        unwinder_init(&code->unwinder, symbols, code->space, code->by_callchain) < 0) {
        forget_space(code);
        return -ENOMEM;
    }
    code->unwinder.sites.naming = code->names_frames ? NAMING_FUNCTIONS : NAMING_ON_DEMAND;
    return 0;
}

int process_code_unwind(ProcessCode *code, const Sample *sample, Backtrace *stack) {
    if (!code->space && make_space(code) < 0)
        return -ENOMEM;
    if (sites_count(&code->unwinder.sites) > MAX_SITES)
        sites_clear(&code->unwinder.sites);
    return unwind(&code->unwinder, sample, stack);
}

bool process_code_contains(const ProcessCode *code, uint64_t address) {
    return sites_is_code(&code->unwinder.sites, address);
}

const Image *process_code_image(ProcessCode *code, uint64_t address) {
    const Site *site = sites_get(&code->unwinder.sites, address);

    return site && site->region ? site->region->image : NULL;
}

const char *process_code_name(ProcessCode *code, uint64_t address, uint64_t time_ns) {
    if (!code->space && make_space(code) < 0)
        return "";

    code->unwinder.sites.time_ns = time_ns;
    const Site *site = sites_get_named(&code->unwinder.sites, address);
    return site ? site->function.symbol->name : "";
}
