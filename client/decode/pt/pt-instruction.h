/* All that a PT decoder needs to know of an x86-64 instruction: its length, and how it branches. */
#pragma once

#include "common/array.h"

typedef enum InstructionKind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_CONDITIONAL,
    INSTRUCTION_CALL,
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSCALL, /* Or a software interrupt. */
    INSTRUCTION_STRANGE, /* A far branch, a change of address space, or no instruction at all. */
} InstructionKind;

typedef struct Instruction {
    InstructionKind kind;
    uint64_t next;   /* 0 if it cannot be read. */
    uint64_t target; /* Only for a direct branch. */
} Instruction;

/* `code` starts at `address`. */
Instruction instruction_decode(Bytes code, uint64_t address);

/* The same without the table of common opcodes, and many times slower. */
Instruction instruction_disassemble(Bytes code, uint64_t address);
