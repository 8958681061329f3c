/*
 * libdw inflates every compressed section with zlib as it opens a file, which for a distribution's
 * libc takes longer than decoding a trace. So the sections that we never read are hidden from it,
 * and it gets empty buffers for the rest, which ISA-L fills when they are needed. That also
 * lets us read zstd, which libdw 0.188 cannot.
 */
#include "common/symbols/dwarf-open.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "common/cursor.h"
#include "common/pages.h"
#include "common/symbols/section.h"
#include "common/text.h"

enum { DEFLATE_MAX_RATIO = 1032, ZSTD_MAX_RATIO = 32768 };
enum { COMPRESSED_BY_ZSTD = 2 }; /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks. */

static bool is_needed(const char *suffix) {
    static const char *const needed[] = {
        "abbrev",   "addr",   "aranges",  "frame", "info",        "line",
        "line_str", "ranges", "rnglists", "str",   "str_offsets", NULL,
    };

    return text_lookup(needed, suffix) >= 0;
}

/* What damage keeps from being inflated stays zero, which libdw refuses like any other damage. */
static void inflate(PackedSection *section) {
    Bytes packed = TAKE_STRUCT(section->packed);

    /* Its size is only a claim, so after damage we spoil the start and leave the rest untouched. */
    if (packed.data && section->zstd) {
        if (ZSTD_decompress(section->content, section->size, packed.data, packed.size) !=
            section->size)
            memset(section->content, 0, MIN(section->size, packed.size));
        return;
    }

    _cleanup_free_ struct inflate_state *state = packed.data ? malloc(sizeof(*state)) : NULL;
    if (!state)
        return;

    isal_inflate_init(state);
    state->crc_flag = ISAL_ZLIB;
    state->next_in = (uint8_t *)packed.data;
    state->avail_in = (uint32_t)packed.size;
    state->next_out = section->content;
    state->avail_out = section->size;
    if (isal_inflate_stateless(state) != ISAL_DECOMP_OK)
        memset(section->content, 0, section->size - state->avail_out);
}

/* On failure the section stays as it is, for libdw to try. */
static PackedSection *take_over(OpenDwarf *open, Elf_Scn *section, bool deferred) {
    Elf_Data *raw = elf_rawdata(section, NULL), *data = elf_getdata(section, NULL);
    GElf_Chdr header;

    if (!raw || !data || raw->d_size < sizeof(Elf64_Chdr) || !gelf_getchdr(section, &header) ||
        header.ch_size == 0 || header.ch_size > UINT32_MAX)
        return NULL;

    bool zstd = header.ch_type == COMPRESSED_BY_ZSTD;
    if ((!zstd && header.ch_type != ELFCOMPRESS_ZLIB) ||
        header.ch_size / (zstd ? ZSTD_MAX_RATIO : DEFLATE_MAX_RATIO) > raw->d_size ||
        ARRAY_RESERVE(&open->sections, 1) < 0)
        return NULL;

    uint8_t *content = deferred ? pages_new(header.ch_size) : calloc(1, header.ch_size);
    if (!content)
        return NULL;

    Bytes packed = {(uint8_t *)raw->d_buf + sizeof(Elf64_Chdr), raw->d_size - sizeof(Elf64_Chdr)};
    open->sections.items[open->sections.count++] =
        (PackedSection){packed, content, (uint32_t)header.ch_size, zstd, .deferred = deferred};

    /* libdw 0.188 reads a section through elf_getdata(), and 0.192 through elf_rawdata(). */
    raw->d_buf = data->d_buf = content;
    raw->d_size = data->d_size = header.ch_size;
    raw->d_type = data->d_type = ELF_T_BYTE;
    return &open->sections.items[open->sections.count - 1];
}

static void prepare(OpenDwarf *open, Elf_Scn *section, GElf_Shdr header, const char *suffix) {
    PackedSection *packed = NULL;

    if (!is_needed(suffix))
        header.sh_type = SHT_NOBITS;
    else if ((packed = take_over(open, section, !skip_prefix(suffix, "line"))))
        header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);

    if (packed)
        packed->is_frames = streq(suffix, "frame");
    if (packed && !packed->deferred)
        inflate(packed);
    if (packed && streq(suffix, "line"))
        open->packed_lines = true;
}

/* libdw would take any file at the link's path, even one of another build, and give its names. */
static Bytes hide_shared_link(Elf *elf) {
    GElf_Shdr header;
    Elf_Data *link = section_find(elf, ".gnu_debugaltlink", &header);
    if (!link)
        return (Bytes){0};

    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section_named(elf, ".gnu_debugaltlink", &(GElf_Shdr){0}), &header);
    return (Bytes){link->d_buf, link->d_size};
}

static Bytes plain_content(Elf *elf, const char *name) {
    GElf_Shdr header;
    Elf_Data *data = section_find(elf, name, &header);

    return data && !(header.sh_flags & SHF_COMPRESSED) ? (Bytes){data->d_buf, data->d_size}
                                                       : (Bytes){0};
}

OpenDwarf dwarf_open(Elf *elf) {
    OpenDwarf open = {.shared_link = hide_shared_link(elf)};
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return open;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
            continue;

        const char *suffix = skip_prefix(elf_strptr(elf, names, header.sh_name) ?: "", ".debug_");
        if (suffix)
            prepare(&open, section, header, suffix);
    }
    open.dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);

    open.lines = plain_content(elf, ".debug_line");
    open.line_strings = plain_content(elf, ".debug_line_str");
    return open;
}

void dwarf_open_units(OpenDwarf *open) {
    ARRAY_FOREACH(section, &open->sections)
        inflate(section);
}

/* Linkers leave the entries of discarded code at address 0, from where they cover real code. */
static void empty_discarded_entries(Buffer *frames) {
    for (Cursor entries = cursor_over(buffer_bytes(frames)); entries.left > 0 && !entries.failed;) {
        Cursor entry = cursor_over(cursor_bytes(&entries, cursor_u32(&entries)));
        bool is_common = cursor_u32(&entry) == UINT32_MAX;

        if (!is_common && cursor_u64(&entry) == 0 && entry.left >= sizeof(uint64_t) &&
            !entry.failed)
            memset(frames->items + (entry.at - frames->items), 0, sizeof(uint64_t));
    }
}

Dwarf_CFI *dwarf_open_frames(OpenDwarf *open, Elf *elf) {
    GElf_Shdr header;
    Elf_Scn *section = section_named(elf, ".debug_frame", &header);
    Elf_Data *raw = elf_rawdata(section, NULL), *data = elf_getdata(section, NULL);

    ARRAY_FOREACH(each, &open->sections)
        if (each->is_frames)
            inflate(each);

    if (raw && data && data->d_buf &&
        buffer_append(&open->frames, data->d_buf, data->d_size) >= 0) {
        empty_discarded_entries(&open->frames);
        raw->d_buf = data->d_buf = open->frames.items;
    }
    return dwarf_getcfi(open->dwarf);
}

void dwarf_close(OpenDwarf *open) {
    dwarf_end(TAKE_PTR(open->dwarf));
    ARRAY_FOREACH(section, &open->sections)
        if (section->deferred)
            pages_free(section->content, section->size);
        else
            free(section->content);
    array_clear(&open->sections);
    array_clear(&open->frames);
}
