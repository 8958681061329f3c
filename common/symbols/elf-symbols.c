#include "common/symbols/elf-symbols.h"

#include <limits.h>

#include "common/cursor.h"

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

static Bytes segment_from(Elf *elf, const GElf_Phdr *segment, uint64_t address) {
    size_t size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    uint64_t within = address - segment->p_vaddr;

    if (!file || segment->p_offset > size)
        return (Bytes){0};

    size = MIN(size - segment->p_offset, segment->p_filesz);
    return within < size ? (Bytes){file + segment->p_offset + within, size - within} : (Bytes){0};
}

Bytes elf_bytes_at(Elf *elf, uint64_t address) {
    Bytes bytes = {0};
    GElf_Phdr segment;

    for (int i = 0; !bytes.data && i < INT_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            bytes = segment_from(elf, &segment, address);
    return bytes;
}

uint64_t elf_search(Elf *elf, uint32_t flags, uint64_t from, Bytes wanted) {
    GElf_Phdr segment;

    for (int i = 0; i < INT_MAX && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & flags) != flags)
            continue;

        uint64_t start = MAX(from, segment.p_vaddr);
        Bytes bytes = segment_from(elf, &segment, start);
        const uint8_t *found =
            bytes.data ? memmem(bytes.data, bytes.size, wanted.data, wanted.size) : NULL;
        if (found)
            return start + (uint64_t)(found - bytes.data);
    }
    return 0;
}

uint64_t elf_dynamic_value(Elf *elf, int64_t tag) {
    Cursor entries = {0};
    GElf_Phdr segment;
    Elf64_Dyn entry;

    for (int i = 0; i < INT_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_DYNAMIC)
            entries = cursor_over(segment_from(elf, &segment, segment.p_vaddr));
    do
        cursor_read(&entries, &entry, sizeof(entry));
    while (entry.d_tag != DT_NULL && entry.d_tag != tag);
    return entry.d_tag == tag ? entry.d_un.d_val : 0;
}
