#include "common/symbols/unit-index.h"

void unit_index_clear(UnitIndex *index) {
    array_clear(&index->line_tables);
    array_clear(&index->units);
    dwarf_close(&index->open);
}

static Dwarf *get_dwarf(UnitIndex *index) {
    if (!TAKE(index->opened, true))
        index->open = dwarf_open(index->elf);
    return index->open.dwarf;
}

static int compare_ranges(const void *a, const void *b) {
    return COMPARE(((const CodeRange *)a)->start, ((const CodeRange *)b)->start);
}

static const CodeRange *search(const CodeRanges *ranges, uint64_t address, uint64_t *ret_end) {
    size_t next = ARRAY_COUNT_UP_TO(ranges, start, address);

    *ret_end = next < ranges->count ? ranges->items[next].start : UINT64_MAX;
    if (next == 0 || ranges->items[next - 1].end <= address)
        return NULL;

    *ret_end = ranges->items[next - 1].end;
    return &ranges->items[next - 1];
}

static void read_aranges(Dwarf *dwarf, CodeRanges *ranges) {
    Dwarf_Aranges *aranges;
    Dwarf_Addr start;
    Dwarf_Word size;
    Dwarf_Off unit;
    size_t count;

    if (dwarf_getaranges(dwarf, &aranges, &count) < 0)
        return;

    for (size_t i = 0; i < count; i++)
        if (dwarf_getarangeinfo(dwarf_onearange(aranges, i), &start, &size, &unit) < 0 ||
            code_ranges_add(ranges, (CodeRange){start, start + size, unit}) < 0)
            return;
}

static void read_units(Dwarf *dwarf, CodeRanges *ranges) {
    Dwarf_Addr base, start, end;
    Dwarf_Die die;

    ranges->count = 0;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        for (ptrdiff_t at = 0; die.cu && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
            if (code_ranges_add(ranges, (CodeRange){start, end, dwarf_dieoffset(&die)}) < 0)
                break;
    ARRAY_SORT(ranges, compare_ranges);
}

/* .debug_aranges is quick to read, but clang leaves its units out. */
bool unit_index_find(UnitIndex *index, uint64_t address, Dwarf_Die *ret, uint64_t *ret_end) {
    Dwarf *dwarf = get_dwarf(index);

    if (dwarf && index->progress == UNITS_UNREAD) {
        dwarf_open_units(&index->open);
        read_aranges(dwarf, &index->units);
        index->progress = UNITS_FROM_ARANGES;
    }

    const CodeRange *range = search(&index->units, address, ret_end);
    if (!range && index->progress == UNITS_FROM_ARANGES) {
        read_units(dwarf, &index->units);
        index->progress = UNITS_COMPLETE;
        range = search(&index->units, address, ret_end);
    }
    return range && dwarf_offdie(dwarf, range->offset, ret);
}

LineTable unit_index_lines(UnitIndex *index, uint64_t address) {
    Dwarf *dwarf = get_dwarf(index);
    LineTable table;
    Dwarf_Die unit;
    uint64_t end;

    if (!TAKE(index->lines_read, true)) {
        if (line_index_read(index->open.lines, &index->line_tables) < 0)
            array_clear(&index->line_tables);
        ARRAY_SORT(&index->line_tables, compare_ranges);
    }

    if (index->line_tables.count > 0) {
        const CodeRange *range = search(&index->line_tables, address, &end);

        if (!range)
            return (LineTable){0};
        if (dwarf_next_lines(dwarf, range->offset, &(Dwarf_Off){0}, &(Dwarf_CU *){NULL}, NULL, NULL,
                             &table.rows, &table.count) == 0)
            return table;
    } else if (unit_index_find(index, address, &unit, &end) &&
               dwarf_getsrclines(&unit, &table.rows, &table.count) == 0) {
        return table;
    }
    return (LineTable){0};
}
