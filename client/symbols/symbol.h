/* What a timeline calls a stretch of code. Symbols are interned: compare them by pointer. */
#pragma once

#include "common/macro.h"

typedef enum SymbolKind {
    SYMBOL_FUNCTION,
    SYMBOL_STUB,    /* A PLT entry or the like, which only passes a call on. */
    SYMBOL_UNNAMED, /* Code without a name, shown as "library+0xOFFSET" or a bare address. */
    SYMBOL_STATE,   /* No code, but something a thread was doing: "[blocked]". */
} SymbolKind;

typedef struct Symbol {
    uint32_t id; /* Dense from 0 within a SymbolPool, so it can index an array. */
    SymbolKind kind;
    const char *name;  /* Someone else's text: escape it for wherever it goes. */
    const char *image; /* The path it was mapped from, or NULL. */
} Symbol;

/* Owns a trace's symbols. Several threads may use it at once. */
typedef struct SymbolPool SymbolPool;

int symbol_pool_new(SymbolPool **ret);
void symbol_pool_free(SymbolPool *pool);

/* A new symbol, with copies of the strings. NULL without memory. */
const Symbol *symbol_pool_add(SymbolPool *pool, SymbolKind kind, const char *name,
                              const char *image);

/* The one SYMBOL_STATE of this name, made on first use. NULL without memory. */
const Symbol *symbol_pool_state(SymbolPool *pool, const char *name);

#define STATE_BLOCKED "[blocked]"
#define STATE_PREEMPTED "[preempted]"
#define STATE_SYSCALL "[syscall]"
#define STATE_INTERRUPT "[interrupt]"
#define STATE_FILTERED "[not traced]"
#define STATE_SIGNAL "[signal]"
#define STATE_SKIPPED "[frames unknown]"
#define STATE_TRUNCATED "[outer frames unknown]"
