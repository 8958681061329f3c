/*
 * A process's code as it was at one time, with the answers cached. A decoder asks about the same
 * few thousand addresses millions of times.
 */
#pragma once

#include "client/decode/pt/pt-instruction.h"
#include "common/symbols/address-space.h"

enum { CODE_CACHE_BITS = 13 };

typedef struct CodeName {
    uint64_t address;
    SymbolSpan span;
} CodeName;

typedef struct CodeStep {
    uint64_t address;
    uint64_t next;
} CodeStep;

typedef struct CodeView {
    AddressSpace *space;
    uint64_t time_ns;
    uint64_t next_change_ns;
    unsigned generation; /* Counts the changes: what was learnt in another one is void. */
    const Region *last_region;
    CodeName names[1 << CODE_CACHE_BITS];
    CodeStep steps[1 << CODE_CACHE_BITS];
} CodeView;

/* Moves a view, which starts out zeroed, to any process and time. */
void code_view_seek(CodeView *view, AddressSpace *space, uint64_t time_ns);

const Region *code_view_region(CodeView *view, uint64_t address);

/* The code from `address` to the end of its region; empty if the trace has none. */
Bytes code_view_bytes(CodeView *view, uint64_t address);

/* Valid until the next call. The span's symbol is NULL only without memory. */
const SymbolSpan *code_view_symbol(CodeView *view, uint64_t address);

Instruction code_view_instruction(CodeView *view, uint64_t address);

/* The instruction's `next`, from a cache. */
uint64_t code_view_next(CodeView *view, uint64_t address);
