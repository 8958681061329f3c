#include "client/timeline/branch.h"

#include <Zydis/Zydis.h>

#include "common/text.h"

int branches_init(Branches *branches, AddressSpace *space) {
    *branches = (Branches){space, calloc(1 << BRANCH_CACHE_BITS, sizeof(Branch))};
    return branches->cache ? 0 : -ENOMEM;
}

void branches_clear(Branches *branches) {
    free(TAKE_PTR(branches->cache));
}

Role role_of(const Symbol *symbol) {
    static const char *const switches[] = {"swapcontext", "setcontext",   "jump_fcontext",
                                           "gogo",        "runtime.gogo", NULL};
    const char *name = symbol->name + strspn(symbol->name, "_");

    if (text_lookup(switches, name) >= 0)
        return ROLE_SWITCH;
    if (skip_prefix(name, "Unwind_"))
        return ROLE_UNWINDER;
    if (skip_prefix(name, "longjmp") || streq(name, "siglongjmp") || streq(name, "libc_siglongjmp"))
        return ROLE_LONGJMP;
    return ROLE_NONE;
}

/* Where "f.cold", "f.cold.2" or the demangled "f(int).cold" stops being f's name, or NULL. */
static const char *cold_suffix(const char *name) {
    const char *suffix = strstr(name, ".cold");

    return suffix && strchr(".", suffix[strlen(".cold")]) ? suffix : NULL;
}

static bool is_cold_part(const Symbol *part, const Symbol *whole) {
    size_t length = strlen(whole->name);

    return strncmp(part->name, whole->name, length) == 0 &&
           cold_suffix(part->name) == part->name + length;
}

bool same_function(const Symbol *a, const Symbol *b) {
    return a == b || (a->name[0] == b->name[0] && (is_cold_part(a, b) || is_cold_part(b, a)));
}

static bool is_direct(AddressSpace *space, const FlowEvent *jump) {
    const Region *region = address_space_find(space, jump->from, jump->time_ns);
    ZydisDecodedInstruction instruction;
    ZydisDecoder decoder;

    if (!region || jump->from - region->start >= region->code.size)
        return false;

    size_t offset = jump->from - region->start;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, region->code.data + offset,
                                                      region->code.size - offset, &instruction)) &&
           instruction.raw.imm[0].is_relative;
}

static JumpKind classify_jump(AddressSpace *space, const FlowEvent *jump, Target target) {
    const Symbol *source = address_space_symbol(space, jump->from, jump->time_ns).symbol;
    bool inside = target == TARGET_INSIDE || cold_suffix(jump->symbol->name);

    if (!source || source->kind == SYMBOL_STUB || (!inside && role_of(source) != ROLE_SWITCH))
        return JUMP_TAIL_CALL;
    if (!is_direct(space, jump))
        return JUMP_FAR;
    return inside ? JUMP_PART : JUMP_TAIL_CALL;
}

Branch branch_examine(AddressSpace *space, const FlowEvent *event) {
    SymbolSpan span = address_space_symbol(space, event->address, event->time_ns);
    Branch branch = {event->from, event->address, event->symbol};

    /* Code without bounds has a symbol for each address. */
    if (span.end - span.start > 1)
        branch.target = span.start == event->address ? TARGET_ENTRY : TARGET_INSIDE;
    if (event->kind == FLOW_JUMP)
        branch.jump = classify_jump(space, event, branch.target);
    return branch;
}
