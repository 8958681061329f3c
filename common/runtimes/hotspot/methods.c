/* From the address of a Method to its class, its name, its file and its lines. */
#include "common/runtimes/hotspot/internal.h"
#include "common/text.h"

enum { MAX_NAME_BYTES = 1024, MAX_LINE_TABLE_BYTES = 32768, HAS_LINE_TABLE = 1 };

/* The objects that hold those. The last two are Symbols. */
typedef struct MethodParts {
    uint64_t body, pool, class_name, name;
} MethodParts;

static uint64_t pool_entry(const Hotspot *jvm, uint64_t pool, uint64_t index) {
    return index ? hotspot_word(jvm, pool + index * WORD_BYTES, SIZE_OF_POOL) : 0;
}

static MethodParts read_parts(const Hotspot *jvm, uint64_t method) {
    uint64_t body = hotspot_word(jvm, method, METHOD_CONST);
    uint64_t pool = hotspot_word(jvm, body, CONST_POOL);

    return (MethodParts){
        body, pool, hotspot_word(jvm, hotspot_word(jvm, pool, POOL_CLASS), CLASS_NAME),
        pool_entry(jvm, pool, hotspot_number(jvm, body, CONST_NAME, sizeof(uint16_t)))};
}

/* A Symbol begins with a count of references, and then a hash with random bits in it. */
static uint64_t stamp_of(const Hotspot *jvm, MethodParts parts) {
    uint16_t head[2];

    hotspot_read(jvm, parts.class_name, head, sizeof(head));
    return hotspot_mix(hotspot_mix(hotspot_mix(head[1], parts.body), parts.class_name), parts.name);
}

static uint64_t read_stamp(const Hotspot *jvm, uint64_t method) {
    return stamp_of(jvm, read_parts(jvm, method));
}

/* False for what no compiler would write as a name. */
static bool read_symbol(const Hotspot *jvm, uint64_t symbol, char ret[MAX_NAME_BYTES]) {
    size_t length = hotspot_number(jvm, symbol, SYMBOL_LENGTH, sizeof(uint16_t));

    if (length == 0 || length >= MAX_NAME_BYTES ||
        !hotspot_read(jvm, symbol + jvm->layout[SYMBOL_BODY], ret, length))
        return false;

    ret[length] = '\0';
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)ret[i] < ' ' || (uint8_t)ret[i] >= 0xf8)
            return false;
    return true;
}

static uint32_t unpack_signed(const Hotspot *jvm, Cursor *stream) {
    uint32_t number = hotspot_unpack(jvm, stream);

    return number >> 1 ^ -(number & 1);
}

static int compare_line_starts(const void *left, const void *right) {
    const LineStart *a = left, *b = right;

    return COMPARE(a->bci, b->bci) ?: COMPARE(b->line, a->line);
}

/*
 * The table follows the bytecodes. Each byte holds the steps to the next bytecode index and line,
 * or says that they follow in full. One that does not end in its ConstMethod gives no lines.
 */
static void read_lines(const Hotspot *jvm, uint64_t body, JavaMethod *method) {
    enum { IN_FULL = 0xff, LINE_BITS = 3 };
    uint64_t start = method->bytecodes + method->bytecode_count;
    uint64_t end = body + hotspot_number(jvm, body, CONST_SIZE, sizeof(uint32_t)) * WORD_BYTES;
    uint8_t bytes[MAX_LINE_TABLE_BYTES];
    Cursor table = cursor_over((Bytes){bytes, MIN(end - start, sizeof(bytes))});
    LineStart at = {0};

    if (!(hotspot_number(jvm, body, CONST_FLAGS, 1) & HAS_LINE_TABLE) || end <= start ||
        !hotspot_read(jvm, start, bytes, table.left))
        return;

    for (uint8_t step; (step = cursor_u8(&table));) {
        at.bci += step == IN_FULL ? unpack_signed(jvm, &table) : (uint32_t)step >> LINE_BITS;
        at.line += step == IN_FULL ? unpack_signed(jvm, &table) : step % (1U << LINE_BITS);
        table.failed |= at.line > UINT16_MAX || ARRAY_PUSH(&method->lines, at) < 0;
    }
    if (table.failed)
        array_clear(&method->lines);
    ARRAY_SORT(&method->lines, compare_line_starts);
}

uint32_t java_method_line(const JavaMethod *method, uint32_t bci) {
    size_t count = ARRAY_COUNT_UP_TO(&method->lines, bci, bci);

    return count > 0 && bci < method->bytecode_count ? method->lines.items[count - 1].line : 0;
}

