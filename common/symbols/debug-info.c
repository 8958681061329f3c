#include "common/symbols/debug-info.h"

#include <dwarf.h>
#include <search.h>

#include "common/lock.h"
#include "common/symbols/demangle.h"
#include "common/symbols/inline-table.h"
#include "common/symbols/unit-index.h"
#include "common/text.h"

typedef struct UnitInlines {
    Dwarf_Off unit;
    InlineTable table;
} UnitInlines;

struct DebugInfo {
    pthread_mutex_t lock; /* libdw fills its caches as it is read. */
    UnitIndex index;
    bool lacks_split;

    /* tsearch() trees */
    void *inlines;
    void *paths;
    void *inlined_symbols;
};

int debug_info_new(Elf *elf, DebugInfo **ret) {
    DebugInfo *info = malloc(sizeof(*info));
    if (!info)
        return -ENOMEM;

    *info = (DebugInfo){.lock = PTHREAD_MUTEX_INITIALIZER, .index.elf = elf};
    *ret = info;
    return 0;
}

static void unit_inlines_free(void *inlines) {
    inline_table_clear(&((UnitInlines *)inlines)->table);
    free(inlines);
}

void debug_info_free(DebugInfo *info) {
    if (!info)
        return;

    tdestroy(info->inlined_symbols, free_nothing);
    tdestroy(info->paths, free);
    tdestroy(info->inlines, unit_inlines_free);
    unit_index_clear(&info->index);
    elf_end(info->index.elf);
    free(info);
}

void debug_info_set_origin(DebugInfo *info, const char *file, const char *symfs) {
    LOCK_SCOPE(&info->lock);
    info->index.file = file;
    info->index.symfs = symfs;
}

int debug_info_frame_rule(DebugInfo *info, uint64_t address, FrameRule **ret) {
    LOCK_SCOPE(&info->lock);
    Dwarf_CFI *cfi = unit_index_cfi(&info->index);

    return cfi ? frame_rule_new(cfi, address, ret) : -ENOENT;
}

unsigned debug_info_shortfalls(DebugInfo *info) {
    LOCK_SCOPE(&info->lock);
    return (info->index.lacks_shared ? LACKS_SHARED_DWARF : 0) |
           (info->lacks_split ? LACKS_SPLIT_DWARF : 0);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

/* `base` is where the unit was compiled, or NULL. */
static SourceLine intern_line(DebugInfo *info, const char *base, const char *file, uint32_t line) {
    _cleanup_free_ char *path =
        *file != '/' && base && *base == '/' ? text_format("%s/%s", base, file) : strdup(file);
    char **known = path ? tsearch(path, &info->paths, compare_paths) : NULL;

    if (!known)
        return (SourceLine){0};
    return (SourceLine){*known == path ? TAKE_PTR(path) : *known, line};
}

static SourceLine source_line(DebugInfo *info, Dwarf_Files *files, size_t index, int line) {
    const char *file = dwarf_filesrc(files, index, NULL, NULL), *const * directories;
    size_t count;

    if (!file || line <= 0 || dwarf_getsrcdirs(files, &directories, &count) < 0)
        return (SourceLine){0};
    return intern_line(info, count > 0 ? directories[0] : NULL, file, (uint32_t)line);
}

static SourceLine source_at(DebugInfo *info, LinePlace place) {
    if (!place.name)
        return (SourceLine){0};

    _cleanup_free_ char *file = *place.name == '/' || !*place.directory
                                    ? strdup(place.name)
                                    : text_format("%s/%s", place.directory, place.name);
    return file ? intern_line(info, place.base, file, place.line) : (SourceLine){0};
}

static uint64_t row_address(LineTable table, size_t index) {
    Dwarf_Addr address = 0;

    dwarf_lineaddr(dwarf_onesrcline(table.rows, index), &address);
    return address;
}

/* NULL for a row that only marks where code ends. */
static Dwarf_Line *code_row(LineTable table, size_t index) {
    Dwarf_Line *row = dwarf_onesrcline(table.rows, index);
    bool is_end;

    return dwarf_lineendsequence(row, &is_end) == 0 && !is_end ? row : NULL;
}

static size_t count_rows_before(LineTable table, uint64_t address) {
    size_t low = 0;

    for (size_t high = table.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (row_address(table, middle) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Later rows for the same address are those of the body, or of what was inlined there. */
static Dwarf_Line *first_row_for(LineTable table, uint64_t address) {
    size_t low = count_rows_before(table, address);

    for (size_t i = low; i < table.count && row_address(table, i) == address; i++)
        if (code_row(table, i))
            return code_row(table, i);
    return low > 0 ? code_row(table, low - 1) : NULL;
}

static SourceLine source_of_row(DebugInfo *info, Dwarf_Line *row) {
    Dwarf_Files *files;
    size_t index;
    int line;

    if (!row || dwarf_lineno(row, &line) < 0 || dwarf_line_file(row, &files, &index) < 0)
        return (SourceLine){0};
    return source_line(info, files, index, line);
}

SourceLine debug_info_line(DebugInfo *info, uint64_t address) {
    LinePlace place;

    LOCK_SCOPE(&info->lock);
    if (unit_index_place(&info->index, address, LAST_ROW, &place))
        return source_at(info, place);

    LineTable table = unit_index_lines(&info->index, address);
    size_t rows = count_rows_before(table, address + 1);

    return source_of_row(info, rows > 0 ? code_row(table, rows - 1) : NULL);
}

SourceLine debug_info_function_source(DebugInfo *info, uint64_t address) {
    LinePlace place;

    LOCK_SCOPE(&info->lock);
    if (unit_index_place(&info->index, address, FIRST_ROW, &place))
        return source_at(info, place);
    return source_of_row(info, first_row_for(unit_index_lines(&info->index, address), address));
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
    return source_line(info, files, index, (int)line);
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
    uint8_t type = 0;
    dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    info->lacks_split |= type == DW_UT_skeleton && !split.cu;
    inline_table_init(&added->table, split.cu ? &split : unit);
    return &TAKE_PTR(added)->table;
}

InlinedSpan debug_info_inlined(DebugInfo *info, uint64_t address, SymbolPool *pool,
                               const char *path) {
    Dwarf_Die unit;
    uint64_t end;

    LOCK_SCOPE(&info->lock);
    bool is_known =
        unit_index_find(&info->index, address, &unit, &end) && !info->index.lacks_shared;
    const InlineTable *table = is_known ? inlines_of(info, &unit) : NULL;
    InlineNode *innermost = table ? inline_table_find(table, address, &end) : NULL;

    for (InlineNode *node = innermost; node; node = node->outer) {
        node->call.symbol = node->call.symbol ?: inlined_symbol(info, &node->die, pool, path);
        if (!node->call.symbol)
            return (InlinedSpan){.size = 1};
    }
    return (InlinedSpan){innermost ? &innermost->call : NULL, MAX(end - address, 1)};
}
