/* One sample to its stack of calls: by CFI or Go's table, and by frame pointers where those end. */
#pragma once

#include "common/symbols/machine.h"
#include "common/symbols/sites.h"

enum { UNWIND_MAX_FRAMES = 8192 };

/* The innermost frame in generated code, as the runtime noted it on leaving that code. */
typedef struct FrameAnchor {
    uint64_t ip, sp, bp; /* All 0 if there is none. */
} FrameAnchor;

/* A range of code that is in no file, and whose frames only the runtime that made it knows. */
typedef struct GeneratedCode {
    uint64_t start, end;

    /* Called once for each such frame, innermost first. Goes to its caller, or returns false. */
    bool (*leave)(void *context, Machine *machine, bool interrupted);
    void *context;
    FrameAnchor anchor; /* For a sample that lacks the registers to get that far. */
} GeneratedCode;

typedef struct Sample {
    uint64_t time_ns;
    bool found_asleep; /* Read from /proc, and not taken by the kernel. */
    Machine machine;   /* Knows no register if the thread had no user state, as when it exits. */
    Bytes callchain; /* The return addresses along the frame pointers, if the kernel walked them. */
    GeneratedCode generated;
} Sample;

typedef struct BacktraceFrame {
    uint64_t address; /* In a caller, the last byte of its call. */
    uint64_t sp;      /* 0 if unknown. */
    const Symbol *symbol;
    const InlinedCall *inlined; /* The innermost within it, or NULL. */
} BacktraceFrame;

typedef struct Backtrace {
    ARRAY(BacktraceFrame) frames; /* Innermost first. */
    bool complete;                /* The last frame is the thread's outermost. */
} Backtrace;

static inline void backtrace_clear(Backtrace *stack) {
    array_clear(&stack->frames);
}

typedef struct Unwinder {
    Sites sites;
    bool by_callchain; /* Samples come with callchains, as with `--stacks fp`. */
    const Symbol *signal;
    const Symbol *skipped;
} Unwinder;

int unwinder_init(Unwinder *unwinder, SymbolPool *pool, AddressSpace *space, bool by_callchain);
void unwinder_clear(Unwinder *unwinder);

/* Names the frame whose `address` has this site. It gets no stack pointer. */
BacktraceFrame unwinder_frame_at(const Unwinder *unwinder, const Site *site, uint64_t address);

/* Replaces what `stack` holds. Fails only without memory. */
int unwind(Unwinder *unwinder, const Sample *sample, Backtrace *stack);
