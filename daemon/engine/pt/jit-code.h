/* Code that no file holds, copied out of the process at each snapshot so that PT can be decoded. */
#pragma once

#include "daemon/process/code-map.h"

/* The last copy. */
typedef struct JitCode {
    ManifestMappings parts; /* By address. They tile the mappings that there were. */
    uint64_t taken_ns;      /* 0 if there is no copy. */
    int fd;                 /* Its file in a recording, which may be deleted since; or -1. */
} JitCode;

#define JIT_CODE_NONE ((JitCode){.fd = -1})

void jit_code_clear(JitCode *code);

/*
 * Copies the generated code among the `current` mappings, of which a process that has exited has
 * none: the last copy then serves. The draft must have just been given the mappings of `map`.
 */
int jit_code_add_to_draft(JitCode *code, const CodeMap *map, const Mappings *current,
                          Worker *worker, Draft *draft, Error *error);
