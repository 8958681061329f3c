/*
 * What the call frame information (CFI) says about one instruction: how to get the caller's
 * registers from those of the function that it is in. libdw interprets the CFI; this keeps the
 * outcome in a form that is quick to apply many times.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/macro.h"

/* As DWARF numbers them. */
typedef enum Register {
    REGISTER_BX = 3,
    REGISTER_BP = 6,
    REGISTER_SP = 7,
    REGISTER_R12 = 12,
    REGISTER_IP = 16,
    REGISTER_CFA, /* Not one: the canonical frame address, which is the caller's stack pointer. */
    REGISTER_COUNT,
} Register;

#define REGISTER_BIT(number) (UINT32_C(1) << (number))

/* Yields `base` plus `offset`, unless it has an expression. */
typedef struct Recipe {
    uint8_t target; /* Register */
    uint8_t base;   /* Register */
    bool in_memory; /* What it yields is the address of the value. */
    uint64_t offset;
    Dwarf_Op *expression;
    size_t length;
} Recipe;

typedef struct FrameRule {
    uint64_t bytes_ahead; /* It holds for so many bytes of code, from the place asked for. */
    uint32_t untouched;   /* The registers that still have the caller's values. */
    bool outermost;       /* There is no caller. */
    bool signal;          /* The "caller" was interrupted, and made no call. */
    Recipe cfa;
    size_t count;
    Recipe saved[];
} FrameRule;

/* `address` is as linked. -ENOENT if the CFI does not cover it, or makes no sense. */
int frame_rule_new(Dwarf_CFI *cfi, uint64_t address, FrameRule **ret);
void frame_rule_free(FrameRule *rule);
DEFINE_CLEANUP(FrameRule *, frame_rule_free)

static inline bool frame_rule_is_based_on(const FrameRule *rule, Register base) {
    return !rule->cfa.expression && rule->cfa.base == base;
}
