/*
 * Go's table of its own functions, the pclntab. The runtime needs it for tracebacks, so stripping
 * leaves it in. It gives each function's name, and for each instruction the line, the inlined call
 * and the depth of the stack. The bytes are untrusted; addresses are as linked.
 */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

typedef struct GoTable {
    bool has_start_lines; /* The format of Go 1.20 and later, and not that of 1.18 and 1.19. */
    uint32_t count;       /* Of functions. */
    Bytes names, unit_files, files, runs, functions;

    /* The table does not hold these, so whoever finds it fills them in. */
    uint64_t text; /* The address that its offsets count from. */
    Bytes extras;  /* Where the lists of inlined calls lie. Empty if unknown. */
} GoTable;

/* `bytes` may go on past its end. -EPROTONOSUPPORT for an unknown version, or else -EBADMSG. */
int go_table_parse(Bytes bytes, GoTable *ret);

typedef struct GoFunction {
    const char *name;
    uint64_t start, end;
    bool outermost;      /* A goroutine or a thread begins in it. */
    bool switches_stack; /* It sets the stack pointer in a way that the table cannot describe. */
    uint32_t unit;
    uint32_t depths, files, lines, inlines; /* Offsets in `runs`, or 0. */
    uint32_t calls;                         /* An offset in `extras`, or UINT32_MAX. */
} GoFunction;

/* Each returns false if there is none, or if it is damaged. */
bool go_table_function(const GoTable *table, uint32_t index, GoFunction *ret);
bool go_table_find(const GoTable *table, uint64_t address, GoFunction *ret);

/* How far above the stack pointer the return address lies. Negative if unknown. */
int32_t go_table_depth(const GoTable *table, const GoFunction *function, uint64_t address);

SourceLine go_table_line(const GoTable *table, const GoFunction *function, uint64_t address);

typedef struct GoInlinedCall {
    const char *name;
    uint32_t start_line; /* 0 if unknown. */
    uint64_t call_site;  /* An address that belongs to its caller, which may be inlined too. */
} GoInlinedCall;

/*
 * The innermost inlined call at `address`: 1 if there is one, 0 if not, or -EBADMSG. Lowers `*end`
 * to where the answer may change.
 */
int go_table_inlined(const GoTable *table, const GoFunction *function, uint64_t address,
                     uint64_t *end, GoInlinedCall *ret);
