/* Opens DWARF for lines and inlined calls, at less cost than libdw's own way. */
#pragma once

#include <elfutils/libdw.h>

#include "common/array.h"

typedef struct PackedSection {
    Bytes packed; /* Empty once it has been inflated. */
    uint8_t *content;
    uint32_t size;
    bool zstd;      /* Otherwise zlib. */
    bool is_frames; /* .debug_frame */
    bool deferred;  /* It may never be inflated, so its content is from pages_new(). */
} PackedSection;

typedef struct OpenDwarf {
    Dwarf *dwarf; /* NULL if the file has none that can be read. */
    ARRAY(PackedSection) sections;
    Bytes lines;        /* .debug_line */
    bool packed_lines;  /* It was compressed, so the units are dear to read. */
    Buffer frames;      /* A copy of .debug_frame. */
    Bytes line_strings; /* .debug_line_str */
    Bytes shared_link;  /* .gnu_debugaltlink, which libdw is kept from following. */
} OpenDwarf;

/*
 * At first, only the line tables can be read. This changes what `elf` says of its debug sections,
 * so nobody else may read those.
 */
OpenDwarf dwarf_open(Elf *elf);
void dwarf_open_units(OpenDwarf *open);
void dwarf_close(OpenDwarf *open);

/* The unwind tables in .debug_frame, or NULL. Call it only once. */
Dwarf_CFI *dwarf_open_frames(OpenDwarf *open, Elf *elf);
