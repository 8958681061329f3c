#include "daemon/helper/function-exits.h"

#include "daemon/helper/walk.h"

int sites_add(ProbeSites *sites, Elf *elf, uint64_t address, ProbeRole role) {
    ProbeSite site = {.role = role};

    if (elf_address_to_offset(elf, address, &site.offset) < 0)
        return -ENOENT;
    if (ARRAY_FIND(known, sites, known->offset == site.offset && known->role == role))
        return 0;
    return sites->count < MAX_PROBE_SITES ? ARRAY_PUSH(sites, site) : -E2BIG;
}

static bool holds(const ElfFunction *piece, uint64_t address) {
    return address - piece->address < piece->size;
}

/* An indirect jump may only be a switch. Taking it for a tail call costs probes, and no more. */
static int add_returns(Elf *elf, const FunctionCode *code, const ElfFunction *piece,
                       ProbeSites *sites) {
    Walk walk = {elf, piece->address, piece->address + piece->size};
    bool may_leave = false;

    while (walk_step(&walk)) {
        int r =
            walk_is(&walk, ZYDIS_MNEMONIC_RET) ? sites_add(sites, elf, walk.address, PROBE_RET) : 0;
        if (r < 0)
            return r;

        ZydisInstructionCategory category = walk.instruction.meta.category;
        if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR)
            may_leave |=
                !holds(&code->hot, walk_target(&walk)) && !holds(&code->cold, walk_target(&walk));
    }
    return may_leave || walk.next < walk.end;
}

int exits_add_returns(Elf *elf, const FunctionCode *code, ProbeSites *sites) {
    int hot = add_returns(elf, code, &code->hot, sites);
    int cold = hot < 0 ? hot : add_returns(elf, code, &code->cold, sites);

    return cold < 0 ? cold : hot || cold || code->hot.size == 0;
}

/* An epilogue takes the stack pointer from rbp, and a switch of stacks from anywhere else. */
static bool switches_stack(const Walk *walk) {
    const ZydisDecodedOperand *to = &walk->operands[0], *from = &walk->operands[1];

    return walk_is(walk, ZYDIS_MNEMONIC_MOV) && to->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           to->reg.value == ZYDIS_REGISTER_RSP &&
           (from->type != ZYDIS_OPERAND_TYPE_REGISTER || from->reg.value != ZYDIS_REGISTER_RBP);
}

/* Without a size, the code is taken to end at its first jump or return. */
static int add_landings(Elf *elf, uint64_t address, uint64_t size, bool follow_calls,
                        ProbeSites *sites) {
    enum { LONGEST_UNSIZED = 512, MOST_STEPS_TO_JUMP = 4 };
    Walk walk = {elf, address, address + (size ?: LONGEST_UNSIZED)};
    int steps_left = 0, r = 0;

    while (r >= 0 && walk_step(&walk)) {
        bool direct = walk_target(&walk) != 0;
        bool leaves =
            walk_is(&walk, ZYDIS_MNEMONIC_RET) || (walk_is(&walk, ZYDIS_MNEMONIC_JMP) && !direct);

        if (leaves && steps_left > 0)
            r = sites_add(sites, elf, walk.address, PROBE_LANDING);
        else if (follow_calls && direct && walk_is(&walk, ZYDIS_MNEMONIC_CALL))
            r = add_landings(elf, walk_target(&walk), 0, false, sites);
        if (leaves && size == 0)
            break;
        steps_left = switches_stack(&walk) ? MOST_STEPS_TO_JUMP : steps_left - 1;
    }
    return r;
}

int exits_add_landings(Elf *elf, const ElfFunction *function, ProbeSites *sites) {
    return add_landings(elf, function->address, function->size, true, sites);
}
