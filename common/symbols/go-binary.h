/* Finds Go's table in an ELF file, however that was linked or stripped. */
#pragma once

#include <libelf.h>

#include "common/symbols/go-table.h"

/* Only Go's linker makes this section. */
#define GO_SECTION ".go.buildinfo"

/*
 * The table lives as long as `elf`. -ENOENT if the file has no Go in it, and -EPROTONOSUPPORT if
 * it has, but no table that can be trusted.
 */
int go_binary_find_table(Elf *elf, GoTable *ret);
