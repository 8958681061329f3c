/* ELF sections by name. */
#pragma once

#include <gelf.h>

#include "common/text.h"

/* The content of the first section so named, or NULL if there is none or it is empty. */
static inline Elf_Data *section_find(Elf *elf, const char *name, GElf_Shdr *ret_header) {
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return NULL;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, ret_header) ||
            !streq(elf_strptr(elf, names, ret_header->sh_name) ?: "", name))
            continue;

        Elf_Data *data = elf_rawdata(section, NULL);
        return data && data->d_buf ? data : NULL;
    }
    return NULL;
}
