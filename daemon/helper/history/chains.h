/* Interns stacks and names as chains (proto/history-file.h), so that each is stored once. */
#pragma once

#include "proto/history-file.h"

typedef struct ChainNode {
    uint64_t word;
    uint32_t parent;
    uint32_t next; /* In its bucket, or among the free ones. */
} ChainNode;

typedef struct Chains {
    ARRAY(ChainNode) nodes; /* A chain's number, less 1, is its index. */
    uint32_t *buckets;
    size_t bucket_count;
    uint32_t first_free;
    size_t used;
} Chains;

void chains_clear(Chains *chains);

/* Those in use. The room of the others is reused. */
size_t chains_bytes(const Chains *chains);

/* These two give 0 without memory. */
uint32_t chains_extend(Chains *chains, uint32_t parent, uint64_t word);
uint32_t chains_add_text(Chains *chains, const char *text);

/* `marks` has a byte for each number, from 0. A sweep frees the chains that are not marked. */
void chains_mark(const Chains *chains, uint32_t chain, uint8_t *marks);
void chains_sweep(Chains *chains, const uint8_t *marks);
