/* What the files of this folder share. */
#pragma once

#include "common/clock.h"
#include "common/hash.h"
#include "common/runtimes/hotspot/hook.h"
#include "common/runtimes/hotspot/hotspot.h"
#include "common/runtimes/hotspot/layout.h"

/*
 * The JVM frees methods and compiled code, and puts others in their place. What is known of one
 * holds for the stacks from `since_ns` to `checked_ns`. A later stack has it checked again, which
 * comes to once for each batch of stacks.
 */
typedef struct Tenancy {
    uint64_t stamp; /* It differs for whatever comes to have the same address. */
    uint64_t since_ns, checked_ns;
    bool has_ended;
} Tenancy;

typedef struct LineStart {
    uint32_t bci; /* The index of a bytecode. */
    uint32_t line;
} LineStart;

typedef struct JavaMethod {
    uint64_t address; /* Of its Method. */
    Tenancy tenancy;
    char *function, *file;
    uint64_t hash; /* Of those and the first line. */
    uint64_t bytecodes;
    uint32_t bytecode_count; /* 0 for a native method. */
    uint32_t first_line;
    ARRAY(LineStart) lines; /* In the order of their bytecodes. */
    bool is_hidden; /* Java's own stack traces leave it out, as they do a lambda's wrapper. */
    UT_hash_handle hh;
} JavaMethod;

typedef struct JavaFrame {
    const JavaMethod *method; /* NULL if it cannot be told. */
    uint32_t line;            /* 0 if unknown. */
} JavaFrame;

typedef ARRAY(JavaFrame) JavaFrames; /* Innermost first. */

/* As the JVM has it. A compiler leaves one at each call and each poll for a safepoint. */
typedef struct PcDesc {
    int32_t pc_offset;
    uint32_t scope_offset; /* 0 for none. */
    uint32_t objects_offset, flags;
} PcDesc;

typedef enum BlobKind {
    BLOB_COMPILED,  /* An nmethod: a compiled method, or the wrapper of a native one. */
    BLOB_ADAPTER,   /* It moves arguments between the interpreter and compiled code. */
    BLOB_FRAMELESS, /* It only chooses where to jump. */
    BLOB_STUB,
} BlobKind;

/* One piece of the code cache. */
typedef struct Blob {
    uint64_t address;
    Tenancy tenancy;
    BlobKind kind;
    uint64_t code, code_end;
    uint64_t frame_bytes; /* With the return address. 0 if unknown. */

    /* Of an nmethod. */
    uint64_t method;
    uint64_t entry, frame_complete; /* Its prologue. */
    uint64_t deopt_handlers[2];     /* They replace a return address that is no longer valid, */
    uint64_t original_pc_offset;    /* which is then kept here in the frame. */
    uint64_t metadata, scopes, descs, descs_end;
    UT_hash_handle hh;
} Blob;

/* How much of its frame compiled code has at some instruction. */
typedef enum FrameShape {
    SHAPE_WHOLE,
    SHAPE_RETURN_ADDRESS, /* Only that. */
    SHAPE_SAVED_BP,       /* That and the caller's rbp. */
    SHAPE_BP_UNSAVED,     /* All of its size, but the caller's rbp is still in the register. */
} FrameShape;

/* An address in a blob. */
typedef struct CodeSite {
    uint64_t key; /* Twice the address, plus 1 if the thread was interrupted there. */
    Blob *blob;
    FrameShape shape;
    bool follows_call;
    JavaFrames frames;
    UT_hash_handle hh;
} CodeSite;

/* The pieces of the interpreter in which rbp may not be the running method's. */
typedef struct Codelet {
    uint64_t start, end;
    uint64_t enter; /* In a method's entry, where it pushes rbp, or else `end`. 0 in a return. */
} Codelet;

typedef struct CodeHeap {
    uint64_t start, end;
    uint64_t map; /* A byte for each segment, which leads back to the start of its block. */
    uint32_t segment_bits;
} CodeHeap;

/* Where the JVM has put its code. It is all zeros until the JVM has started up. */
typedef struct CodeCache {
    uint64_t start, end;
    ARRAY(CodeHeap) heaps;
    uint64_t interpreter, interpreter_end;
    ARRAY(Codelet) codelets;
    uint64_t call_stub_return; /* Where Java returns to the native code that called it. */
} CodeCache;

typedef struct JavaThread {
    uint64_t address;
    uint64_t stack_start, stack_end;
    uint32_t tid;
} JavaThread;

/* What unwinding has found of the stack at hand. */
typedef struct JavaStack {
    uint64_t time_ns;
    uint64_t taken[HOTSPOT_ITEMS];
    uint64_t libjvm_call; /* Where libjvm called the innermost function, or 0 if it did not. */
    JavaFrames frames;
    ARRAY(size_t) ends; /* For each native frame in the code cache, where its part of those ends. */
} JavaStack;

