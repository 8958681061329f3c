#include "common/symbols/inline-table.h"

#include <dwarf.h>

static int add_call(InlineTable *table, Dwarf_Die *die, unsigned depth, InlineNode **innermost) {
    InlineNode *outer = *innermost, *node = malloc(sizeof(*node));
    Dwarf_Addr base, start, end;

    if (!node || ARRAY_PUSH(&table->nodes, node) < 0) {
        free(node);
        return -ENOMEM;
    }

    *node = (InlineNode){.call.outer = outer ? &outer->call : NULL, .outer = outer, .die = *die};
    *innermost = node;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start < end && ARRAY_PUSH(&table->ranges, (InlineRange){start, end, node, depth}) < 0)
            return -ENOMEM;
    return 0;
}

/* Linkers leave the entries of the functions that they discard, and put them at address 0. */
static bool has_code(Dwarf_Die *function) {
    Dwarf_Addr base, start, end;

    return dwarf_ranges(function, 0, &base, &start, &end) > 0 && start > 0;
}

static bool may_hold_code(Dwarf_Die *die) {
    switch (dwarf_tag(die)) {
    case DW_TAG_subprogram: /* An abstract one has no code, but a lambda within it may. */
        return has_code(die) || dwarf_hasattr(die, DW_AT_inline);
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_enumeration_type:
    case DW_TAG_union_type:
        return true;
    default:
        return false;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_INLINE_DEPTH bounds it
static int add_children(InlineTable *table, Dwarf_Die *parent, InlineNode *outer, unsigned depth) {
    Dwarf_Die die;

    if (depth == MAX_INLINE_DEPTH || dwarf_child(parent, &die) != 0)
        return 0;

    do {
        if (!may_hold_code(&die))
            continue;

        int tag = dwarf_tag(&die);
        InlineNode *innermost = tag == DW_TAG_subprogram ? NULL : outer;
        if ((tag == DW_TAG_inlined_subroutine && add_call(table, &die, depth, &innermost) < 0) ||
            add_children(table, &die, innermost, depth + 1) < 0)
            return -ENOMEM;
    } while (dwarf_siblingof(&die, &die) == 0);
    return 0;
}

static int compare_ranges(const void *left, const void *right) {
    const InlineRange *a = left, *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->depth, b->depth);
}

static const InlineRange *innermost_holding(const InlineRange *range, uint64_t address) {
    while (range && range->end <= address)
        range = range->around;
    return range;
}

void inline_table_init(InlineTable *table, Dwarf_Die *unit) {
    const InlineRange *previous = NULL;

    *table = (InlineTable){0};
    if (add_children(table, unit, NULL, 0) < 0)
        inline_table_clear(table);

    ARRAY_SORT(&table->ranges, compare_ranges);
    ARRAY_FOREACH(range, &table->ranges) {
        range->around = innermost_holding(previous, range->start);
        previous = range;
    }
}

void inline_table_clear(InlineTable *table) {
    ARRAY_CLEAR_WITH(&table->nodes, freep);
    array_clear(&table->ranges);
}

InlineNode *inline_table_find(const InlineTable *table, uint64_t address, uint64_t *end) {
    size_t next = ARRAY_COUNT_UP_TO(&table->ranges, start, address);
    const InlineRange *range =
        next > 0 ? innermost_holding(&table->ranges.items[next - 1], address) : NULL;

    if (next < table->ranges.count)
        *end = MIN(*end, table->ranges.items[next].start);
    if (!range)
        return NULL;

    *end = MIN(*end, range->end);
    return range->node;
}
