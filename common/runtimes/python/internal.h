/* What the files of this folder share. */
#pragma once

#include "common/hash.h"
#include "common/runtimes/python/python.h"
#include "common/runtimes/python/walk.h"

/* Where one minor version keeps things, from its headers. */
typedef struct PythonLayout {
    uint8_t minor;
    uint16_t offsets[RUNTIME_OFFSETS];
    uint16_t instructions;             /* In a code object. */
    uint16_t ascii_text, unicode_text; /* In a compact string. */
    uint8_t before_with;               /* The opcode that enters a `with` block. */
} PythonLayout;

/* A code object, as it was when it was first seen. */
typedef struct PythonCode {
    struct {
        uint64_t address, stamp;
    } key;
    char *function, *file;
    uint64_t hash; /* Of those and the first line. */
    uint32_t first_line;
    Buffer line_table;
    uint32_t last_place, last_line; /* The latest lookup. */
    UT_hash_handle hh;
} PythonCode;

typedef struct PythonThread {
    uint64_t tid, state;
} PythonThread;

typedef struct Python {
    Runtime runtime;
    const PythonLayout *layout;
    RuntimePlace place;
    MemoryReader memory;
    uint64_t code_type; /* The address of PyCode_Type, once it has been seen. */
    PythonCode *codes;  /* A hash table. */
    size_t code_bytes;
    ARRAY(PythonThread) threads; /* As of `round`. */
    uint64_t round;
} Python;

static inline Python *python_of(Runtime *runtime) {
    return CONTAINER_OF(runtime, Python, runtime);
}

/* versions.c */

bool python_recognise(Bytes file, RuntimeBinary *ret);

/* By PY_VERSION_HEX. NULL if it is not known. */
const PythonLayout *python_layout(uint64_t version);

/* code.c */

/* False if the frame's code object is gone, or is none. */
bool python_name_frame(Python *python, const RuntimeItem *item, NamedFrame *ret);

/* Both end the life of the names that were given. The first does so only if there are many. */
void python_trim_codes(Python *python);
void python_forget_codes(Python *python);

/* interleave.c */

int python_interleave(Runtime *runtime, Bytes taken, const Backtrace *native, bool keeps_innermost,
                      MixedStack *mixed);
