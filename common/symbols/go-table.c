/* The formats are those of pcHeader, _func and inlinedCall in Go's runtime/symtab.go. */
#include "common/symbols/go-table.h"

#include "common/cursor.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

/* Two zeros, the size of the shortest instruction, and that of a pointer. */
#define SIZES_OF_AMD64 UINT32_C(0x08010000)

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };
enum { RUNS_OF_INLINES = 2, EXTRA_OF_INLINES = 3 };
enum { INDEX_ENTRY_BYTES = 8, CALL_BYTES_1_18 = 20, CALL_BYTES_1_20 = 16 };

static Cursor cursor_at(Bytes bytes, uint64_t offset) {
    Cursor cursor = cursor_over(bytes);

    cursor_skip(&cursor, offset);
    return cursor;
}

int go_table_parse(Bytes bytes, GoTable *ret) {
    Cursor header = cursor_over(bytes);
    uint32_t magic = cursor_u32(&header);

    if (cursor_u32(&header) != SIZES_OF_AMD64)
        return -EBADMSG;
    if (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20)
        return -EPROTONOSUPPORT;

    uint64_t count = cursor_u64(&header);
    GoTable table = {magic == MAGIC_GO_1_20, (uint32_t)count};
    Bytes *parts[] = {&table.names, &table.unit_files, &table.files, &table.runs, &table.functions};

    /* The number of files, and the address of the text, which newer versions leave 0. */
    cursor_skip(&header, 2 * sizeof(uint64_t));
    uint64_t start = cursor_u64(&header);
    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        uint64_t end = i + 1 < ELEMENTSOF(parts) ? cursor_u64(&header) : bytes.size;

        if (header.failed || start > end || end > bytes.size)
            return -EBADMSG;
        *parts[i] = (Bytes){bytes.data + start, end - start};
        start = end;
    }
    if (count == 0 || count >= UINT32_MAX || count >= table.functions.size / INDEX_ENTRY_BYTES)
        return -EBADMSG;

    *ret = table;
    return 0;
}

/* NULL unless a whole string starts there. */
static const char *string_at(Bytes strings, uint32_t offset) {
    Cursor cursor = cursor_at(strings, offset);
    const char *text = cursor_string(&cursor);

    return *text && (offset == 0 || text[-1] == '\0') ? text : NULL;
}

/* The index has one more entry than there are functions, for the end of the last. */
static uint64_t start_of(const GoTable *table, uint32_t index) {
    Cursor entry = cursor_at(table->functions, (uint64_t)index * INDEX_ENTRY_BYTES);

    return table->text + cursor_u32(&entry);
}

/* Reads a list of `count` numbers, and returns one of them. */
static uint32_t pick(Cursor *cursor, uint32_t count, uint32_t index, uint32_t otherwise) {
    Cursor item = cursor_at(cursor_bytes(cursor, count * sizeof(uint32_t)), index * sizeof(index));
    uint32_t value = cursor_u32(&item);

    return item.failed ? otherwise : value;
}

bool go_table_function(const GoTable *table, uint32_t index, GoFunction *ret) {
    if (index >= table->count)
        return false;

    Cursor entry = cursor_at(table->functions, (uint64_t)index * INDEX_ENTRY_BYTES);
    GoFunction function = {.start = table->text + cursor_u32(&entry)};
    Cursor record = cursor_at(table->functions, cursor_u32(&entry));
    bool agrees = table->text + cursor_u32(&record) == function.start;

    function.end = start_of(table, index + 1);
    function.name = string_at(table->names, cursor_u32(&record));
    cursor_skip(&record, 2 * sizeof(uint32_t)); /* About its arguments and its deferred calls. */
    function.depths = cursor_u32(&record);
    function.files = cursor_u32(&record);
    function.lines = cursor_u32(&record);
    uint32_t further_runs = cursor_u32(&record);
    function.unit = cursor_u32(&record);
    cursor_skip(&record, (table->has_start_lines ? sizeof(uint32_t) : 0) + 1);

    uint8_t flags = cursor_u8(&record);
    function.outermost = flags & FLAG_TOP_FRAME;
    function.switches_stack = flags & FLAG_WRITES_SP;
    cursor_skip(&record, 1);

    uint8_t extras = cursor_u8(&record);
    function.inlines = pick(&record, further_runs, RUNS_OF_INLINES, 0);
    function.calls = pick(&record, extras, EXTRA_OF_INLINES, UINT32_MAX);
    if (record.failed || !agrees || !function.name || function.start >= function.end)
        return false;

    *ret = function;
    return true;
}

bool go_table_find(const GoTable *table, uint64_t address, GoFunction *ret) {
    uint32_t low = 0;

    for (uint32_t high = table->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && go_table_function(table, low - 1, ret) && address < ret->end;
}

static uint32_t read_varint(Cursor *cursor) {
    uint32_t value = 0;

    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint8_t byte = cursor_u8(cursor);

        value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

/*
 * A value that varies over a function is stored as runs: a change from the last value, zigzag
 * encoded, and for how many bytes of code the result holds. -1 stands for none.
 */
static int32_t value_at(const GoTable *table, const GoFunction *function, uint32_t offset,
                        uint64_t address, uint64_t *end) {
    Cursor runs = cursor_at(table->runs, offset);
    uint32_t value = UINT32_MAX;

    for (uint64_t at = function->start; offset != 0;) {
        uint32_t change = read_varint(&runs), length = read_varint(&runs);

        if (runs.failed || (change == 0 && at > function->start))
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        at += length;
        if (address < at) {
            if (end)
                *end = MIN(*end, at);
            return (int32_t)value;
        }
    }
    return -1;
}

int32_t go_table_depth(const GoTable *table, const GoFunction *function, uint64_t address) {
    return value_at(table, function, function->depths, address, NULL);
}

SourceLine go_table_line(const GoTable *table, const GoFunction *function, uint64_t address) {
    int32_t file = value_at(table, function, function->files, address, NULL);
    int32_t line = value_at(table, function, function->lines, address, NULL);
    if (file < 0 || line <= 0)
        return (SourceLine){0};

    Cursor slot = cursor_at(table->unit_files,
                            ((uint64_t)function->unit + (uint32_t)file) * sizeof(uint32_t));
    const char *name = string_at(table->files, cursor_u32(&slot));
    return name && !slot.failed ? (SourceLine){name, (uint32_t)line} : (SourceLine){0};
}

int go_table_inlined(const GoTable *table, const GoFunction *function, uint64_t address,
                     uint64_t *end, GoInlinedCall *ret) {
    int32_t index = value_at(table, function, function->inlines, address, end);

    *end = MIN(*end, function->end);
    if (index < 0)
        return 0;

    uint64_t size = table->has_start_lines ? CALL_BYTES_1_20 : CALL_BYTES_1_18;
    Cursor record = cursor_at(table->extras, function->calls + (uint64_t)index * size);
    cursor_skip(&record, (table->has_start_lines ? 1 : 3) * sizeof(uint32_t));

    GoInlinedCall call = {string_at(table->names, cursor_u32(&record))};
    call.call_site = function->start + cursor_u32(&record);
    call.start_line = table->has_start_lines ? cursor_u32(&record) : 0;

    /* A caller is listed before what it calls, so a walk outwards always ends. */
    if (record.failed || !call.name || call.call_site >= function->end ||
        value_at(table, function, function->inlines, call.call_site, NULL) >= index)
        return -EBADMSG;

    *ret = call;
    return 1;
}
