/* The places in a binary that a function trigger probes, as workers find and check them. */
#pragma once

#include "common/array.h"

/* Hits of several roles at one instruction are handled in this order. */
typedef enum ProbeRole {
    PROBE_ENTRY,
    PROBE_RET,     /* One of the function's own return instructions. */
    PROBE_RETURN,  /* The instruction after a call of it. A tail call comes back there too. */
    PROBE_LANDING, /* The jump that ends a longjmp or a throw, once it has set the stack pointer. */
    PROBE_PANIC,   /* Go's panic or pthread_exit(), which tell nothing of where they will end. */
    PROBE_ROLES,
} ProbeRole;

enum { PROBE_ARGUMENTS = 6, MAX_PROBE_SITES = 64 };

typedef struct ProbeSite {
    uint64_t offset; /* In the file. */
    uint32_t role;   /* ProbeRole */
    uint8_t go;
    uint8_t may_leave; /* PROBE_ENTRY: the function may end by a jump. */
    uint8_t piece;     /* PROBE_ENTRY: of a later piece of the function, with other arguments. */
    uint8_t unused;
    uint64_t size; /* PROBE_ENTRY: of the code that begins here, or 0 if unknown. */
} ProbeSite;

typedef ARRAY(ProbeSite) ProbeSites;

/* What the check of a site has found in the file. */
typedef struct SiteVerdict {
    /* Where a uprobe can do the site's job and harm nothing, or 0. It is the site or just after. */
    uint64_t safe_offset;
    uint64_t code;      /* The first eight bytes at `safe_offset`. */
    uint32_t changing;  /* A bit for each of those that belongs to a patch site. */
    uint32_t arguments; /* So many argument registers are still intact there. */
    uint32_t follows_call;
} SiteVerdict;
