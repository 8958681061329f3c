#include "common/symbols/elf-symbols.h"

#include <limits.h>

int elf_open_x86_64(int fd, Elf **ret, Error *error) {
    GElf_Ehdr header;

    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!elf || !gelf_getehdr(elf, &header))
        return error_set(error, -ENOEXEC, "not an ELF file");
    if (header.e_machine != EM_X86_64)
        return error_set(error, -ENOEXEC, "not an x86-64 program");

    *ret = TAKE_PTR(elf);
    return 0;
}

/* Hand-written assembly often leaves its labels without a type. */
static bool is_function(Elf *elf, const GElf_Sym *symbol) {
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr section;

    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    return type == STT_NOTYPE && GELF_ST_BIND(symbol->st_info) != STB_LOCAL &&
           gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) &&
           section.sh_flags & SHF_EXECINSTR;
}

static int visit_table(Elf *elf, Elf_Data *table, size_t names, ElfFunctionVisitor *visit,
                       void *context) {
    GElf_Sym symbol;

    for (int i = 0; i < INT_MAX && gelf_getsym(table, i, &symbol); i++) {
        const char *name = is_function(elf, &symbol) ? elf_strptr(elf, names, symbol.st_name) : "";
        if (!name || !*name)
            continue;

        ElfFunction function = {
            .name = name,
            .address = symbol.st_value,
            .size = symbol.st_size,
            .binding = GELF_ST_BIND(symbol.st_info),
            .indirect = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
        };
        int r = visit(&function, context);
        if (r < 0)
            return r;
    }
    return 0;
}

int elf_visit_functions(Elf *elf, ElfFunctionVisitor *visit, void *context) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;

        int r = visit_table(elf, elf_getdata(section, NULL), header.sh_link, visit, context);
        if (r < 0)
            return r;
    }
    return 0;
}

static int translate(Elf *elf, uint64_t place, bool to_offset, uint64_t *ret) {
    GElf_Phdr segment;

    for (int i = 0; i < INT_MAX && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t within = place - (to_offset ? segment.p_vaddr : segment.p_offset);

        if (segment.p_type == PT_LOAD && within < segment.p_filesz) {
            *ret = within + (to_offset ? segment.p_offset : segment.p_vaddr);
            return 0;
        }
    }
    return -ENOENT;
}

int elf_address_to_offset(Elf *elf, uint64_t address, uint64_t *ret_offset) {
    return translate(elf, address, true, ret_offset);
}

int elf_offset_to_address(Elf *elf, uint64_t offset, uint64_t *ret_address) {
    return translate(elf, offset, false, ret_address);
}
