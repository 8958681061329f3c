#include "common/runtimes/exports.h"

#include "common/symbols/elf-symbols.h"
#include "common/text.h"

static void search_table(Elf *elf, Elf_Scn *section, size_t names, Export *exports, size_t count) {
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int index = 0; data && gelf_getsym(data, index, &symbol); index++) {
        const char *name =
            symbol.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf, names, symbol.st_name);

        for (size_t i = 0; name && i < count; i++)
            if (streq(name, exports[i].name)) {
                exports[i].address = symbol.st_value;
                elf_address_to_offset(elf, symbol.st_value, &exports[i].offset);
            }
    }
}

static void search_file(Bytes file, uint32_t table_type, Export *exports, size_t count) {
    elf_version(EV_CURRENT);
    _cleanup_(elf_endp) Elf *elf = elf_memory((char *)file.data, file.size);
    GElf_Ehdr header;
    GElf_Shdr table;

    if (!elf || gelf_getclass(elf) != ELFCLASS64 || !gelf_getehdr(elf, &header) ||
        header.e_machine != EM_X86_64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &table) && table.sh_type == table_type)
            search_table(elf, section, table.sh_link, exports, count);
}

void exports_find(Bytes file, Export *exports, size_t count) {
    search_file(file, SHT_DYNSYM, exports, count);
}

void exports_find_private(Bytes file, Export *exports, size_t count) {
    search_file(file, SHT_SYMTAB, exports, count);
}
