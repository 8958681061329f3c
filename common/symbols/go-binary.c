/*
 * The table need not have a section of its own, and does not say where the code is. But Go's
 * runtime finds both by a structure in the data, `moduledata`, which begins with a pointer to the
 * table. So we look for something like a table, and believe it once such a structure agrees.
 */
#include "common/symbols/go-binary.h"

#include "common/cursor.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/section.h"

/* The words of `moduledata`. Versions differ in which one points to the extras. */
enum {
    MODULE_NAMES = 1,
    MODULE_FIRST_ADDRESS = 20,
    MODULE_END_ADDRESS = 21,
    MODULE_TEXT = 22,
    MODULE_EARLIEST_EXTRAS = 38,
    MODULE_WORDS = 48,
};

enum { MAX_CANDIDATES = 16, CALLS_TO_CHECK = 64 };

typedef struct Module {
    uint64_t words[MODULE_WORDS];
} Module;

/* Where a pointer is relocated, some linkers leave it 0 in the file. */
static Bytes relocations_of(Elf *elf) {
    GElf_Shdr header;
    Elf_Data *data = section_find(elf, ".rela.dyn", &header) ?: section_find(elf, ".rela", &header);

    return data ? (Bytes){data->d_buf, data->d_size} : (Bytes){0};
}

static bool next_relative(Cursor *relocations, Elf64_Rela *ret) {
    do
        cursor_read(relocations, ret, sizeof(*ret));
    while (!relocations->failed && ret->r_info != R_X86_64_RELATIVE);
    return !relocations->failed;
}

static Module read_module(Elf *elf, uint64_t address) {
    Cursor relocations = cursor_over(relocations_of(elf));
    Module module;

    bytes_read_versioned(elf_bytes_at(elf, address), &module, sizeof(module));
    for (Elf64_Rela each; next_relative(&relocations, &each);)
        if (each.r_offset - address < sizeof(module))
            module.words[(each.r_offset - address) / sizeof(uint64_t)] = (uint64_t)each.r_addend;
    return module;
}

/* The address of the module whose first two words are these, or 0. */
static uint64_t find_module(Elf *elf, const uint64_t words[2]) {
    Cursor relocations = cursor_over(relocations_of(elf));
    uint64_t address = elf_search(elf, PF_W, 0, (Bytes){(const void *)words, 2 * sizeof(*words)});

    for (Elf64_Rela each; !address && next_relative(&relocations, &each);)
        if ((uint64_t)each.r_addend == words[0])
            address = each.r_offset;
    return address;
}

/* With the wrong extras, hardly any inlined call has a name and a place in its function. */
static bool inlined_calls_make_sense(const GoTable *table) {
    size_t checked = 0;
    GoFunction function;
    GoInlinedCall call;

    for (uint32_t i = 0; checked < CALLS_TO_CHECK && go_table_function(table, i, &function); i++)
        for (uint64_t at = function.start, end; at < function.end && checked < CALLS_TO_CHECK;
             at = end) {
            end = function.end;
            int r = go_table_inlined(table, &function, at, &end, &call);
            if (r < 0 || (r > 0 && call.name == (const char *)table->names.data))
                return false;
            checked += (size_t)r;
        }
    return checked == CALLS_TO_CHECK;
}

static Bytes find_extras(Elf *elf, GoTable table, const Module *module) {
    for (size_t i = MODULE_EARLIEST_EXTRAS; i < MODULE_WORDS; i++) {
        table.extras = elf_bytes_at(elf, module->words[i]);
        if (inlined_calls_make_sense(&table))
            return table.extras;
    }
    return (Bytes){0};
}

static bool read_table(Elf *elf, uint64_t address, GoTable *ret) {
    Bytes bytes = elf_bytes_at(elf, address);
    GoFunction first, last;
    GoTable table;

    if (go_table_parse(bytes, &table) < 0)
        return false;

    uint64_t names = address + (uint64_t)(table.names.data - bytes.data);
    Module module = read_module(elf, find_module(elf, (uint64_t[]){address, names}));
    table.text = module.words[MODULE_TEXT];
    if (module.words[MODULE_NAMES] != names || !go_table_function(&table, 0, &first) ||
        !go_table_function(&table, table.count - 1, &last) ||
        first.start != module.words[MODULE_FIRST_ADDRESS] ||
        last.end != module.words[MODULE_END_ADDRESS])
        return false;

    table.extras = find_extras(elf, table, &module);
    *ret = table;
    return true;
}

int go_binary_find_table(Elf *elf, GoTable *ret) {
    /* What follows the first byte, which is the version, in every table for x86-64. */
    static const uint8_t signature[] = {0xff, 0xff, 0xff, 0, 0, 1, 8};
    GElf_Shdr header;
    uint64_t address = 0;

    if (!section_exists(elf, GO_SECTION))
        return -ENOENT;
    if (section_named(elf, ".gopclntab", &header))
        return read_table(elf, header.sh_addr, ret) ? 0 : -EPROTONOSUPPORT;

    for (size_t i = 0; i < MAX_CANDIDATES; i++) {
        address = elf_search(elf, PF_R, address + 1, (Bytes){signature, sizeof(signature)});
        if (!address)
            break;
        if (read_table(elf, address - 1, ret))
            return 0;
    }
    return -EPROTONOSUPPORT;
}