typedef struct Hotspot {
    Runtime runtime;
    uint64_t version;
    uint64_t layout[FIELDS];
    RuntimePlace place;
    uint64_t barrier;        /* The futex of safepoints, once a thread has waited there. */
    uint64_t operation_lock; /* Where the pointer to VMOperation_lock is, or 0. */
    MemoryReader memory;
    CodeCache code;

    /* Hash tables. Entries point to each other, so they are all forgotten at once. */
    JavaMethod *methods;
    Blob *blobs;
    CodeSite *sites;
    ARRAY(JavaMethod *) old_methods; /* Others have taken their addresses. */
    ARRAY(Blob *) old_blobs;
    size_t cached_bytes;

    ARRAY(JavaThread) threads; /* As of `listed_ns`, which is in `round` or later. */
    uint64_t round, listed_ns;
    JavaStack stack;
} Hotspot;

/* The caches are emptied before a stack if they hold this much. One stack may add as much again. */
#define HOTSPOT_CACHE_BYTES (8 * MIB)

static inline Hotspot *hotspot_of(Runtime *runtime) {
    return CONTAINER_OF(runtime, Hotspot, runtime);
}

static inline bool hotspot_has_room(const Hotspot *jvm) {
    return jvm->cached_bytes < 2 * HOTSPOT_CACHE_BYTES;
}

static inline bool hotspot_is_generated(const Hotspot *jvm, uint64_t address) {
    return address >= jvm->code.start && address < jvm->code.end;
}

/* hotspot.c */

/* What cannot be read is zeros. */
bool hotspot_read(const Hotspot *jvm, uint64_t address, void *ret, size_t size);

/* An unsigned field of `size` bytes. For a static one, `object` is 0. */
uint64_t hotspot_number(const Hotspot *jvm, uint64_t object, VmField field, size_t size);

static inline uint64_t hotspot_word(const Hotspot *jvm, uint64_t object, VmField field) {
    return hotspot_number(jvm, object, field, sizeof(uint64_t));
}

static inline uint64_t hotspot_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* A number in the JVM's compressed streams. */
uint32_t hotspot_unpack(const Hotspot *jvm, Cursor *stream);

/* Reads what tells one tenant of an address from another. */
typedef uint64_t StampReader(const Hotspot *jvm, uint64_t address);

/* For what has just been read. `before` is that of the address's last tenant, or NULL. */
Tenancy tenancy_begin(const Hotspot *jvm, uint64_t stamp, const Tenancy *before);

/* Checks it again if the stack at hand is newer. False if it had ended by that check. */
bool tenancy_lasts(const Hotspot *jvm, Tenancy *tenancy, uint64_t address, StampReader *read_stamp);

static inline bool tenancy_has_begun(const Hotspot *jvm, const Tenancy *tenancy) {
    return jvm->stack.time_ns >= tenancy->since_ns;
}

/* methods.c */

/* NULL if that is not known to have been a Method at the time of the stack. */
const JavaMethod *hotspot_method(Hotspot *jvm, uint64_t address);

uint32_t java_method_line(const JavaMethod *method, uint32_t bci);
void hotspot_forget_methods(Hotspot *jvm);

/* code-cache.c */

/* Fills in `code`, once the JVM has made its interpreter. */
void hotspot_find_code(Hotspot *jvm);

/* NULL if no blob is known to have been there at the time of the stack. */
Blob *hotspot_blob(Hotspot *jvm, uint64_t pc);

bool hotspot_blob_is_current(const Hotspot *jvm, Blob *blob);
void hotspot_forget_blobs(Hotspot *jvm);

/* code-sites.c */

/* NULL as for hotspot_blob(). */
const CodeSite *hotspot_site(Hotspot *jvm, uint64_t pc, bool interrupted);
void hotspot_forget_sites(Hotspot *jvm);

/* scopes.c */

/* Appends the methods that an nmethod is in at `pc`. Returns 1 if a PcDesc is for just there. */
int hotspot_find_scopes(Hotspot *jvm, const Blob *blob, uint64_t pc, JavaFrames *frames);

/* loops.c */

enum { MAX_POLLS = 4 };

typedef struct Polls {
    uint64_t items[MAX_POLLS];
    size_t count;
} Polls;

/* The safepoint polls of the loops that `pc` is in, if those make no call on the way round. */
Polls hotspot_find_loops(const Hotspot *jvm, const Blob *blob, uint64_t pc);

/* frames.c */

/* For GeneratedCode. It adds the frame's methods to the stack at hand. */
bool hotspot_leave_frame(void *context, Machine *machine, bool interrupted);

/* interleave.c */

int hotspot_interleave(Runtime *runtime, Bytes taken, const Backtrace *native, bool keeps_innermost,
                       MixedStack *mixed);

/* waits.c */

void hotspot_fill_hook(Hotspot *jvm);
FrameAnchor hotspot_last_java_frame(const Hotspot *jvm);
int hotspot_take_sleeper(Runtime *runtime, uint32_t inner_tid, uint64_t round, Buffer *taken);
bool hotspot_find_lock(Runtime *runtime, Bytes taken, const WaitFacts *wait, RuntimeLock *ret);
