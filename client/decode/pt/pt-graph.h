/*
 * A process's code as blocks, each disassembled and named once and linked to those that can follow
 * it. A block runs on through jumps within its function, to the first branch that needs a packet or
 * makes an event.
 */
#pragma once

#include "client/decode/pt/pt-code.h"

typedef enum BlockKind {
    BLOCK_CONDITIONAL,
    BLOCK_RETURN,
    BLOCK_CALL,
    BLOCK_JUMP,             /* Into another function. */
    BLOCK_UNREAD,           /* Only the start is known so far: see graph_read(). */
    BLOCK_CONDITIONAL_JUMP, /* Into another function, if taken. */
    BLOCK_INDIRECT_CALL,
    BLOCK_INDIRECT_JUMP,
    BLOCK_SYSCALL,
    BLOCK_STRANGE, /* For libipt to deal with, as is any block if memory has run out. */
} BlockKind;

typedef struct Block Block;

struct Block {
    Block *next[2]; /* After the last instruction, and at its target. */
    uint64_t start;
    const Symbol *symbol;
    uint64_t end; /* The address of the last instruction. */
    const Symbol *end_symbol;
    uint32_t before; /* How far, at least, `symbol` reaches on either side of `start`. */
    uint32_t after;
    BlockKind kind;
    bool straight; /* It holds no jump before its last instruction. */
};

typedef struct Graph {
    CodeView *code;
    unsigned generation;
    Block **table; /* By start, with open addressing. */
    unsigned table_bits;
    size_t count;
    ARRAY(Block *) chunks;
} Graph;

/* Call this before each use. It forgets all blocks if the code has changed, or they are many. */
int graph_prepare(Graph *graph, CodeView *code);
void graph_clear(Graph *graph);

void graph_read(Graph *graph, Block *block);

Block *graph_add(Graph *graph, uint64_t address);

static inline Block **graph_slot(const Graph *graph, uint64_t address) {
    size_t mask = ((size_t)1 << graph->table_bits) - 1;
    size_t i = address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - graph->table_bits);

    while (graph->table[i] && graph->table[i]->start != address)
        i = (i + 1) & mask;
    return &graph->table[i];
}

/* NULL without memory. */
static inline Block *graph_block_at(Graph *graph, uint64_t address) {
    return *graph_slot(graph, address) ?: graph_add(graph, address);
}
