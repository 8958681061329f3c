#include "common/symbols/plt.h"

#include <limits.h>

#include "common/cursor.h"
#include "common/symbols/section.h"

enum { STUB_BYTES = 16, SHORT_STUB_BYTES = 8 };

static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

typedef struct NamedAddress {
    uint64_t address;
    const char *name;
} NamedAddress;

typedef ARRAY(NamedAddress) Names;

/* Among aliases, the shortest sorts last, where name_at() finds it. */
static int compare_names(const void *left, const void *right) {
    const NamedAddress *a = left, *b = right;

    return COMPARE(a->address, b->address) ?: COMPARE(strlen(b->name), strlen(a->name));
}

static const char *name_at(const Names *names, uint64_t address) {
    size_t n = ARRAY_COUNT_UP_TO(names, address, address);

    return n > 0 && names->items[n - 1].address == address ? names->items[n - 1].name : NULL;
}

static const char *target_of(Elf *elf, const GElf_Rela *relocation, Elf_Scn *symbols,
                             const Names *ifuncs) {
    uint64_t type = GELF_R_TYPE(relocation->r_info), index = GELF_R_SYM(relocation->r_info);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (type == R_X86_64_IRELATIVE)
        return name_at(ifuncs, (uint64_t)relocation->r_addend);
    if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) || index > INT_MAX ||
        !gelf_getshdr(symbols, &header) ||
        !gelf_getsym(elf_getdata(symbols, NULL), (int)index, &symbol))
        return NULL;
    return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static int name_slots(Elf *elf, const Names *ifuncs, Names *slots) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Rela relocation;

        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;

        Elf_Data *table = elf_getdata(section, NULL);
        Elf_Scn *symbols = elf_getscn(elf, header.sh_link);
        for (int i = 0; i < INT_MAX && gelf_getrela(table, i, &relocation); i++) {
            const char *name = target_of(elf, &relocation, symbols, ifuncs);

            if (name && *name && ARRAY_PUSH(slots, (NamedAddress){relocation.r_offset, name}) < 0)
                return -ENOMEM;
        }
    }
    ARRAY_SORT(slots, compare_names);
    return 0;
}

static bool skip_code(Cursor *code, const char *expected) {
    size_t size = strlen(expected);
    bool found = code->left >= size && memcmp(code->at, expected, size) == 0;

    if (found)
        cursor_skip(code, size);
    return found;
}

/* The slot that a stub jumps through, or 0 for those that only lead to the dynamic linker. */
static uint64_t slot_of(Bytes stub, uint64_t address) {
    Cursor code = cursor_over(stub);

    skip_code(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (skip_code(&code, "\x41\xbb"))     /* mold's mov $index, %r11d */
        cursor_skip(&code, sizeof(uint32_t));
    skip_code(&code, "\xf2");          /* bnd */
    if (!skip_code(&code, "\xff\x25")) /* jmp *disp32(%rip) */
        return 0;

    int32_t displacement = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : address + (stub.size - code.left) + (uint64_t)displacement;
}

static int add_section(Elf *elf, const char *name, const Names *slots, Functions *functions) {
    GElf_Shdr header;
    Elf_Data *data = section_find(elf, name, &header);
    if (!data)
        return 0;

    /* Static programs have short stubs too, and say so only by their alignment. */
    size_t size = (header.sh_entsize ?: header.sh_addralign) == SHORT_STUB_BYTES ? SHORT_STUB_BYTES
                                                                                 : STUB_BYTES;
    for (size_t at = 0; at + size <= data->d_size; at += size) {
        Function stub = {.start = header.sh_addr + at, .size = size, .kind = SYMBOL_STUB};

        stub.name = name_at(slots, slot_of((Bytes){(uint8_t *)data->d_buf + at, size}, stub.start));
        if (ARRAY_PUSH(functions, stub) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plt_add_stubs(Elf *elf, Functions *functions) {
    _cleanup_(array_clear) Names ifuncs = {0}, slots = {0};

    ARRAY_FOREACH(function, functions)
        if (function->indirect &&
            ARRAY_PUSH(&ifuncs, (NamedAddress){function->start, function->name}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&ifuncs, compare_names);

    int r = name_slots(elf, &ifuncs, &slots);
    for (size_t i = 0; r >= 0 && i < ELEMENTSOF(sections); i++)
        r = add_section(elf, sections[i], &slots, functions);
    return r;
}

bool plt_holds(Elf *elf, uint64_t address) {
    GElf_Shdr header;

    for (size_t i = 0; i < ELEMENTSOF(sections); i++)
        if (section_named(elf, sections[i], &header) && address - header.sh_addr < header.sh_size)
            return true;
    return false;
}
