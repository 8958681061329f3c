/* A thread's registers and stack as far as a sample kept them, wound back a frame at a time. */
#pragma once

#include "common/array.h"
#include "common/symbols/frame-rule.h"

enum { WORD_BYTES = sizeof(uint64_t) };

typedef struct Machine {
    uint64_t registers[REGISTER_COUNT];
    uint32_t known; /* REGISTER_BIT()s */
    uint64_t stack_address;
    Bytes stack;
} Machine;

static inline bool machine_knows(const Machine *machine, Register number) {
    return machine->known & REGISTER_BIT(number);
}

static inline void machine_set(Machine *machine, Register number, uint64_t value) {
    machine->registers[number] = value;
    machine->known |= REGISTER_BIT(number);
}

static inline bool machine_read(const Machine *machine, uint64_t address, uint64_t *ret) {
    uint64_t offset = address - machine->stack_address;

    if (machine->stack.size < WORD_BYTES || offset > machine->stack.size - WORD_BYTES)
        return false;

    memcpy(ret, machine->stack.data + offset, WORD_BYTES);
    return true;
}

/* Each of these goes to the caller's frame, or returns false and stays. */

bool machine_leave_by_rule(Machine *machine, const FrameRule *rule);

/* For a function that has saved no register, and whose return address is at `slot`. */
bool machine_leave_by_slot(Machine *machine, uint64_t slot);

bool machine_leave_by_frame_pointer(Machine *machine);
