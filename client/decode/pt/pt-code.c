#include "client/decode/pt/pt-code.h"

void code_view_seek(CodeView *view, AddressSpace *space, uint64_t time_ns) {
    uint64_t next_change_ns = address_space_next_change(space, time_ns);

    view->time_ns = time_ns;
    if (space == view->space && next_change_ns == view->next_change_ns)
        return;

    if (view->space) {
        memset(view->names, 0, sizeof(view->names));
        memset(view->steps, 0, sizeof(view->steps));
    }
    view->space = space;
    view->next_change_ns = next_change_ns;
    view->last_region = NULL;
    view->generation++;
}

const Region *code_view_region(CodeView *view, uint64_t address) {
    const Region *region = view->last_region;

    if (region && address >= region->start && address < region->end)
        return region;

    /* One that is still to come may stand for only a part of its addresses. */
    region = address_space_find(view->space, address, view->time_ns);
    if (region && region->since_ns <= view->time_ns)
        view->last_region = region;
    return region;
}

Bytes code_view_bytes(CodeView *view, uint64_t address) {
    const Region *region = code_view_region(view, address);

    if (!region || address - region->start >= region->code.size)
        return (Bytes){0};

    size_t skipped = address - region->start;
    return (Bytes){region->code.data + skipped, region->code.size - skipped};
}

static size_t slot_of(uint64_t address) {
    return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CODE_CACHE_BITS); /* Fibonacci hashing */
}

const SymbolSpan *code_view_symbol(CodeView *view, uint64_t address) {
    CodeName *name = &view->names[slot_of(address)];

    if (unlikely(name->address != address || !name->span.symbol))
        *name = (CodeName){address, address_space_symbol(view->space, address, view->time_ns)};
    return &name->span;
}

Instruction code_view_instruction(CodeView *view, uint64_t address) {
    return instruction_decode(code_view_bytes(view, address), address);
}

uint64_t code_view_next(CodeView *view, uint64_t address) {
    CodeStep *step = &view->steps[slot_of(address)];

    if (unlikely(step->address != address))
        *step = (CodeStep){address, code_view_instruction(view, address).next};
    return step->next;
}
