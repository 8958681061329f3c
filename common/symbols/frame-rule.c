#include "common/symbols/frame-rule.h"

#include <dwarf.h>
#include <string.h>

#define CALLEE_SAVED (REGISTER_BIT(REGISTER_BX) | REGISTER_BIT(REGISTER_BP) | 0xf << REGISTER_R12)

/* Nearly all of libdw's expressions come down to a register and an offset. */
static bool simplify(const Dwarf_Op *ops, size_t length, Recipe *recipe) {
    if (length == 1 && (ops->atom == DW_OP_bregx || ops->atom == DW_OP_regx) &&
        ops->number <= REGISTER_IP) {
        recipe->base = (uint8_t)ops->number;
        recipe->offset = ops->atom == DW_OP_bregx ? ops->number2 : 0;
        recipe->in_memory &= ops->atom == DW_OP_bregx;
        return true;
    }
    if (length == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst) {
        recipe->base = REGISTER_CFA;
        recipe->offset = ops[1].number;
        return true;
    }
    return false;
}

static int recipe_init(Recipe *recipe, Register target, const Dwarf_Op *ops, size_t length) {
    *recipe = (Recipe){.target = target, .in_memory = target != REGISTER_CFA};
    if (length > 1 && ops[length - 1].atom == DW_OP_stack_value) {
        recipe->in_memory = false;
        length--;
    }
    if (simplify(ops, length, recipe))
        return 0;

    recipe->expression = calloc(length, sizeof(*ops));
    if (!recipe->expression)
        return -ENOMEM;

    memcpy(recipe->expression, ops, length * sizeof(*ops));
    recipe->length = length;
    return 0;
}

static int add_register(FrameRule *rule, Dwarf_Frame *frame, Register number) {
    Dwarf_Op storage[3], *ops;
    size_t length;

    if (dwarf_frame_register(frame, (int)number, storage, &ops, &length) < 0)
        return -ENOENT;
    if (length > 0)
        return recipe_init(&rule->saved[rule->count++], number, ops, length);

    /* The ABI settles what the CFI leaves unsaid. libdw 0.188 takes rbx to be lost. */
    rule->untouched |= REGISTER_BIT(number) & CALLEE_SAVED;
    rule->outermost |= number == REGISTER_IP && ops;
    return 0;
}

int frame_rule_new(Dwarf_CFI *cfi, uint64_t address, FrameRule **ret) {
    _cleanup_free_ Dwarf_Frame *frame = NULL;
    _cleanup_(frame_rule_freep) FrameRule *rule =
        calloc(1, sizeof(*rule) + REGISTER_COUNT * sizeof(Recipe));
    Dwarf_Addr end;
    Dwarf_Op *ops;
    size_t length;

    if (!rule)
        return -ENOMEM;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
        dwarf_frame_info(frame, NULL, &end, &rule->signal) != REGISTER_IP ||
        dwarf_frame_cfa(frame, &ops, &length) < 0 || length == 0)
        return -ENOENT;

    rule->bytes_ahead = end > address ? end - address : 1;
    int r = recipe_init(&rule->cfa, REGISTER_CFA, ops, length);
    for (Register number = 0; r >= 0 && number <= REGISTER_IP; number++)
        if (number != REGISTER_SP)
            r = add_register(rule, frame, number);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(rule);
    return 0;
}

void frame_rule_free(FrameRule *rule) {
    if (!rule)
        return;

    for (size_t i = 0; i < rule->count; i++)
        free(rule->saved[i].expression);
    free(rule->cfa.expression);
    free(rule);
}
