/* One sample to its stack of calls: by CFI, and by frame pointers where that gives out. */
#pragma once

#include "client/decode/sample/sample-stream.h"
#include "client/decode/sample/sites.h"

enum { UNWIND_MAX_FRAMES = 8192 };

typedef struct Frame {
    uint64_t address; /* In a caller, the last byte of its call. */
    uint64_t sp;      /* 0 if unknown. */
    const Symbol *symbol;
    const InlinedCall *inlined; /* The innermost within it, or NULL. */
} Frame;

typedef struct Stack {
    ARRAY(Frame) frames; /* Innermost first. */
    bool complete;       /* The last frame is the thread's outermost. */
} Stack;

static inline void stack_clear(Stack *stack) {
    array_clear(&stack->frames);
}

typedef struct Unwinder {
    Sites sites;
    bool by_callchain; /* The recording was made with `--stacks fp`. */
    const Symbol *signal;
    const Symbol *skipped;
} Unwinder;

int unwinder_init(Unwinder *unwinder, SymbolPool *pool, AddressSpace *space,
                  const SampleSettings *settings);
void unwinder_clear(Unwinder *unwinder);

/* Replaces what `stack` holds. Fails only without memory. */
int unwind(Unwinder *unwinder, const Sample *sample, Stack *stack);
