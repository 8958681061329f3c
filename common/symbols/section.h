/* ELF sections by name. */
#pragma once

#include <gelf.h>

#include "common/text.h"

/* The first section so named, or NULL. */
static inline Elf_Scn *section_named(Elf *elf, const char *name, GElf_Shdr *ret_header) {
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return NULL;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret_header) &&
            streq(elf_strptr(elf, names, ret_header->sh_name) ?: "", name))
            return section;
    return NULL;
}

static inline bool section_exists(Elf *elf, const char *name) {
    GElf_Shdr header;

    return section_named(elf, name, &header) && header.sh_type != SHT_NOBITS;
}

/* Its content, or NULL if there is none or it is empty. */
static inline Elf_Data *section_find(Elf *elf, const char *name, GElf_Shdr *ret_header) {
    Elf_Scn *section = section_named(elf, name, ret_header);
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

    return data && data->d_buf ? data : NULL;
}
