/* A stack from the history as it is shown: by function, with inlined calls as frames of their own.
 */
#pragma once

#include "client/trace/trace.h"

typedef struct PathFrame {
    const Symbol *symbol;
    uint64_t address; /* 0 if the line at that address is one of a function inlined in this one. */
    SourceLine line;  /* In that case, where it calls that function, if this is known. */
} PathFrame;

typedef struct CallPath {
    ARRAY(PathFrame) frames; /* Innermost first. */
    const TraceProcess *process;
    uint64_t time_ns; /* The addresses go by its mappings of this time. */
} CallPath;

static inline void call_path_clear(CallPath *path) {
    array_clear(&path->frames);
}

/* Replaces what `path` holds. Chain 0 gives no frames. Fails only without memory. */
int call_path_name(Trace *trace, uint32_t chain, uint64_t time_ns, CallPath *path);

/* The line that the frame was at. It has no file if that is not known. */
SourceLine call_path_line(const CallPath *path, size_t frame);

bool symbol_is_in_c_library(const Symbol *symbol);
