/* Gives section headers back to an ELF file that was stripped of them, as by sstrip. */
#pragma once

#include <libelf.h>

#include "common/array.h"

/*
 * Returns a copy of `elf` that has the sections which its segments reveal: the code, the unwind
 * tables and the exported symbols. It lives in `storage`. NULL if `elf` has sections of its own,
 * is too large to copy, or there is no memory.
 */
Elf *lost_sections_restore(Elf *elf, Buffer *storage);
