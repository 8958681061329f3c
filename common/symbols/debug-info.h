/*
 * What a file's DWARF says about its code: lines, and inlined calls. It is read on first use, one
 * compilation unit at a time. Whatever is damaged, or finds no memory, counts as absent. Addresses
 * are as linked. Several threads may use one at once.
 */
#pragma once

#include <libelf.h>

#include "common/symbols/frame-rule.h"
#include "common/symbols/shortfall.h"
#include "common/symbols/symbol.h"

/* Takes `elf` over if it succeeds. */
int debug_info_new(Elf *elf, DebugInfo **ret);
void debug_info_free(DebugInfo *info);

/*
 * Says where the DWARF lies, so that files which it refers to can be found. Either may be NULL, and
 * both must outlive `info`. Call it before any lookup but that of a frame rule.
 */
void debug_info_set_origin(DebugInfo *info, const char *file, const char *symfs);

/* As frame_rule_new(), by .debug_frame. */
int debug_info_frame_rule(DebugInfo *info, uint64_t address, FrameRule **ret);

/* The Shortfall bits of the lookups so far. */
unsigned debug_info_shortfalls(DebugInfo *info);

/* Where the function that starts at `address` was written. */
SourceLine debug_info_function_source(DebugInfo *info, uint64_t address);

/* The line of the instruction that `address` lies in. */
SourceLine debug_info_line(DebugInfo *info, uint64_t address);

/* One place where the compiler put a function's body instead of a call to it. */
typedef struct InlinedCall {
    const Symbol *symbol;
    const struct InlinedCall *outer; /* NULL if it lies directly in a real function. */
    SourceLine called_at;            /* In its caller. Only Go's table fills this in. */
} InlinedCall;

enum { MAX_INLINE_DEPTH = 128 };

typedef struct InlinedSpan {
    const InlinedCall *innermost; /* NULL if the code is the function's own. */
    uint64_t size;                /* The same holds for so many bytes; at least 1. */
} InlinedSpan;

/* New symbols go to `pool`, as being from `path`. */
InlinedSpan debug_info_inlined(DebugInfo *info, uint64_t address, SymbolPool *pool,
                               const char *path);
