/*
 * The walk over a thread's interpreter frames. The kernel's hook (daemon/bpf/python.bpf.h) does it
 * for a thread that runs, and the worker for one that sleeps, so both BPF and ordinary C include
 * this. It gives these RuntimeItems:
 *
 *     the GIL, then for each call of the interpreter's loop, innermost first,
 *     its frames and its anchor, and at last an end, unless the walk was cut short.
 *
 * An anchor is the address of one of the loop's local variables. It tells which native frame is
 * that call, with no need for symbols.
 */
#pragma once

#include "proto/history-events.h"

enum { PYTHON_WALKER = 1, PYTHON_MAX_ITEMS = 1280, PYTHON_MAX_THREADS = 4096 };

/* RuntimeHook.address is that of _PyRuntime. These index its `offsets`. */
enum {
    RUNTIME_INTERPRETER, /* The main one. */
    RUNTIME_GIL,         /* The GIL itself. 0 from 3.12 on, where the next points to it. */
    INTERPRETER_GIL,
    INTERPRETER_THREADS,
    THREAD_ID, /* pthread_self() */
    THREAD_TID,
    THREAD_FRAME, /* Before 3.13 it leads to a _PyCFrame, and that to the frame. */
    THREAD_HAS_CFRAME,
    CFRAME_FRAME,
    CFRAME_PREVIOUS, /* Only in 3.11, whose anchors are _PyCFrames. Later ones are dummy frames. */
    CODE_FIRST_LINE,
    PYTHON_OFFSETS,
};

_Static_assert((int)PYTHON_OFFSETS <= (int)RUNTIME_OFFSETS, "the offsets must fit");

/* These are the same in all known versions. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16,
    STRING_HASH = 24,
    CODE_PARTS = 112,
    FRAME_TAIL = 32,
    THREAD_NEXT = 8,
    GIL_HOLDER = 8,
    GIL_LOCKED = 16,
    GIL_BYTES = 208,
    OWNED_BY_C_STACK = 3,
};

/*
 * A frame's item has its code object's address and stamp, and as its `place` the instruction's
 * distance from that address. The others have one of these there. The GIL's stamp is its holder.
 */
#define PLACE_GIL 0xfffffffdU
#define PLACE_ANCHOR 0xfffffffeU
#define PLACE_END 0xffffffffU

typedef struct CodeParts {
    __u64 file, name, qualified_name, line_table;
} CodeParts;

/* Each read of a process's memory is costly, so this much of a frame is read at once. */
typedef struct FrameTail {
    __u64 code, object, previous; /* In 3.11. Later frames begin with `code` and `previous`. */
    __u64 instruction;
    __u32 stack_top;
    __u8 is_entry; /* In 3.11. */
    __u8 skipped;
    __u8 owner; /* From 3.12 on. */
} FrameTail;

typedef struct PythonWalk {
    __u64 frame, cframe;
    __u64 anchor; /* Unless 0, it is the next item. */
} PythonWalk;

/* Reads the process's memory, or gives zeros. `memory` is a MemoryReader outside the kernel. */
#ifdef __bpf__
#define WALK_STEP static __always_inline
#define python_read(memory, address, ret, size) \
    ((void)(memory), bpf_probe_read_user(ret, size, (void *)(address)) == 0)
#else
#define WALK_STEP static inline
_Bool python_read(const void *memory, __u64 address, void *ret, __u64 size);
#endif

WALK_STEP __u64 python_word(const void *memory, __u64 address) {
    __u64 word = 0;

    (void)python_read(memory, address, &word, sizeof(word));
    return word;
}

WALK_STEP __u64 python_mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/*
 * A code object may be freed before the worker reads its names, and another take its address. The
 * stamp tells them apart. Their parts may have the same addresses too, so it covers the name's
 * hash.
 */
WALK_STEP __u32 python_stamp(const void *memory, const RuntimeHook *hook, __u64 code,
                             CodeParts *parts) {
    __u64 hash = (__u32)python_word(memory, code + hook->offsets[CODE_FIRST_LINE]);

    hash = python_mix(hash << 32, python_word(memory, code + OBJECT_SIZE));
    (void)python_read(memory, code + CODE_PARTS, parts, sizeof(*parts));
    hash = python_mix(python_mix(hash, parts->file), parts->qualified_name);
    hash = python_mix(hash, parts->line_table);
    return (__u32)python_mix(hash, python_word(memory, parts->name + STRING_HASH));
}

WALK_STEP __u64 python_interpreter(const void *memory, const RuntimeHook *hook) {
    return python_word(memory, hook->address + hook->offsets[RUNTIME_INTERPRETER]);
}

WALK_STEP __u64 python_first_thread(const void *memory, const RuntimeHook *hook) {
    return python_word(memory,
                       python_interpreter(memory, hook) + hook->offsets[INTERPRETER_THREADS]);
}

WALK_STEP void python_take_gil(const void *memory, const RuntimeHook *hook, RuntimeItem *item) {
    item->address = hook->offsets[RUNTIME_GIL]
                        ? hook->address + hook->offsets[RUNTIME_GIL]
                        : python_word(memory, python_interpreter(memory, hook) +
                                                  hook->offsets[INTERPRETER_GIL]);
    item->stamp = (__u32)python_word(memory, python_word(memory, item->address + GIL_HOLDER) +
                                                 hook->offsets[THREAD_TID]);
    if (!(__u32)python_word(memory, item->address + GIL_LOCKED))
        item->stamp = 0;
    item->place = PLACE_GIL;
}

/* Whether this PyThreadState has any frame. */
WALK_STEP _Bool python_begin_walk(const void *memory, const RuntimeHook *hook, __u64 thread,
                                  PythonWalk *walk) {
    walk->anchor = 0;
    walk->frame = walk->cframe = python_word(memory, thread + hook->offsets[THREAD_FRAME]);
    if (hook->offsets[THREAD_HAS_CFRAME])
        walk->frame = python_word(memory, walk->cframe + hook->offsets[CFRAME_FRAME]);
    return walk->frame != 0;
}

/* Gives the next item. False if the frame cannot be read. */
WALK_STEP _Bool python_step(const void *memory, const RuntimeHook *hook, PythonWalk *walk,
                            RuntimeItem *item) {
    __u64 frame = walk->frame;
    union { /* On Linux 6.1, the hooks leave this function only 96 bytes of stack. */
        FrameTail tail;
        CodeParts parts;
    } read;

    item->stamp = 0;
    if (walk->anchor || !frame) {
        item->address = walk->anchor;
        item->place = walk->anchor ? PLACE_ANCHOR : PLACE_END;
        walk->anchor = 0;
        return 1;
    }
    if (!python_read(memory, frame + FRAME_TAIL, &read.tail, sizeof(read.tail)))
        return 0;

    _Bool is_3_11 = hook->offsets[CFRAME_PREVIOUS] != 0;
    walk->frame = is_3_11 ? read.tail.previous : python_word(memory, frame + sizeof(frame));
    if (is_3_11 && read.tail.is_entry) {
        walk->anchor = walk->cframe;
        walk->cframe = python_word(memory, walk->cframe + hook->offsets[CFRAME_PREVIOUS]);
    } else if (!is_3_11 && read.tail.owner == OWNED_BY_C_STACK) {
        item->address = frame;
        item->place = PLACE_ANCHOR;
        return 1;
    }

    __u64 code = is_3_11 ? read.tail.code : python_word(memory, frame);
    item->address = code;
    item->place = (read.tail.instruction - code) & 0x7fffffff;
    item->stamp = python_stamp(memory, hook, code, &read.parts);
    return 1;
}
