/*
 * An append-only file in shared memory. What was committed survives however the program ends, and
 * writing takes no descriptor that the program could close or stumble over.
 */
#pragma once

#include "common/array.h"

/* The file is sparse. */
#define SPOOL_CAPACITY (2 * GIB)

typedef struct Spool {
    uint64_t committed;
    uint8_t data[];
} Spool;

/* Maps the spool `name` in `directory`, creating it if need be. */
int spool_open(const char *directory, const char *name, Spool **ret);
void spool_close(Spool *spool);
DEFINE_CLEANUP(Spool *, spool_close)

static inline Bytes spool_bytes(const Spool *spool) {
    return (Bytes){spool->data, spool->committed};
}
