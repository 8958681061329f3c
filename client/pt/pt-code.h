/*
 * One thread's view of its process's code as time goes on, with the answers cached. A decoder asks
 * about the same few thousand addresses millions of times.
 */
#pragma once

#include "client/trace/address-space.h"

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
    CodeName names[1 << CODE_CACHE_BITS];
    CodeStep steps[1 << CODE_CACHE_BITS];
} CodeView;

/* `view` must be zeroed. */
void code_view_init(CodeView *view, AddressSpace *space, uint64_t time_ns);

/* Time only goes forward. */
void code_view_advance(CodeView *view, uint64_t time_ns);

static inline const Region *code_view_region(const CodeView *view, uint64_t address) {
    return address_space_find(view->space, address, view->time_ns);
}

/* The code from `address` to the end of its region; empty if the trace has none. */
Bytes region_code_at(const Region *region, uint64_t address);

/* Valid until the next call. The span's symbol is NULL only without memory. */
const SymbolSpan *code_view_symbol(CodeView *view, uint64_t address);

/* The address after the instruction at `address`, or 0 if that cannot be read. */
uint64_t code_view_next(CodeView *view, uint64_t address);
