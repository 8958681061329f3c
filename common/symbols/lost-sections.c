#include "common/symbols/lost-sections.h"

#include <dwarf.h>
#include <limits.h>

#include "common/cursor.h"
#include "common/symbols/elf-symbols.h"
#include "common/symbols/go-binary.h"

#define MAX_FILE_BYTES (256 * MIB)

enum { MAX_SECTIONS = 32 };

typedef struct Sections {
    Elf *elf;
    Elf64_Shdr headers[MAX_SECTIONS];
    uint16_t count;
    char names[MAX_SECTIONS * sizeof(GO_SECTION)]; /* That is the longest. */
    uint32_t names_size;
} Sections;

static Elf64_Shdr *append(Sections *sections, const char *name, Elf64_Shdr header) {
    header.sh_name = sections->names_size;
    memcpy(sections->names + header.sh_name, name, strlen(name) + 1);
    sections->names_size += (uint32_t)strlen(name) + 1;
    sections->headers[sections->count] = header;
    return &sections->headers[sections->count++];
}

/* Cuts it off at the end of its segment. Returns its index, or 0 if it is not in the file. */
static uint16_t add(Sections *sections, const char *name, Elf64_Shdr header) {
    header.sh_flags |= SHF_ALLOC;
    header.sh_size = MIN(header.sh_size, elf_bytes_at(sections->elf, header.sh_addr).size);

    /* The last place is for the section of the names. */
    if (!header.sh_addr || !header.sh_size || sections->count + 1 == MAX_SECTIONS ||
        elf_address_to_offset(sections->elf, header.sh_addr, &header.sh_offset) < 0)
        return 0;
    append(sections, name, header);
    return sections->count - 1;
}

static Elf64_Shdr range(uint32_t type, uint64_t address, uint64_t size) {
    return (Elf64_Shdr){.sh_type = type, .sh_addr = address, .sh_size = size};
}

/* Only the hash tables tell. GNU's ends with the chain of its last bucket. */
static uint64_t count_symbols(Elf *elf) {
    uint64_t plain = elf_dynamic_value(elf, DT_HASH), gnu = elf_dynamic_value(elf, DT_GNU_HASH);
    Cursor table = cursor_over(plain || gnu ? elf_bytes_at(elf, plain ?: gnu) : (Bytes){0});
    uint32_t buckets = cursor_u32(&table), second = cursor_u32(&table);
    if (plain)
        return second;

    uint64_t first_hashed = second, last = 0;
    cursor_skip(&table, sizeof(uint32_t) + cursor_u32(&table) * sizeof(uint64_t));
    for (uint32_t i = 0; i < buckets && !table.failed; i++) {
        uint32_t chain = cursor_u32(&table);

        last = MAX(last, chain);
    }
    if (last < first_hashed)
        return first_hashed;

    cursor_skip(&table, (last - first_hashed) * sizeof(uint32_t));
    while (!(cursor_u32(&table) & 1) && !table.failed)
        last++;
    return table.failed ? 0 : last + 1;
}

static void add_dynamic_tables(Sections *sections) {
    Elf *elf = sections->elf;
    Elf64_Shdr symbols = range(SHT_DYNSYM, elf_dynamic_value(elf, DT_SYMTAB),
                               count_symbols(elf) * sizeof(Elf64_Sym));

    symbols.sh_link =
        add(sections, ".dynstr",
            range(SHT_STRTAB, elf_dynamic_value(elf, DT_STRTAB), elf_dynamic_value(elf, DT_STRSZ)));
    add(sections, ".dynsym", symbols);
    add(sections, ".rela.dyn",
        range(SHT_RELA, elf_dynamic_value(elf, DT_RELA), elf_dynamic_value(elf, DT_RELASZ)));
}

/* Where .eh_frame is, by the index that points to it. 0 if that is in a form that nobody writes. */
static uint64_t follow_index(Elf *elf, uint64_t address) {
    Cursor index = cursor_over(elf_bytes_at(elf, address));
    uint8_t version = cursor_u8(&index), encoding = cursor_u8(&index);

    cursor_skip(&index, 2);
    uint64_t target = address + sizeof(uint32_t) + (uint64_t)(int32_t)cursor_u32(&index);
    return version == 1 && encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ? target : 0;
}

/* A static program may have no index. Its .eh_frame begins with the entry of libc's _start. */
static uint64_t search_for_eh_frame(Elf *elf) {
    static const char first[] = "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08";

    return elf_search(elf, PF_R, 0, (Bytes){(const uint8_t *)first, sizeof(first) - 1});
}

static void add_all(Sections *sections) {
    static const char go_magic[] = "\xff Go buildinf:";
    Elf *elf = sections->elf;
    uint64_t eh_frame = 0;
    GElf_Phdr segment;

    for (int i = 0; i < INT_MAX && gelf_getphdr(elf, i, &segment); i++) {
        Elf64_Shdr header = range(SHT_PROGBITS, segment.p_vaddr, segment.p_filesz);

        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
            header.sh_flags = SHF_EXECINSTR;
            add(sections, ".text", header);
        } else if (segment.p_type == PT_NOTE) {
            header.sh_type = SHT_NOTE;
            header.sh_addralign = segment.p_align;
            add(sections, ".note", header);
        } else if (segment.p_type == PT_GNU_EH_FRAME) {
            add(sections, ".eh_frame_hdr", header);
            eh_frame = follow_index(elf, segment.p_vaddr);
        }
    }
    add(sections, ".eh_frame",
        range(SHT_PROGBITS, eh_frame ?: search_for_eh_frame(elf), UINT64_MAX));
    add_dynamic_tables(sections);

    Bytes magic = {(const uint8_t *)go_magic, strlen(go_magic)};
    add(sections, GO_SECTION, range(SHT_PROGBITS, elf_search(elf, PF_W, 0, magic), magic.size));
}

Elf *lost_sections_restore(Elf *elf, Buffer *storage) {
    static const uint8_t padding[sizeof(uint64_t)];
    Sections sections = {elf, .count = 1, .names_size = 1};
    Elf64_Ehdr header;
    size_t size;

    const char *file = elf_nextscn(elf, NULL) ? NULL : elf_rawfile(elf, &size);
    if (!file || size < sizeof(header) || size > MAX_FILE_BYTES || gelf_getclass(elf) != ELFCLASS64)
        return NULL;

    add_all(&sections);
    Elf64_Shdr *names =
        append(&sections, ".shstrtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = size});
    names->sh_size = sections.names_size;
    if (ARRAY_RESERVE(storage, size + sizeof(sections)) < 0 ||
        buffer_append(storage, file, size) < 0 ||
        buffer_append(storage, sections.names, sections.names_size) < 0 ||
        buffer_append(storage, padding, -storage->count % sizeof(padding)) < 0)
        return NULL;

    memcpy(&header, file, sizeof(header));
    header.e_shoff = storage->count;
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = sections.count;
    header.e_shstrndx = sections.count - 1;
    memcpy(storage->items, &header, sizeof(header));
    if (buffer_append(storage, sections.headers, sections.count * sizeof(Elf64_Shdr)) < 0)
        return NULL;
    return elf_memory((char *)storage->items, storage->count);
}
