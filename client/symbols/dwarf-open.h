/* Opens DWARF for lines and inlined calls, at less cost than libdw's own way. */
#pragma once

#include <elfutils/libdw.h>

#include "common/array.h"

typedef struct OpenDwarf {
    Dwarf *dwarf; /* NULL if the file has none that can be read. */
    ARRAY(void *) inflated;
} OpenDwarf;

/* Changes what `elf` says of its debug sections, so nobody else may read those. */
OpenDwarf dwarf_open(Elf *elf);
void dwarf_close(OpenDwarf *open);
