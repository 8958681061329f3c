#include "client/symbols/debug-info.h"

#include <dwarf.h>
#include <search.h>

#include "client/symbols/dwarf-open.h"
#include "client/symbols/inline-table.h"
#include "common/demangle.h"
#include "common/lock.h"
#include "common/text.h"

typedef struct UnitRange {
    uint64_t start;
    uint64_t end;
    Dwarf_Off unit;
} UnitRange;

typedef struct UnitInlines {
    Dwarf_Off unit;
    InlineTable table;
} UnitInlines;

struct DebugInfo {
    pthread_mutex_t lock; /* libdw fills its caches as it is read. */
    Elf *elf;
    OpenDwarf open;
    enum { INDEX_NONE, INDEX_FROM_ARANGES, INDEX_FROM_UNITS } index;
    ARRAY(UnitRange) ranges; /* By start. */

    /* tsearch() trees */
    void *inlines;
    void *paths;
    void *inlined_symbols;
};

int debug_info_new(Elf *elf, DebugInfo **ret) {
    DebugInfo *info = malloc(sizeof(*info));
    if (!info)
        return -ENOMEM;

    *info = (DebugInfo){.lock = PTHREAD_MUTEX_INITIALIZER, .elf = elf};
    *ret = info;
    return 0;
}

static void unit_inlines_free(void *inlines) {
    inline_table_clear(&((UnitInlines *)inlines)->table);
    free(inlines);
}

static void leave_to_pool(_unused_ void *symbol) {
}

void debug_info_free(DebugInfo *info) {
    if (!info)
        return;

    tdestroy(info->inlined_symbols, leave_to_pool);
    tdestroy(info->paths, free);
    tdestroy(info->inlines, unit_inlines_free);
    array_clear(&info->ranges);
    dwarf_close(&info->open);
    elf_end(info->elf);
    free(info);
}

/* Linkers put the code that they discard at address 0. */
static int add_range(DebugInfo *info, UnitRange range) {
    return range.start > 0 && range.start < range.end ? ARRAY_PUSH(&info->ranges, range) : 0;
}

static void index_aranges(DebugInfo *info) {
    Dwarf_Aranges *aranges;
    Dwarf_Word size;
    UnitRange range;
    size_t count;

    if (dwarf_getaranges(info->open.dwarf, &aranges, &count) < 0)
        return;

    for (size_t i = 0; i < count; i++)
        if (dwarf_getarangeinfo(dwarf_onearange(aranges, i), &range.start, &size, &range.unit) <
                0 ||
            add_range(info, (UnitRange){range.start, range.start + size, range.unit}) < 0)
            return;
}

static int compare_ranges(const void *a, const void *b) {
    return COMPARE(((const UnitRange *)a)->start, ((const UnitRange *)b)->start);
}

static void index_units(DebugInfo *info) {
    Dwarf_Addr base, start, end;
    Dwarf_Die die;

    info->ranges.count = 0;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(info->open.dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        for (ptrdiff_t at = 0; die.cu && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
            if (add_range(info, (UnitRange){start, end, dwarf_dieoffset(&die)}) < 0)
                break;
    ARRAY_SORT(&info->ranges, compare_ranges);
}

/* Sets `ret_end` to where the answer may change, whether there is a unit or not. */
static bool search_index(const DebugInfo *info, uint64_t address, Dwarf_Die *ret,
                         uint64_t *ret_end) {
    size_t next = ARRAY_COUNT_UP_TO(&info->ranges, start, address);

    *ret_end = next < info->ranges.count ? info->ranges.items[next].start : UINT64_MAX;
    if (next == 0 || info->ranges.items[next - 1].end <= address)
        return false;

    *ret_end = info->ranges.items[next - 1].end;
    return dwarf_offdie(info->open.dwarf, info->ranges.items[next - 1].unit, ret);
}

/* .debug_aranges is quick to read, but clang leaves its units out. */
static bool find_unit(DebugInfo *info, uint64_t address, Dwarf_Die *ret, uint64_t *ret_end) {
    if (info->index == INDEX_NONE) {
        info->open = dwarf_open(info->elf);
        info->index = INDEX_FROM_ARANGES;
        index_aranges(info);
    }
    if (search_index(info, address, ret, ret_end))
        return true;
    if (info->index == INDEX_FROM_UNITS)
        return false;

    info->index = INDEX_FROM_UNITS;
    index_units(info);
    return search_index(info, address, ret, ret_end);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

/* Takes a relative name to be within the directory in which the unit was compiled. */
static SourceLine source_line(DebugInfo *info, Dwarf_Die *unit, const char *file, int line) {
    if (!file || line <= 0)
        return (SourceLine){0};

    const char *directory = *file == '/' ? NULL : text_attribute(unit, DW_AT_comp_dir);
    _cleanup_free_ char *path =
        directory && *directory == '/' ? text_format("%s/%s", directory, file) : strdup(file);
    char **known = path ? tsearch(path, &info->paths, compare_paths) : NULL;

    if (!known)
        return (SourceLine){0};
    return (SourceLine){*known == path ? TAKE_PTR(path) : *known, (uint32_t)line};
}

/* Later rows for the same address are those of the body, or of what was inlined there. */
static Dwarf_Line *first_row_at(Dwarf_Die *unit, uint64_t address) {
    Dwarf_Lines *rows;
    Dwarf_Addr at = 0;
    size_t low = 0, count;
    bool is_end;

    if (dwarf_getsrclines(unit, &rows, &count) < 0)
        return NULL;

    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;

        dwarf_lineaddr(dwarf_onesrcline(rows, middle), &at);
        if (at < address)
            low = middle + 1;
        else
            high = middle;
    }
    for (Dwarf_Line *row; low < count && (row = dwarf_onesrcline(rows, low)); low++) {
        if (dwarf_lineaddr(row, &at) < 0 || at > address)
            break;
        if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end)
            return row;
    }
    return dwarf_getsrc_die(unit, address);
}

SourceLine debug_info_function_source(DebugInfo *info, uint64_t address) {
    Dwarf_Die unit;
    uint64_t end;
    int line;

    LOCK_SCOPE(&info->lock);
    Dwarf_Line *row = find_unit(info, address, &unit, &end) ? first_row_at(&unit, address) : NULL;
    if (!row || dwarf_lineno(row, &line) < 0)
        return (SourceLine){0};
    return source_line(info, &unit, dwarf_linesrc(row, NULL, NULL), line);
}

/* dwarf_decl_file() refuses file 0, which is clang's main file, and asserts on split units. */
static SourceLine declared_at(DebugInfo *info, Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word index;
    Dwarf_Word line;
    Dwarf_Die unit;

    if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_line, &attribute), &line) < 0 ||
        dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &index) < 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) < 0)
        return (SourceLine){0};
    return source_line(info, &unit, dwarf_filesrc(files, index, NULL, NULL), (int)line);
}

