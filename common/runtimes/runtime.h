/*
 * A runtime is an interpreter or a virtual machine, whose functions the native stack does not show.
 * Each has a folder here, and a row in runtime.c. It is used by a history worker, in these steps:
 *
 *     recognise()   finds it in one of the process's binaries, and tells its version
 *     start()       says what the kernel's hook must take with each stack
 *     begin_stack() lets the unwinder through the code that it generates, if it has a JIT compiler
 *     interleave()  names the frames that those found, and merges them into the native stack
 *
 * The process is never stopped, and its memory may hold anything at all.
 */
#pragma once

#include "common/symbols/unwind.h"
#include "proto/history-file.h"

/* The only way to a process's memory. `read` gives all `size` bytes, or returns false. */
typedef struct MemoryReader {
    bool (*read)(void *context, uint64_t address, void *ret, size_t size);
    void *context;
} MemoryReader;

typedef struct GoroutineReader GoroutineReader;
typedef struct RuntimeType RuntimeType;

enum { RUNTIME_LAYOUT_WORDS = 16 };

/* What a binary says of the runtime in it. Addresses are as linked. */
typedef struct RuntimeBinary {
    const RuntimeType *type; /* NULL if it holds none. */
    char name[48];           /* With its version, for notes. */
    const char *advice;      /* If this version is not known, what to do. Otherwise NULL. */
    uint64_t code_address, code_offset; /* Of one place in its code, to find where it is loaded. */

    /* For the runtime's own use. */
    uint64_t version, version_address, state_address;
    uint64_t layout[RUNTIME_LAYOUT_WORDS];
} RuntimeBinary;

/* Where a process has that binary. */
typedef struct RuntimePlace {
    uint64_t bias; /* What to add to an address as linked. */
    uint64_t code_start, code_end;
} RuntimePlace;

/* One process's runtime. Each type's own state begins with this. */
typedef struct Runtime {
    const RuntimeType *type;
    RuntimeHook hook;
} Runtime;

/* The texts are the process's, and last until the next call of interleave(). */
typedef struct NamedFrame {
    uint64_t word; /* From runtime_frame_word(). It stands in the stack in place of an address. */
    const char *function, *file;
    uint32_t first_line, line; /* 0 if unknown. */
} NamedFrame;

typedef struct MixedStack {
    Backtrace stack; /* Only the addresses count. */
    ARRAY(NamedFrame) named;
    size_t library_frames; /* So many of the innermost only carry out their caller's request. */
    bool is_housekeeping;  /* It is in none of the program's code, as a collector's is. */
} MixedStack;

static inline void mixed_stack_clear(MixedStack *mixed) {
    backtrace_clear(&mixed->stack);
    array_clear(&mixed->named);
}

/* Adds the next frame outwards. Unknown frames that follow each other become one. */
int mixed_stack_add(MixedStack *mixed, uint64_t word);

/* A lock of the runtime's, which the kernel cannot tell from a condition. */
typedef struct RuntimeLock {
    const char *name; /* It completes "waited for". NULL for one of the program's own locks. */
    uint64_t address;
    uint32_t holder; /* Its tid in the process's own namespace, or 0. */
    WaitRole role;
} RuntimeLock;

struct RuntimeType {
    bool (*recognise)(Bytes file, RuntimeBinary *ret);

    /*
     * Only for a known version. -ENOENT if the process does not have the binary there, and -EAGAIN
     * if that has not set itself up yet.
     */
    int (*start)(const RuntimeBinary *binary, RuntimePlace place, MemoryReader memory,
                 Runtime **ret);
    void (*free)(Runtime *runtime);

    /*
     * Appends the RuntimeItems that the hook would take of a thread, which must be asleep. Calls
     * with the same `round`, which is not 0, may share one reading of the list of threads.
     */
    int (*take_sleeper)(Runtime *runtime, uint32_t inner_tid, uint64_t round, Buffer *taken);

    /*
     * Optional. It comes before each stack is unwound. interleave() and find_lock() are then about
     * that stack, and may use what the unwinder's calls have found.
     */
    GeneratedCode (*begin_stack)(Runtime *runtime, Bytes taken, uint64_t time_ns);

    /*
     * Returns 1 if it has filled `mixed`, and 0 if the native stack is all that can be told. The
     * runtime's own native frames are left out, but with `keeps_innermost` not those in which the
     * stack ends.
     */
    int (*interleave)(Runtime *runtime, Bytes taken, const Backtrace *native, bool keeps_innermost,
                      MixedStack *mixed);

    /* Whether this wait on a futex, at the moment of `taken`, was one for such a lock. */
    bool (*find_lock)(Runtime *runtime, Bytes taken, const WaitFacts *wait, RuntimeLock *ret);

    /* Optional. It follows recognise() with a descriptor for the file, and may add `advice`. */
    void (*read_layout)(int fd, RuntimeBinary *binary);

    /* Only Go has this (goroutines.h). Its frames are native, so it has no start(). */
    const GoroutineReader *goroutines;
};

/* Asks each type. */
RuntimeBinary runtime_recognise(Bytes file);

static inline void runtime_free(Runtime *runtime) {
    if (runtime)
        runtime->type->free(runtime);
}
