/*
 * The names of a kernel's functions, from a copy of /proc/kallsyms: on each line an address in
 * hexadecimal, a letter for the type, and a name. Several threads may use one list at once.
 */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

typedef struct Kallsyms Kallsyms;

/*
 * Skips bad lines. -ENODATA if no function has an address, as when kptr_restrict hid them. `text`
 * must outlive the list.
 */
int kallsyms_parse(Bytes text, Kallsyms **ret);
void kallsyms_free(Kallsyms *kallsyms);
DEFINE_CLEANUP(Kallsyms *, kallsyms_free)

/* A function reaches to the next name. -ENOENT below the first. */
int kallsyms_find(Kallsyms *kallsyms, uint64_t address, SymbolPool *pool, SymbolSpan *ret);