/* Each unit describes a header's functions anew, and may spell its path in another way. */
static int compare_symbols(const void *left, const void *right) {
    const Symbol *a = left, *b = right;

    return COMPARE(a->declared.line, b->declared.line) ?: strcmp(a->name, b->name);
}

static const Symbol *inlined_symbol(DebugInfo *info, Dwarf_Die *call, SymbolPool *pool,
                                    const char *path) {
    const char *linked = text_attribute(call, DW_AT_linkage_name) ?: "";
    Demangled buffer;
    Symbol model = {
        .kind = SYMBOL_FUNCTION,
        .name = demangle(linked, &buffer),
        .image = path,
        .inlined = true,
        .declared = declared_at(info, call),
    };

    /* In C, a linkage name is an alias such as "__GI_memcpy". */
    if (model.name == linked)
        model.name = text_attribute(call, DW_AT_name) ?: "[inlined]";

    const Symbol **known = tfind(&model, &info->inlined_symbols, compare_symbols);
    const Symbol *symbol = known ? *known : symbol_pool_copy(pool, &model);
    return symbol && tsearch(symbol, &info->inlined_symbols, compare_symbols) ? symbol : NULL;
}

static int compare_units(const void *a, const void *b) {
    return COMPARE(((const UnitInlines *)a)->unit, ((const UnitInlines *)b)->unit);
}

static const InlineTable *inlines_of(DebugInfo *info, Dwarf_Die *unit) {
    UnitInlines key = {dwarf_dieoffset(unit)};
    UnitInlines **known = tfind(&key, &info->inlines, compare_units);
    if (known)
        return &(*known)->table;

    _cleanup_free_ UnitInlines *added = malloc(sizeof(*added));
    if (!added)
        return NULL;

    *added = key;
    if (!tsearch(added, &info->inlines, compare_units))
        return NULL;

    /* With -gsplit-dwarf, the unit is a mere skeleton, and libdw finds the .dwo file. */
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    inline_table_init(&added->table, split.cu ? &split : unit);
    return &TAKE_PTR(added)->table;
}

InlinedSpan debug_info_inlined(DebugInfo *info, uint64_t address, SymbolPool *pool,
                               const char *path) {
    Dwarf_Die unit;
    uint64_t end;

    LOCK_SCOPE(&info->lock);
    const InlineTable *table =
        find_unit(info, address, &unit, &end) ? inlines_of(info, &unit) : NULL;
    InlineNode *innermost = table ? inline_table_find(table, address, &end) : NULL;

    for (InlineNode *node = innermost; node; node = node->outer) {
        node->call.symbol = node->call.symbol ?: inlined_symbol(info, &node->die, pool, path);
        if (!node->call.symbol)
            return (InlinedSpan){.size = 1};
    }
    return (InlinedSpan){innermost ? &innermost->call : NULL, MAX(end - address, 1)};
}
