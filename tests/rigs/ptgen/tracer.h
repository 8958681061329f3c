/*
 * One thread's imaginary CPU, tracing user mode only. It is told of each instruction as that
 * begins, and so learns where the one before went.
 *
 * Time is made up: an instruction takes one tick. A stream therefore depends only on the program
 * and the seed, except where threads meet in the kernel.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "tests/rigs/ptgen/packets.h"
#include "tests/rigs/ptgen/spool.h"

typedef enum InstructionKind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_CONDITIONAL,
    INSTRUCTION_JUMP,
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSCALL,
} InstructionKind;

typedef struct Instruction {
    uint64_t address;
    uint64_t target; /* 0 unless the instruction itself says where it goes */
    InstructionKind kind;
    uint8_t size;
} Instruction;

/* What all threads share. */
typedef struct Machine {
    Settings settings;
    const char *directory;
    _Atomic uint64_t clock;           /* the latest time that any thread has published */
    _Atomic uint64_t last_mapping;    /* no thread may run at an earlier time than this */
    _Atomic uint64_t handlers[_NSIG]; /* by signal number */
    _Atomic uint64_t signals_handled; /* bit n stands for signal n + 1 */
    atomic_uint n_running;            /* threads with packets not yet committed */
    atomic_bool full;                 /* a stream has reached the limit */
} Machine;

typedef struct Tracer Tracer;

int tracer_new(Machine *machine, pid_t tid, uint64_t seed, Tracer **ret);
void tracer_free(Tracer *tracer);

void tracer_step(Tracer *tracer, const Instruction *instruction);

/* Says that the system call in progress is rt_sigreturn. */
void tracer_sigreturn(Tracer *tracer);

/* Ends the stream where it stands, for good. */
void tracer_finish(Tracer *tracer);
