#include "common/symbols/lookup.h"

#include <dwarf.h>

#include "common/symbols/debug-file.h"
#include "common/symbols/section.h"

int binary_open(int fd, const char *path, const char *symfs, Binary *ret, Error *error) {
    *ret = (Binary){path};
    int r = elf_open_x86_64(fd, &ret->elf, error);
    if (r < 0)
        return r;

    if (!section_exists(ret->elf, ".debug_info"))
        ret->stripped = debug_file_find(ret->elf, path, symfs, NULL)
                            ?: debug_file_unpack_mini(ret->elf, &ret->mini_bytes);
    ret->units.elf = ret->stripped ?: ret->elf;
    return 0;
}

void binary_close(Binary *binary) {
    unit_index_clear(&binary->units);
    function_table_clear(&binary->functions);
    elf_end(binary->stripped);
    elf_end(binary->elf);
    array_clear(&binary->mini_bytes);
}

int binary_visit_functions(const Binary *binary, ElfFunctionVisitor *visit, void *context) {
    int r = elf_visit_functions(binary->elf, visit, context);

    return r < 0 || !binary->stripped ? r : elf_visit_functions(binary->stripped, visit, context);
}

const Function *binary_function_at(Binary *binary, uint64_t address) {
    if (binary->functions.stretches.count == 0 &&
        function_table_init(&binary->functions, binary->elf, binary->stripped, NULL) < 0)
        return NULL;

    const Function *function = function_table_find(&binary->functions, address).function;
    return function->sized ? function : NULL;
}

/* The number by which the file's symbols refer to a version, or 0 if it defines none so named. */
static unsigned version_number(Elf *elf, const char *version) {
    GElf_Shdr header = {0};
    GElf_Verdef entry;
    GElf_Verdaux name;
    Elf_Data *entries = elf_getdata(section_named(elf, ".gnu.version_d", &header), NULL);

    for (int at = 0; entries && gelf_getverdef(entries, at, &entry); at += (int)entry.vd_next) {
        if (gelf_getverdaux(entries, at + (int)entry.vd_aux, &name) &&
            streq(elf_strptr(elf, header.sh_link, name.vda_name) ?: "", version))
            return entry.vd_ndx;
        if ((int)entry.vd_next <= 0)
            break;
    }
    return 0;
}

static bool has_version(Elf *elf, uint64_t address, const char *version) {
    enum { HIDDEN_BIT = 0x8000 };
    unsigned wanted = version_number(elf, version);
    GElf_Shdr header;
    Elf_Data *symbols = elf_getdata(section_named(elf, ".dynsym", &header), NULL);
    Elf_Data *versions = elf_getdata(section_named(elf, ".gnu.version", &header), NULL);
    GElf_Versym number;
    GElf_Sym symbol;

    for (int i = 0;
         wanted && gelf_getsym(symbols, i, &symbol) && gelf_getversym(versions, i, &number); i++)
        if (symbol.st_value == address && (unsigned)(number & ~HIDDEN_BIT) == wanted)
            return true;
    return false;
}

typedef struct Search {
    Binary *binary;
    const char *name, *version;
    FoundFunctions *found;
} Search;

static int consider(const ElfFunction *function, void *context) {
    const Search *search = context;
    FunctionMatch match = function_match(function->name, search->name);

    if (match == MATCH_NONE ||
        (search->version && !has_version(search->binary->elf, function->address, search->version)))
        return 0;
    if (ARRAY_FIND(known, search->found, known->code.address == function->address))
        return 0;
    return ARRAY_PUSH(search->found, (FoundFunction){*function, match});
}

static int find_nameless(const Search *search) {
    Binary *binary = search->binary;
    const char *rest = skip_prefix(search->name, path_basename(binary->path));
    uint64_t address;
    char *end;

    if (!rest || !skip_prefix(rest, "+0x") ||
        elf_offset_to_address(binary->elf, strtoull(rest, &end, 16), &address) < 0 || *end)
        return 0;

    const Function *function = binary_function_at(binary, address);
    if (!function || function->start != address)
        return 0;
    return ARRAY_PUSH(search->found,
                      (FoundFunction){{search->name, address, function->size}, MATCH_WHOLE});
}

/* rustc calls the body of an async fn "{async_fn#0}" here, and a closure only in the symbols. */
static int learn_from_entry(Dwarf_Die *entry, void *context) {
    FoundFunction *function = context;
    Dwarf_Attribute attribute;
    Dwarf_Word inlining = DW_INL_not_inlined;

    if (dwarf_haspc(entry, function->code.address) <= 0)
        return DWARF_CB_OK;

    dwarf_formudata(dwarf_attr_integrate(entry, DW_AT_inline, &attribute), &inlining);
    function->also_inlined = inlining == DW_INL_inlined || inlining == DW_INL_declared_inlined;
    if (function->match == MATCH_CLOSURE) {
        const char *name = dwarf_diename(entry) ?: "{async_fn";

        function->match = skip_prefix(name, "{async_fn") ? MATCH_COROUTINE : MATCH_NONE;
    }
    return DWARF_CB_ABORT;
}

int binary_find(Binary *binary, const char *name, const char *version, FoundFunctions *ret) {
    Search search = {binary, name, version, ret};
    Dwarf_Die unit;
    uint64_t end;

    if (binary_visit_functions(binary, consider, &search) < 0 || find_nameless(&search) < 0)
        return -ENOMEM;

    for (size_t i = ret->count; i-- > 0;) {
        if (unit_index_find(&binary->units, ret->items[i].code.address, &unit, &end))
            dwarf_getfuncs(&unit, learn_from_entry, &ret->items[i], 0);
        if (ret->items[i].match == MATCH_NONE)
            ARRAY_REMOVE(ret, i, 1);
    }
    return 0;
}
