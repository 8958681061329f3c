/* A process's runtime (common/runtimes/runtime.h), and the names that its stacks refer to. */
#pragma once

#include "common/hash.h"
#include "daemon/helper/history/chains.h"
#include "daemon/helper/history/code.h"

/* What the hooks took of a runtime with one stack. */
typedef struct RuntimeCopy {
    Buffer items;
    Buffer excerpts; /* Of HookExcerpts, for hook_records_next(). */
} RuntimeCopy;

typedef struct KnownFrame {
    RuntimeFrame frame;
    bool is_used; /* Only during a sweep. */
    UT_hash_handle hh;
} KnownFrame;

typedef struct ProcessRuntime {
    RuntimeBinary binary; /* The last one that was found, */
    RuntimePlace place;   /* and where. */
    bool is_awaited;      /* Stacks wait until the daemon has answered with a descriptor. */
    bool is_outdated;     /* The process has made an exec since then. */
    bool has_failed;      /* Perhaps it was still loading, so the next list of code is a new try. */
    Runtime *running;     /* Or NULL. */
    int memory_fd;        /* Only while there is one. */
    Bytes excerpts;       /* Those of the stack at hand, which come before the descriptor. */
    uint64_t round;       /* Of looks at sleeping threads. */
    MixedStack mixed;
    KnownFrame *frames; /* A hash table by word. */
    RuntimeNote note;
} ProcessRuntime;

void process_runtime_clear(ProcessRuntime *runtime);

/* After a change of the code. Returns whether process_runtime_start() should follow. */
bool process_runtime_find(ProcessRuntime *runtime, const ProcessCode *code);

/* Takes over `memory_fd`, which may be -1. Returns what the hooks are to take, if anything. */
RuntimeHook process_runtime_start(ProcessRuntime *runtime, const RuntimeStart *request,
                                  const HistorySettings *settings, int memory_fd);

/* Whether its frames lie on the native stack, in code that it has generated. */
static inline bool process_runtime_generates_code(const ProcessRuntime *runtime) {
    return runtime->running && runtime->running->type->begin_stack;
}

/* Before each stack is unwound. It is all zeros unless the runtime generates code. */
GeneratedCode process_runtime_begin_stack(ProcessRuntime *runtime, const RuntimeCopy *copy,
                                          uint64_t time_ns);

/* The stack with the runtime's frames in it, or else `native`. Their names go into `chains`. */
const Backtrace *process_runtime_interleave(ProcessRuntime *runtime, Chains *chains,
                                            const RuntimeCopy *copy, const Backtrace *native,
                                            bool keeps_innermost);

/* NULL if the word stands for no frame. */
const RuntimeFrame *process_runtime_frame(const ProcessRuntime *runtime, uint64_t word);

static inline size_t process_runtime_bytes(const ProcessRuntime *runtime) {
    return HASH_COUNT(runtime->frames) * sizeof(KnownFrame);
}

/* Forgets the frames that no marked stack has, and marks the names of the others. */
void process_runtime_sweep(ProcessRuntime *runtime, const Chains *chains, uint8_t *marks);
