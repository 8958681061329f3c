/* PLT stubs have no symbols. Each is named after the relocation of the GOT slot that it reads. */
#pragma once

#include "common/symbols/function-table.h"

/* `functions` should hold the file's symbols already: stubs for its own ifuncs take their names. */
int plt_add_stubs(Elf *elf, Functions *functions);

/* Whether the address is that of a stub. Not all linkers give them unwind tables. */
bool plt_holds(Elf *elf, uint64_t address);
