/* The places in a binary that a function trigger probes, as a worker finds them. */
#pragma once

#include "common/array.h"

typedef enum ProbeRole {
    PROBE_ENTRY,
    PROBE_RET,     /* One of the function's own return instructions. */
    PROBE_RETURN,  /* The instruction after a call of it. A tail call comes back there too. */
    PROBE_LANDING, /* The jump that ends a longjmp or a throw, once it has set the stack pointer. */
    PROBE_PANIC,   /* Go's panic or pthread_exit(), which tell nothing of where they will end. */
    PROBE_ROLES,
} ProbeRole;

typedef struct ProbeSite {
    uint64_t offset; /* In the file. */
    uint32_t role;   /* ProbeRole */
    uint8_t go;
    uint8_t may_leave; /* PROBE_ENTRY: the function may end by a jump. */
    uint8_t unused[2];
} ProbeSite;

typedef ARRAY(ProbeSite) ProbeSites;

enum { MAX_PROBE_SITES = 64, MAX_NEAR_NAMES = 3 };

/* The functions whose names come closest to one that was not found, closest first. */
typedef struct NearNames {
    struct {
        uint32_t distance;
        char text[124];
    } items[MAX_NEAR_NAMES]; /* An empty text ends them. */
} NearNames;

void near_names_add(NearNames *near, uint32_t distance, const char *text);
