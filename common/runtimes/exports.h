/* The symbols that a binary exports. Stripping leaves these, so runtimes are recognised by them. */
#pragma once

#include "common/cursor.h"

typedef struct Export {
    const char *name;
    uint64_t address; /* As linked. 0 if the file does not define it. */
    uint64_t offset;  /* In the file. 0 if it has no bytes there. */
} Export;

/* Fills in those that `file` defines, by their names. It is untrusted, and need not be ELF. */
void exports_find(Bytes file, Export *exports, size_t count);

/* Likewise from its full table of symbols, which a stripped file lacks. */
void exports_find_private(Bytes file, Export *exports, size_t count);
