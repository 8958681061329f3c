/*
 * Each process numbers its stacks for itself, and may have its code at other addresses. Stacks that
 * run through the same places of the same binaries get one number here: that of the first of them.
 */
#pragma once

#include "client/trace/trace.h"

typedef struct CommonStacks {
    const Trace *trace;
    uint32_t *numbers;          /* By chain, or 0 until it is asked for. */
    struct CommonFrame *frames; /* A hash table. */
    ARRAY(uint32_t) pending;
} CommonStacks;

int common_stacks_init(CommonStacks *stacks, const Trace *trace);
void common_stacks_clear(CommonStacks *stacks);

/* Replaces a chain, whose code is that of `time_ns`, by its common number. */
int common_stacks_translate(CommonStacks *stacks, uint64_t time_ns, uint32_t *chain);

/* For a common number: that of the stack less its innermost frame. */
static inline uint32_t common_stacks_parent(const CommonStacks *stacks, uint32_t chain) {
    return chain ? stacks->numbers[stacks->trace->links.items[chain - 1].parent] : 0;
}
