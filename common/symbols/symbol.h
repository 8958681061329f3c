/* What a timeline calls a stretch of code. Symbols are interned: compare them by pointer. */
#pragma once

#include "common/macro.h"

typedef enum SymbolKind {
    SYMBOL_FUNCTION,
    SYMBOL_STUB,    /* A PLT entry or the like, which only passes a call on. */
    SYMBOL_UNNAMED, /* Code without a name, shown as "library+0xOFFSET" or a bare address. */
    SYMBOL_STATE,   /* No code, but something a thread was doing: "[blocked]". */
} SymbolKind;

typedef struct SourceLine {
    const char *file; /* NULL if unknown. Someone else's text, which lives as long as the Trace. */
    uint32_t line;
} SourceLine;

typedef struct DebugInfo DebugInfo;

typedef struct Symbol {
    uint32_t id; /* Dense from 0 within a SymbolPool, so it can index an array. */
    SymbolKind kind;
    const char *name;  /* Someone else's text: escape it for wherever it goes. */
    const char *image; /* The path it was mapped from, or NULL. */
    bool inlined; /* A function's body inside another. Its real calls have a symbol of their own. */
    bool partial; /* Only some of its calls are recorded: see client/trace/switched-off.h. */

    /* For symbol_source(): either the answer, or where to find it. */
    SourceLine declared;
    DebugInfo *debug_info;
    uint64_t linked_address;
} Symbol;

/* Where a function was written. Reads debug information, so ask only for what is shown. */
SourceLine symbol_source(const Symbol *symbol);

/* Whether `code` is the function itself, or a clone or a piece of it such as "parse.part.0". */
bool symbol_is_part_of(const Symbol *code, const Symbol *function);

/* A symbol, and the addresses around the one asked for that also belong to it. */
typedef struct SymbolSpan {
    const Symbol *symbol; /* NULL only without memory. */
    uint64_t start;
    uint64_t end;
} SymbolSpan;

/* Owns a trace's symbols. Several threads may use it at once. */
typedef struct SymbolPool SymbolPool;

int symbol_pool_new(SymbolPool **ret);
void symbol_pool_free(SymbolPool *pool);

/* A further root below which debug files are looked for, or NULL. Set it before any lookup. */
void symbol_pool_set_symfs(SymbolPool *pool, const char *symfs);
const char *symbol_pool_symfs(const SymbolPool *pool);

/* A new symbol, with copies of the strings. NULL without memory. */
const Symbol *symbol_pool_add(SymbolPool *pool, SymbolKind kind, const char *name,
                              const char *image);

/* The same, with all that `model` says but its id. */
const Symbol *symbol_pool_copy(SymbolPool *pool, const Symbol *model);

/* The one symbol of this kind and name that has no code, made on first use. NULL without memory. */
const Symbol *symbol_pool_intern(SymbolPool *pool, SymbolKind kind, const char *name);

static inline const Symbol *symbol_pool_state(SymbolPool *pool, const char *name) {
    return symbol_pool_intern(pool, SYMBOL_STATE, name);
}

/* The `image` of the kernel's functions, and the name of any that has no other. */
#define KERNEL_IMAGE "[kernel]"

#define STATE_BLOCKED "[blocked]"
#define STATE_PREEMPTED "[preempted]"
#define STATE_UNKNOWN "[unknown]"
#define STATE_SYSCALL "[syscall]"
#define STATE_INTERRUPT "[interrupt]"
#define STATE_PROBE "[probe]"
#define STATE_FILTERED "[not traced]"
#define STATE_SIGNAL "[signal]"
#define STATE_SKIPPED "[frames unknown]"
#define STATE_TRUNCATED "[outer frames unknown]"
