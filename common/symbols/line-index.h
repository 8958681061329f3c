/*
 * Which line table covers which code, from .debug_line alone. The usual way there leads through
 * .debug_info, which is several times as large, and so takes that much longer to inflate.
 */
#pragma once

#include "common/array.h"

typedef struct CodeRange {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* Of what describes the code, within its section. */
} CodeRange;

typedef ARRAY(CodeRange) CodeRanges;

/* Linkers put the code that they discard at address 0. */
static inline int code_ranges_add(CodeRanges *ranges, CodeRange range) {
    return range.start > 0 && range.start < range.end ? ARRAY_PUSH(ranges, range) : 0;
}

/*
 * Gives only where ranges start: each is taken to reach the next. Fails on damage, and on tables
 * before DWARF 5, whose file names depend on .debug_info.
 */
int line_index_read(Bytes section, CodeRanges *ranges);