/* A hidden class's name ends in its address. The `$Holder` classes have method handles' code. */
static bool is_hidden_class(const char *name) {
    return strstr(name, "+0x") ||
           (skip_prefix(name, "java/lang/invoke/") && strstr(name, "$Holder"));
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    do
        hash = hotspot_mix(hash, (uint8_t)*text);
    while (*text++);
    return hash;
}

static bool read_names(const Hotspot *jvm, MethodParts parts, JavaMethod *method) {
    char class_name[MAX_NAME_BYTES], name[MAX_NAME_BYTES], file[MAX_NAME_BYTES];
    uint64_t file_index = hotspot_number(jvm, parts.pool, POOL_FILE, sizeof(uint16_t));

    if (!read_symbol(jvm, parts.class_name, class_name) || !read_symbol(jvm, parts.name, name))
        return false;

    method->is_hidden = is_hidden_class(class_name);
    for (char *slash = class_name; (slash = strchr(slash, '/'));)
        *slash = '.';
    method->function = text_format("%s.%s", class_name, name);
    method->file =
        strdup(read_symbol(jvm, pool_entry(jvm, parts.pool, file_index), file) ? file : "");
    return method->function && method->file;
}

static void method_free(JavaMethod *method) {
    if (!method)
        return;
    free(method->function);
    free(method->file);
    array_clear(&method->lines);
    free(method);
}
DEFINE_CLEANUP(JavaMethod *, method_free)

/* A pool and its cache point to each other, which stray words do not. */
static bool is_pool(const Hotspot *jvm, uint64_t pool) {
    return pool && hotspot_word(jvm, hotspot_word(jvm, pool, POOL_CACHE), CACHE_POOL) == pool;
}

/* The process runs on meanwhile, so the stamp is read both before and after. */
static JavaMethod *read_method(const Hotspot *jvm, uint64_t address, const Tenancy *before) {
    _cleanup_(method_freep) JavaMethod *method = NULL;
    MethodParts parts = read_parts(jvm, address);

    if (!is_pool(jvm, parts.pool) || !(method = calloc(1, sizeof(*method))))
        return NULL;

    method->address = address;
    method->tenancy = tenancy_begin(jvm, stamp_of(jvm, parts), before);
    method->bytecodes = parts.body + jvm->layout[SIZE_OF_CONST];
    method->bytecode_count =
        (uint32_t)hotspot_number(jvm, parts.body, CONST_CODE_SIZE, sizeof(uint16_t));
    read_lines(jvm, parts.body, method);
    if (!read_names(jvm, parts, method) || read_stamp(jvm, address) != method->tenancy.stamp)
        return NULL;

    method->first_line = java_method_line(method, 0);
    method->hash = mix_text(mix_text(method->first_line, method->function), method->file);
    return TAKE_PTR(method);
}

static JavaMethod *add_method(Hotspot *jvm, uint64_t address, JavaMethod *old) {
    if (!hotspot_has_room(jvm) || ARRAY_RESERVE(&jvm->old_methods, 1) < 0)
        return NULL;

    _cleanup_(method_freep) JavaMethod *method =
        read_method(jvm, address, old ? &old->tenancy : NULL);
    if (!method)
        return NULL;

    if (old) {
        HASH_DEL(jvm->methods, old);
        jvm->old_methods.items[jvm->old_methods.count++] = old;
    }
    HASH_ADD(hh, jvm->methods, address, sizeof(method->address), method);
    if (!HASH_WAS_ADDED(method))
        return NULL;

    jvm->cached_bytes += sizeof(*method) + strlen(method->function) + strlen(method->file) +
                         method->lines.capacity * sizeof(*method->lines.items);
    return TAKE_PTR(method);
}

const JavaMethod *hotspot_method(Hotspot *jvm, uint64_t address) {
    JavaMethod *method = HASH_GET(jvm->methods, address, &address);

    if (!method || !tenancy_lasts(jvm, &method->tenancy, address, read_stamp))
        method = add_method(jvm, address, method);
    return method && tenancy_has_begun(jvm, &method->tenancy) ? method : NULL;
}

void hotspot_forget_methods(Hotspot *jvm) {
    JavaMethod *method = jvm->methods;

    HASH_CLEAR(hh, jvm->methods);
    while (method)
        method_free(TAKE(method, method->hh.next));
    ARRAY_FOREACH(old, &jvm->old_methods)
        method_free(*old);
    array_clear(&jvm->old_methods);
}
