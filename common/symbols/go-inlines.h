/* The inlined calls of Go's table, in the form that debug-info.h gives those of DWARF. */
#pragma once

#include "common/symbols/debug-info.h"
#include "common/symbols/go-table.h"

/* The calls and symbols that have been handed out, as tsearch() trees. Start with zeros. */
typedef struct GoInlines {
    void *calls;
    void *symbols;
} GoInlines;

void go_inlines_clear(GoInlines *inlines);

/* As debug_info_inlined(), for an address in `function`. */
InlinedSpan go_inlines_find(GoInlines *inlines, const GoTable *table, const GoFunction *function,
                            uint64_t address, SymbolPool *pool, const char *path);
