#include "common/symbols/unit-index.h"

#include <dwarf.h>
#include <search.h>

#include "common/symbols/debug-file.h"
#include "common/symbols/section.h"

typedef struct KnownProgram {
    uint64_t offset;
    int result;
    LineProgram program;
} KnownProgram;

static void known_program_free(void *known) {
    line_program_clear(&((KnownProgram *)known)->program);
    free(known);
}

void unit_index_clear(UnitIndex *index) {
    tdestroy(TAKE_PTR(index->programs), known_program_free);
    array_clear(&index->line_tables);
    array_clear(&index->units);
    dwarf_close(&index->open);
    dwarf_close(&index->shared);
    elf_end(TAKE_PTR(index->shared_elf));
}

static Dwarf *get_dwarf(UnitIndex *index) {
    if (!TAKE(index->opened, true))
        index->open = dwarf_open(index->elf);
    return index->open.dwarf;
}

static void open_shared(UnitIndex *index) {
    Bytes link = index->open.shared_link;

    index->shared_elf = link.data ? debug_file_find_shared(link, index->file, index->symfs) : NULL;
    if (index->shared_elf) {
        index->shared = dwarf_open(index->shared_elf);
        dwarf_open_units(&index->shared);
    }
    if (index->shared.dwarf)
        dwarf_setalt(index->open.dwarf, index->shared.dwarf);
    else /* `dwz --dwarf-5` links by .debug_sup, and libdw looks its entries up in the wrong file.
          */
        index->lacks_shared = link.data || section_exists(index->elf, ".debug_sup");
}

Dwarf_CFI *unit_index_cfi(UnitIndex *index) {
    if (!TAKE(index->frames_read, true) &&
        (section_exists(index->elf, ".debug_frame") ||
         section_exists(index->elf, ".zdebug_frame")) &&
        get_dwarf(index))
        index->frames = dwarf_open_frames(&index->open, index->elf);
    return index->frames;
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
        open_shared(index);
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

static int compare_programs(const void *a, const void *b) {
    return COMPARE(((const KnownProgram *)a)->offset, ((const KnownProgram *)b)->offset);
}

/* NULL if it cannot be run. */
static const LineProgram *program_at(UnitIndex *index, uint64_t offset) {
    KnownProgram key = {offset};
    KnownProgram **found = tfind(&key, &index->programs, compare_programs);
    if (found)
        return (*found)->result < 0 ? NULL : &(*found)->program;

    _cleanup_free_ KnownProgram *added = malloc(sizeof(*added));
    if (!added)
        return NULL;

    *added = key;
    if (!tsearch(added, &index->programs, compare_programs))
        return NULL;

    KnownProgram *known = TAKE_PTR(added);
    known->result =
        line_program_run(index->open.lines, offset, index->open.line_strings, &known->program);
    return known->result < 0 ? NULL : &known->program;
}

/* Spares inflating the units. */
static bool place_without_units(UnitIndex *index, uint64_t address, LinePlace *ret) {
    if (!TAKE(index->lines_read, true) && get_dwarf(index) && index->open.packed_lines) {
        if (line_index_read(index->open.lines, &index->line_tables) < 0)
            array_clear(&index->line_tables);
        ARRAY_SORT(&index->line_tables, compare_ranges);
    }

    const CodeRange *ranges = index->line_tables.items;
    size_t last = ARRAY_COUNT_UP_TO(&index->line_tables, start, address);

    /* Several start at one address if some cover no code. */
    *ret = (LinePlace){0};
    for (size_t n = last; n > 0 && !ret->name && ranges[n - 1].start == ranges[last - 1].start;
         n--) {
        const LineProgram *program = program_at(index, ranges[n - 1].offset);
        if (!program)
            return false;
        *ret = line_program_find(program, address, FIRST_ROW);
    }
    return index->line_tables.count > 0;
}

bool unit_index_place(UnitIndex *index, uint64_t address, RowChoice choice, LinePlace *ret) {
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    Dwarf_Die unit;
    uint64_t end;

    if (choice == FIRST_ROW && place_without_units(index, address, ret))
        return true;
    if (!unit_index_find(index, address, &unit, &end) ||
        dwarf_formudata(dwarf_attr(&unit, DW_AT_stmt_list, &attribute), &offset) != 0)
        return false;

    const LineProgram *program = program_at(index, offset);
    if (!program)
        return false;

    *ret = line_program_find(program, address, choice);
    if (ret->name && !*ret->base)
        ret->base = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    return true;
}

LineTable unit_index_lines(UnitIndex *index, uint64_t address) {
    LineTable table;
    Dwarf_Die unit;
    uint64_t end;

    if (unit_index_find(index, address, &unit, &end) &&
        dwarf_getsrclines(&unit, &table.rows, &table.count) == 0)
        return table;
    return (LineTable){0};
}
