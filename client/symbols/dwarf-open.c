/*
 * libdw inflates every compressed section with zlib as it opens a file, which for a distribution's
 * libc takes longer than decoding a trace. So the sections that we never read are hidden from it,
 * and ISA-L inflates the rest.
 */
#include "client/symbols/dwarf-open.h"

#include <isa-l/igzip_lib.h>

#include "common/text.h"

enum { DEFLATE_MAX_RATIO = 1032 };

static bool is_needed(const char *suffix) {
    static const char *const needed[] = {
        "abbrev", "addr",     "aranges", "info",        "line", "line_str",
        "ranges", "rnglists", "str",     "str_offsets", NULL,
    };

    return text_lookup(needed, suffix) >= 0;
}

static void *inflate_exactly(const Elf_Data *packed, size_t size) {
    _cleanup_free_ struct inflate_state *state = malloc(sizeof(*state));
    _cleanup_free_ uint8_t *content = malloc(size);
    if (!state || !content)
        return NULL;

    isal_inflate_init(state);
    state->crc_flag = ISAL_ZLIB;
    state->next_in = (uint8_t *)packed->d_buf + sizeof(Elf64_Chdr);
    state->avail_in = (uint32_t)(packed->d_size - sizeof(Elf64_Chdr));
    state->next_out = content;
    state->avail_out = (uint32_t)size;
    if (isal_inflate_stateless(state) != ISAL_DECOMP_OK || state->avail_out > 0)
        return NULL;
    return TAKE_PTR(content);
}

/* On failure the section stays as it is, for libdw to try. */
static bool inflate_section(OpenDwarf *open, Elf_Scn *section) {
    Elf_Data *raw = elf_rawdata(section, NULL), *data = elf_getdata(section, NULL);
    GElf_Chdr header;

    if (!raw || !data || raw->d_size < sizeof(Elf64_Chdr) || !gelf_getchdr(section, &header) ||
        header.ch_type != ELFCOMPRESS_ZLIB || header.ch_size == 0 || header.ch_size > UINT32_MAX ||
        header.ch_size / DEFLATE_MAX_RATIO > raw->d_size)
        return false;

    _cleanup_free_ void *content = inflate_exactly(raw, header.ch_size);
    if (!content || ARRAY_PUSH(&open->inflated, content) < 0)
        return false;

    data->d_buf = TAKE_PTR(content);
    data->d_size = header.ch_size;
    data->d_type = ELF_T_BYTE;
    return true;
}

OpenDwarf dwarf_open(Elf *elf) {
    OpenDwarf open = {0};
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return open;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
            continue;

        const char *suffix = skip_prefix(elf_strptr(elf, names, header.sh_name) ?: "", ".debug_");
        if (suffix && !is_needed(suffix))
            header.sh_type = SHT_NOBITS;
        else if (suffix && inflate_section(&open, section))
            header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        gelf_update_shdr(section, &header);
    }
    open.dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    return open;
}

void dwarf_close(OpenDwarf *open) {
    dwarf_end(TAKE_PTR(open->dwarf));
    ARRAY_FOREACH(content, &open->inflated)
        free(*content);
    array_clear(&open->inflated);
}
