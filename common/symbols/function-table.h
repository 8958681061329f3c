/*
 * Divides an ELF file's addresses among its functions. Symbol tables, Go's table, the PLT and
 * .eh_frame each claim ranges, which may coincide, nest or leave holes; the table settles those
 * claims once.
 */
#pragma once

#include <gelf.h>

#include "common/array.h"
#include "common/symbols/go-table.h"
#include "common/symbols/symbol.h"

typedef struct Function {
    uint64_t start;   /* As linked. */
    uint64_t size;    /* 0 if unknown. */
    const char *name; /* NULL if it has none. Lives as long as the Elf. */
    SymbolKind kind;
    uint8_t binding;        /* STB_* */
    bool indirect;          /* The resolver of an ifunc, which goes by the ifunc's name. */
    bool from_go_table;     /* A symbol's name wins over this, as triggers go by symbols. */
    bool sized;             /* A symbol or an unwind entry gives its size, so it is surely code. */
    struct Function *outer; /* The function that it starts in, if any. */
    const Symbol *symbol;   /* For the table's user to fill in. */
} Function;

typedef ARRAY(Function) Functions;

/* Reaches to the start of the next. */
typedef struct Stretch {
    uint64_t start;
    Function *function;
} Stretch;

typedef struct FunctionTable {
    Functions functions;
    ARRAY(Stretch) stretches;
} FunctionTable;

/*
 * `stripped` and `go` hold further names for `elf`, or are NULL. Whatever is damaged in the files
 * is left out: this fails only without memory.
 */
int function_table_init(FunctionTable *table, Elf *elf, Elf *stripped, const GoTable *go);
void function_table_clear(FunctionTable *table);

typedef struct FunctionSpan {
    Function *function; /* A hole between functions counts as a nameless one. */
    uint64_t start;
    uint64_t end;
} FunctionSpan;

FunctionSpan function_table_find(const FunctionTable *table, uint64_t address);
