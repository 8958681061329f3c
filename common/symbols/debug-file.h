/* Finds what was stripped from an ELF file. */
#pragma once

#include <libelf.h>

#include "common/array.h"

/*
 * The separate debug file of `elf`, which a process knew as `path`, or NULL. It is looked for by
 * build-id and by debuglink, below `symfs` (which may be NULL) and on this host, and then asked of
 * debuginfod. A file of another build is never taken.
 */
Elf *debug_file_find(Elf *elf, const char *path, const char *symfs);

/* The symbols that some distributions pack into .gnu_debugdata, or NULL. They live in `storage`. */
Elf *debug_file_unpack_mini(Elf *elf, Buffer *storage);
