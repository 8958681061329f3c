#include "common/symbols/machine.h"

#include <dwarf.h>

enum { MAX_OPERANDS = 16 };

/* The stack of a DWARF expression. Like a Cursor, it stays failed once it has failed. */
typedef struct Operands {
    uint64_t values[MAX_OPERANDS];
    size_t count;
    bool failed;
} Operands;

static void push(Operands *operands, uint64_t value) {
    if (operands->count < MAX_OPERANDS)
        operands->values[operands->count++] = value;
    else
        operands->failed = true;
}

static uint64_t pop(Operands *operands) {
    operands->failed |= operands->count == 0;
    return operands->count > 0 ? operands->values[--operands->count] : 0;
}

static void push_register(Operands *operands, const Machine *machine, uint64_t number,
                          uint64_t offset) {
    if (number < REGISTER_COUNT && machine_knows(machine, (Register)number))
        push(operands, machine->registers[number] + offset);
    else
        operands->failed = true;
}

static void combine(Operands *operands, uint8_t operation) {
    uint64_t right = pop(operands), left = pop(operands);

    switch (operation) {
    case DW_OP_plus:
        push(operands, left + right);
        break;
    case DW_OP_minus:
        push(operands, left - right);
        break;
    case DW_OP_mul:
        push(operands, left * right);
        break;
    case DW_OP_and:
        push(operands, left & right);
        break;
    case DW_OP_shl:
        push(operands, right < 64 ? left << right : 0);
        break;
    case DW_OP_ge:
        push(operands, (int64_t)left >= (int64_t)right);
        break;
    default:
        operands->failed = true;
    }
}

/* The operations that PLTs, signal frames, realigned stacks and hand-written assembly use. */
static void execute(Operands *operands, const Machine *machine, const Dwarf_Op *op) {
    uint64_t value = 0;

    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(operands, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push(operands, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg16:
        push_register(operands, machine, op->atom - DW_OP_breg0, op->number);
        break;
    case DW_OP_call_frame_cfa:
        push_register(operands, machine, REGISTER_CFA, 0);
        break;
    case DW_OP_plus_uconst:
        push(operands, pop(operands) + op->number);
        break;
    case DW_OP_drop:
        pop(operands);
        break;
    case DW_OP_deref:
        operands->failed |= !machine_read(machine, pop(operands), &value);
        push(operands, value);
        break;
    default:
        combine(operands, op->atom);
    }
}

static bool evaluate(const Machine *machine, const Recipe *recipe, uint64_t *ret) {
    if (likely(!recipe->expression)) {
        *ret = machine->registers[recipe->base] + recipe->offset;
        return machine_knows(machine, recipe->base);
    }

    Operands operands = {0};
    for (size_t i = 0; i < recipe->length && !operands.failed; i++)
        execute(&operands, machine, &recipe->expression[i]);
    *ret = pop(&operands);
    return !operands.failed;
}

static bool restore(const Machine *machine, const Recipe *recipe, uint64_t *ret) {
    if (!evaluate(machine, recipe, ret))
        return false;
    if (!recipe->in_memory || machine_read(machine, *ret, ret))
        return true;

    /* Compilers do not note the pops of an epilogue: a slot below the stack is back in place. */
    bool popped = *ret < machine->stack_address && recipe->target != REGISTER_IP;
    *ret = machine->registers[recipe->target];
    return popped && machine_knows(machine, recipe->target);
}

bool machine_leave_by_rule(Machine *machine, const FrameRule *rule) {
    uint64_t cfa, values[REGISTER_COUNT];
    uint32_t restored = 0;

    /* A signal handler may run on a stack of its own; otherwise callers lie further up. */
    if (!evaluate(machine, &rule->cfa, &cfa) ||
        (cfa < machine->registers[REGISTER_SP] && !rule->signal))
        return false;

    machine_set(machine, REGISTER_CFA, cfa);
    for (const Recipe *recipe = rule->saved; recipe < rule->saved + rule->count; recipe++)
        if (restore(machine, recipe, &values[recipe->target]))
            restored |= REGISTER_BIT(recipe->target);
    if (!(restored & REGISTER_BIT(REGISTER_IP)))
        return false;

    machine->known &= rule->untouched;
    for (; restored; restored &= restored - 1)
        machine_set(machine, (Register)__builtin_ctz(restored), values[__builtin_ctz(restored)]);
    machine_set(machine, REGISTER_SP, cfa);
    return true;
}

bool machine_leave_by_slot(Machine *machine, uint64_t slot) {
    if (!machine_read(machine, slot, &machine->registers[REGISTER_IP]))
        return false;

    machine_set(machine, REGISTER_SP, slot + WORD_BYTES);
    return true;
}

bool machine_leave_by_frame_pointer(Machine *machine) {
    uint64_t frame = machine->registers[REGISTER_BP], outer_frame;

    if (!machine_knows(machine, REGISTER_BP) || frame < machine->registers[REGISTER_SP] ||
        !machine_read(machine, frame, &outer_frame) ||
        !machine_leave_by_slot(machine, frame + WORD_BYTES))
        return false;

    machine->known = REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP);
    machine_set(machine, REGISTER_BP, outer_frame);
    return true;
}
