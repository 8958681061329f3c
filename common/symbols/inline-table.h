/* The inlined calls of one compilation unit, by address. */
#pragma once

#include <elfutils/libdw.h>

#include "common/array.h"
#include "common/symbols/debug-info.h"

typedef struct InlineNode {
    InlinedCall call; /* Its symbol is for the table's user to fill in. */
    struct InlineNode *outer;
    Dwarf_Die die;
} InlineNode;

typedef struct InlineRange {
    uint64_t start;
    uint64_t end;
    InlineNode *node;
    unsigned depth;
    const struct InlineRange *around; /* The range that it starts in, if any. */
} InlineRange;

typedef struct InlineTable {
    ARRAY(InlineNode *) nodes;
    ARRAY(InlineRange) ranges; /* By start, and outer before inner. */
} InlineTable;

/* Stays empty without memory. */
void inline_table_init(InlineTable *table, Dwarf_Die *unit);
void inline_table_clear(InlineTable *table);

/* The innermost call at `address`, or NULL. Lowers `*end` to where that may change. */
InlineNode *inline_table_find(const InlineTable *table, uint64_t address, uint64_t *end);
