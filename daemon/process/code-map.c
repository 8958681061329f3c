#include "daemon/process/code-map.h"

#include "daemon/process/layout.h"

#define FREE_BYTES (256 * KIB)

bool mappings_charge(Charge *charge, uint64_t bytes) {
    uint64_t due = bytes - MIN(bytes, FREE_BYTES);
    Error ignored;

    if (due > charge->amount)
        return charge_add(charge, due - charge->amount, &ignored) >= 0;
    charge_set(charge, due);
    return true;
}

void code_map_clear(CodeMap *map) {
    mappings_clear(&map->history);
    code_map_release_files(map, 0);
    array_clear(&map->files);
    charge_release(&map->memory);
}

static bool same_code(const Mapping *a, const Mapping *b) {
    if (a->inode == 0 || b->inode == 0)
        return a->inode == b->inode && mapping_is_vdso(a) == mapping_is_vdso(b);
    return a->device == b->device && a->inode == b->inode &&
           a->start - a->offset == b->start - b->offset;
}

static bool says_nothing_new(const Mapping *known, const Mapping *mapping) {
    return known && same_code(known, mapping) && known->start <= mapping->start &&
           mapping->end <= known->end;
}

static int compare_by_time(const void *a, const void *b) {
    const Mapping *left = a, *right = b;

    return COMPARE(left->since_ns, right->since_ns) ?: COMPARE(left->start, right->start);
}

/* It keeps its index until sweep(). */
static void strike_out(Mapping *entry) {
    entry->end = entry->start;
}

static void sweep(Mappings *history) {
    size_t kept = 0;

    ARRAY_FOREACH(entry, history)
        if (entry->end == entry->start)
            free(entry->path);
        else
            history->items[kept++] = *entry;
    history->count = kept;
    ARRAY_SORT(history, compare_by_time);
}

static int lay_out(Layout *layout) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < layout->mappings->count; i++)
        r = layout_add(layout, i);
    return r;
}

static int append(Layout *layout, Mapping mapping, bool on_top) {
    Mappings *history = layout->mappings;

    if (ARRAY_RESERVE(history, 1) < 0 || !(mapping.path = strdup(mapping.path)))
        return -ENOMEM;
    history->items[history->count++] = mapping;
    return on_top ? layout_add(layout, history->count - 1) : 0;
}

int code_map_add_recorded(CodeMap *map, Mappings *mappings) {
    _cleanup_(layout_clear) Layout layout = {&map->history};
    int r = mappings->count > 0 ? lay_out(&layout) : 0;

    ARRAY_SORT(mappings, compare_by_time);
    for (const Mapping *mapping = mappings->items;
         r >= 0 && mapping < mappings->items + mappings->count; mapping++) {
        Mapping *last = layout_latest(&layout, mapping);
        bool is_late = last && last->since_ns >= mapping->since_ns;

        /* A scan can see a mapping before its record arrives, and guess too late a time. */
        bool replaces_guess = is_late && last->scanned && says_nothing_new(mapping, last);
        if (replaces_guess)
            strike_out(last);

        /* Whether a file is still the same is known only once it has been opened again. */
        bool in_file = mapping->inode != 0 && !mapping_is_generated(mapping);
        if (in_file || is_late || !says_nothing_new(last, mapping))
            r = append(&layout, *mapping, !is_late || replaces_guess);
        else
            last->gone_ns = 0;
    }
    sweep(&map->history);
    return r;
}

/* What is forgotten first. The program itself is the oldest mapping of all, so age comes last. */
static unsigned worth_of(const Mapping *entry) {
    return entry->gone_ns || mapping_is_generated(entry) ? 0 : entry->confirmed ? 2 : 1;
}

static void trim_to(CodeMap *map, size_t limit) {
    size_t count = map->history.count;

    for (unsigned worth = 0; count > limit; worth++)
        ARRAY_FOREACH(entry, &map->history)
            if (count > limit && worth_of(entry) == worth) {
                strike_out(entry);
                count--;
                map->forgotten++;
            }
    sweep(&map->history);
}

static uint64_t bytes_of(const Mappings *mappings) {
    uint64_t bytes = 0;

    ARRAY_FOREACH(mapping, mappings)
        bytes += sizeof(*mapping) + strlen(mapping->path);
    return bytes;
}

static void confirm(Mapping *entry, void *shown) {
    if (same_code(entry, shown)) {
        entry->gone_ns = 0;
        entry->confirmed = true;
    }
}

int code_map_add_scanned(CodeMap *map, Mappings *mappings, uint64_t guess_ns) {
    _cleanup_(layout_clear) Layout layout = {&map->history};
    uint64_t now = clock_ns(RECORDING_CLOCK);

    int r = lay_out(&layout);
    for (size_t i = 0; r >= 0 && mappings->count > 0 && i < map->history.count; i++)
        map->history.items[i].gone_ns = map->history.items[i].gone_ns ?: now;
    ARRAY_FOREACH(mapping, mappings) {
        const Mapping *last = layout_latest(&layout, mapping);

        mapping->scanned = true;
        mapping->since_ns = last ? MAX(guess_ns, last->since_ns + 1) : 0;
        if (r >= 0 && mapping->start < mapping->end && !says_nothing_new(last, mapping))
            r = append(&layout, *mapping, true);
        layout_visit(&layout, mapping->start, mapping->end, confirm, mapping);
    }

    sweep(&map->history);
    if (map->history.count > CODE_MAP_MAX_MAPPINGS)
        trim_to(map, CODE_MAP_MAX_MAPPINGS);
    while (!mappings_charge(&map->memory, bytes_of(&map->history)))
        trim_to(map, map->history.count / 2);
    return r;
}

int code_map_drop_repeats(CodeMap *map) {
    _cleanup_(layout_clear) Layout layout = {&map->history};
    int r = 0;

    for (size_t i = 0; r >= 0 && i < map->history.count; i++) {
        Mapping *mapping = &map->history.items[i], *before = layout_latest(&layout, mapping);

        if (mapping->file && says_nothing_new(before, mapping) && before->file == mapping->file) {
            before->gone_ns =
                before->gone_ns && mapping->gone_ns ? MAX(before->gone_ns, mapping->gone_ns) : 0;
            before->confirmed |= mapping->confirmed;
            strike_out(mapping);
        } else {
            r = layout_add(&layout, i);
        }
    }
    sweep(&map->history);
    return r;
}

void code_map_forget_before(CodeMap *map, uint64_t time_ns) {
    ARRAY_FOREACH(entry, &map->history)
        if (entry->gone_ns && entry->gone_ns < time_ns)
            strike_out(entry);
    sweep(&map->history);
}
