#include "client/pt/pt-code.h"

#include <Zydis/Zydis.h>

void code_view_init(CodeView *view, AddressSpace *space, uint64_t time_ns) {
    view->space = space;
    view->time_ns = time_ns;
    view->next_change_ns = address_space_next_change(space, time_ns);
}

void code_view_advance(CodeView *view, uint64_t time_ns) {
    view->time_ns = time_ns;
    if (likely(time_ns < view->next_change_ns) || view->next_change_ns == UINT64_MAX)
        return;

    view->next_change_ns = address_space_next_change(view->space, time_ns);
    view->generation++;
    memset(view->names, 0, sizeof(view->names));
    memset(view->steps, 0, sizeof(view->steps));
}

Bytes region_code_at(const Region *region, uint64_t address) {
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

static uint64_t find_next(const CodeView *view, uint64_t address) {
    Bytes code = region_code_at(code_view_region(view, address), address);
    ZydisDecodedInstruction instruction;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &instruction)))
        return 0;
    return address + instruction.length;
}

uint64_t code_view_next(CodeView *view, uint64_t address) {
    CodeStep *step = &view->steps[slot_of(address)];

    if (unlikely(step->address != address))
        *step = (CodeStep){address, find_next(view, address)};
    return step->next;
}
