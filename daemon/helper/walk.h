/* Steps through the machine instructions of an ELF file. */
#pragma once

#include <Zydis/Zydis.h>

#include "common/symbols/elf-symbols.h"

/* Set the first three. Addresses are as linked. */
typedef struct Walk {
    Elf *elf;
    uint64_t next, end;
    uint64_t address;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Walk;

/* False at `end`, and before bytes that are no instruction. */
bool walk_step(Walk *walk);

static inline bool walk_is(const Walk *walk, ZydisMnemonic mnemonic) {
    return walk->instruction.mnemonic == mnemonic;
}

/* Of a direct call or jump; else 0. */
uint64_t walk_target(const Walk *walk);
