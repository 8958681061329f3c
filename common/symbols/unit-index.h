/* Finds the compilation unit or the line table for an address, reading as little as it can. */
#pragma once

#include "common/symbols/dwarf-open.h"
#include "common/symbols/line-index.h"
#include "common/symbols/line-program.h"

/* Set `elf` and, if known, where it and other debug files are. Leave the rest zero. */
typedef struct UnitIndex {
    Elf *elf;
    const char *file;
    const char *symfs;
    bool opened;
    OpenDwarf open;
    Elf *shared_elf; /* What dwz moved out of it. */
    OpenDwarf shared;
    bool lacks_shared; /* Then entries may lack their names. */
    enum { UNITS_UNREAD, UNITS_FROM_ARANGES, UNITS_COMPLETE } progress;
    CodeRanges units; /* By start. */
    bool frames_read;
    Dwarf_CFI *frames;
    bool lines_read;
    CodeRanges line_tables; /* By start. Empty unless that is the quicker way. */
    void *programs;         /* A tsearch() tree of those that have been run. */
} UnitIndex;

void unit_index_clear(UnitIndex *index);

/* NULL if the file has no .debug_frame. */
Dwarf_CFI *unit_index_cfi(UnitIndex *index);

/* Sets `ret_end` to where the answer may change, whether there is a unit or not. */
bool unit_index_find(UnitIndex *index, uint64_t address, Dwarf_Die *ret, uint64_t *ret_end);

/* False if the table is of a rare form, and unit_index_lines() is the way. */
bool unit_index_place(UnitIndex *index, uint64_t address, RowChoice choice, LinePlace *ret);

typedef struct LineTable {
    Dwarf_Lines *rows;
    size_t count;
} LineTable;

/* Empty if there is none. */
LineTable unit_index_lines(UnitIndex *index, uint64_t address);
