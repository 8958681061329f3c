/* Names, files and lines, read from code objects and then remembered. */
#include "common/runtimes/python/internal.h"

#define CACHE_BYTES (2 * MIB)
#define MAX_LINE_TABLE_BYTES (256 * KIB)

enum { MAX_CHARACTERS = 1000, TYPE_NAME = 24, STRING_STATE = 32, BYTES_DATA = 32 };

static void code_free(PythonCode *code) {
    if (!code)
        return;
    free(code->function);
    free(code->file);
    array_clear(&code->line_table);
    free(code);
}
DEFINE_CLEANUP(PythonCode *, code_free)

void python_forget_codes(Python *python) {
    PythonCode *code = python->codes;

    HASH_CLEAR(hh, python->codes);
    while (code)
        code_free(TAKE(code, code->hh.next));
    python->code_bytes = 0;
}

void python_trim_codes(Python *python) {
    if (python->code_bytes > CACHE_BYTES)
        python_forget_codes(python);
}

/* The allocator puts a pointer or 0 in the place of a freed object's count of references. */
static bool is_alive(const Python *python, uint64_t object) {
    uint64_t references = python_word(&python->memory, object);

    return references > 0 && references <= UINT32_MAX;
}

static bool is_code(Python *python, uint64_t object) {
    const MemoryReader *memory = &python->memory;
    uint64_t type = python_word(memory, object + OBJECT_TYPE);
    char name[sizeof("code")];

    if (type != python->code_type &&
        python_read(memory, python_word(memory, type + TYPE_NAME), name, sizeof(name)) &&
        memcmp(name, "code", sizeof(name)) == 0)
        python->code_type = type;
    return type && type == python->code_type;
}

/* Returns the end. Python keeps a path's bytes that are not UTF-8 as U+DC80 to U+DCFF. */
static char *put_utf8(char *out, uint32_t point) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};

    if (point >= 0xdc80 && point <= 0xdcff) {
        *out++ = (char)point;
        return out;
    }

    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

/* In UTF-8, to be freed. NULL unless it is a compact string, as all that the compiler makes are. */
static char *read_string(const Python *python, uint64_t string) {
    enum { KIND_SHIFT = 2, KIND_MASK = 7, COMPACT = 1 << 5, ASCII = 1 << 6, LAST_POINT = 0x10ffff };
    uint64_t length = python_word(&python->memory, string + OBJECT_SIZE);
    uint64_t state = python_word(&python->memory, string + STRING_STATE);
    size_t width = state >> KIND_SHIFT & KIND_MASK;
    uint8_t points[4 * MAX_CHARACTERS];
    char text[4 * MAX_CHARACTERS + 1], *end = text;

    length = MIN(length, (uint64_t)MAX_CHARACTERS);
    string += state & ASCII ? python->layout->ascii_text : python->layout->unicode_text;
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4) ||
        !python_read(&python->memory, string, points, length * width))
        return NULL;

    for (size_t i = 0; i < length; i++) {
        uint32_t point = 0;

        memcpy(&point, points + i * width, width);
        if (point == 0 || point > LAST_POINT)
            return NULL;
        end = put_utf8(end, point);
    }
    *end = '\0';
    return strdup(text);
}

/* Without it, the function's lines are unknown. */
static void read_line_table(const Python *python, uint64_t bytes, Buffer *table) {
    uint64_t size = python_word(&python->memory, bytes + OBJECT_SIZE);

    if (size > 0 && size <= MAX_LINE_TABLE_BYTES && ARRAY_RESERVE(table, size) >= 0 &&
        python_read(&python->memory, bytes + BYTES_DATA, table->items, size))
        table->count = size;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    do
        hash = python_mix(hash, (uint8_t)*text);
    while (*text++);
    return hash;
}

static bool is_as_taken(const Python *python, const RuntimeItem *item, CodeParts *parts) {
    return is_alive(python, item->address) && python_stamp(&python->memory, &python->runtime.hook,
                                                           item->address, parts) == item->stamp;
}

/* The process runs on meanwhile, so the object is checked both before and after. */
static PythonCode *read_code(Python *python, const RuntimeItem *item) {
    _cleanup_(code_freep) PythonCode *code = NULL;
    CodeParts parts;

    if (python->code_bytes > 2 * CACHE_BYTES || !is_as_taken(python, item, &parts) ||
        !is_code(python, item->address) || !(code = calloc(1, sizeof(*code))))
        return NULL;

    code->key.address = item->address;
    code->key.stamp = item->stamp;
    code->last_place = PLACE_END;
    code->function = read_string(python, parts.qualified_name);
    code->file = read_string(python, parts.file);
    code->first_line = (uint32_t)python_word(
        &python->memory, item->address + python->layout->offsets[CODE_FIRST_LINE]);
    if (!code->function || !*code->function || !code->file)
        return NULL;

    read_line_table(python, parts.line_table, &code->line_table);
    if (!is_as_taken(python, item, &parts))
        return NULL;

    code->hash = mix_text(mix_text(code->first_line, code->function), code->file);
    HASH_ADD(hh, python->codes, key, sizeof(code->key), code);
    if (!HASH_WAS_ADDED(code))
        return NULL;

    python->code_bytes +=
        sizeof(*code) + strlen(code->function) + strlen(code->file) + code->line_table.capacity;
    return TAKE_PTR(code);
}

/* Six bits to a byte, lowest first, and the sign in the lowest of all. */
static uint32_t read_line_change(Cursor table) {
    enum { MORE = 0x40, BITS = 6 };
    uint32_t number = 0;
    uint8_t byte = MORE;

    for (unsigned shift = 0; byte & MORE && shift < 32; shift += BITS) {
        byte = cursor_u8(&table);
        number |= (uint32_t)(byte & (MORE - 1)) << shift;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/*
 * Only an entry's first byte has its top bit set. It gives the entry's form, and how many
 * instructions it covers. The form says how the line changes. Columns follow, and are passed over.
 */
static uint32_t find_line(const PythonCode *code, uint32_t instruction) {
    enum { FIRST = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    Cursor table = cursor_over(buffer_bytes(&code->line_table));
    uint32_t line = code->first_line;

    for (uint32_t covered = 0; table.left > 0;) {
        uint8_t byte = cursor_u8(&table), form = byte >> 3 & 0xf;

        if (!(byte & FIRST))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_line_change(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        covered += (byte & 7) + 1;
        if (covered > instruction)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

bool python_name_frame(Python *python, const RuntimeItem *item, NamedFrame *ret) {
    uint64_t key[] = {item->address, item->stamp};
    uint32_t start = python->layout->instructions;
    PythonCode *code = HASH_GET(python->codes, key, key) ?: read_code(python, item);
    if (!code)
        return false;

    /* A frame that has not begun points just before its first instruction. */
    if (TAKE(code->last_place, item->place) != item->place)
        code->last_line = item->place < start
                              ? code->first_line
                              : find_line(code, (item->place - start) / sizeof(uint16_t));

    *ret = (NamedFrame){runtime_frame_word(python_mix(code->hash, code->last_line)), code->function,
                        code->file, code->first_line, code->last_line};
    return true;
}
