/* Finds what was stripped from an ELF file. */
#pragma once

#include <libelf.h>

#include "common/array.h"

/*
 * The separate debug file of `elf`, which a process knew as `path`, or NULL. It is looked for by
 * build-id and by debuglink, below `symfs` (which may be NULL) and on this host, and then asked of
 * debuginfod. A file of another build is never taken. Unless NULL, `ret_file` is set to where it
 * was found, to be freed, or else to NULL.
 */
Elf *debug_file_find(Elf *elf, const char *path, const char *symfs, char **ret_file);

/*
 * The file to which dwz moved the DWARF that several have in common, or NULL. `link` is the content
 * of the .gnu_debugaltlink in `file`, which may be NULL.
 */
Elf *debug_file_find_shared(Bytes link, const char *file, const char *symfs);

/* The symbols that some distributions pack into .gnu_debugdata, or NULL. They live in `storage`. */
Elf *debug_file_unpack_mini(Elf *elf, Buffer *storage);
