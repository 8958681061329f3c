#include "client/decode/pt/pt-graph.h"

enum {
    FIRST_TABLE_BITS = 12,
    CHUNK_BLOCKS = 1024,
    MANY_BLOCKS = 1 << 18,
    MAX_JUMPS_IN_BLOCK = 16, /* More are probably a loop. */
};

void graph_clear(Graph *graph) {
    ARRAY_FOREACH(chunk, &graph->chunks)
        free(*chunk);
    array_clear(&graph->chunks);
    free(graph->table);
    *graph = (Graph){0};
}

static Block *block_numbered(const Graph *graph, size_t number) {
    return &graph->chunks.items[number / CHUNK_BLOCKS][number % CHUNK_BLOCKS];
}

static int resize_table(Graph *graph, unsigned bits) {
    Block **table = calloc((size_t)1 << bits, sizeof(Block *));
    if (!table)
        return -ENOMEM;

    free(TAKE(graph->table, table));
    graph->table_bits = bits;
    for (size_t i = 0; i < graph->count; i++)
        *graph_slot(graph, block_numbered(graph, i)->start) = block_numbered(graph, i);
    return 0;
}

int graph_prepare(Graph *graph, CodeView *code) {
    if (graph->table && graph->generation == code->generation && graph->count < MANY_BLOCKS)
        return 0;

    graph_clear(graph);
    *graph = (Graph){code, code->generation};
    return resize_table(graph, FIRST_TABLE_BITS);
}

static int make_room(Graph *graph) {
    if (graph->count >> (graph->table_bits - 1) && resize_table(graph, graph->table_bits + 2) < 0)
        return -ENOMEM;
    if (graph->count < graph->chunks.count * CHUNK_BLOCKS)
        return 0;

    _cleanup_free_ Block *chunk = aligned_alloc(sizeof(Block), CHUNK_BLOCKS * sizeof(Block));
    if (!chunk || ARRAY_RESERVE(&graph->chunks, 1) < 0)
        return -ENOMEM;

    graph->chunks.items[graph->chunks.count++] = TAKE_PTR(chunk);
    return 0;
}

/* Most addresses lie in the function that was being read, which spares looking them up. */
static SymbolSpan span_at(const Graph *graph, uint64_t address, SymbolSpan near) {
    return address >= near.start && address < near.end ? near
                                                       : *code_view_symbol(graph->code, address);
}

static Block *add_near(Graph *graph, uint64_t address, SymbolSpan near) {
    SymbolSpan span = span_at(graph, address, near);

    if (!span.symbol || make_room(graph) < 0)
        return NULL;

    Block *block = block_numbered(graph, graph->count++);
    *block = (Block){
        .start = address,
        .symbol = span.symbol,
        .before = (uint32_t)MIN(address - span.start, UINT32_MAX),
        .after = (uint32_t)MIN(span.end - address, UINT32_MAX),
        .kind = BLOCK_UNREAD,
    };
    return *graph_slot(graph, address) = block;
}

Block *graph_add(Graph *graph, uint64_t address) {
    return add_near(graph, address, (SymbolSpan){0});
}

static Block *block_near(Graph *graph, uint64_t address, SymbolSpan near) {
    return *graph_slot(graph, address) ?: add_near(graph, address, near);
}

static BlockKind link_block(Graph *graph, Block *block, Instruction last, SymbolSpan span) {
    static const struct {
        BlockKind kind;
        bool goes_on;
        bool has_target;
    } ends[] = {
        [INSTRUCTION_CONDITIONAL] = {BLOCK_CONDITIONAL, true, true},
        [INSTRUCTION_CALL] = {BLOCK_CALL, true, true},
        [INSTRUCTION_JUMP] = {BLOCK_JUMP, false, true},
        [INSTRUCTION_INDIRECT_CALL] = {BLOCK_INDIRECT_CALL, true},
        [INSTRUCTION_INDIRECT_JUMP] = {BLOCK_INDIRECT_JUMP},
        [INSTRUCTION_RETURN] = {BLOCK_RETURN},
        [INSTRUCTION_SYSCALL] = {BLOCK_SYSCALL, true},
        [INSTRUCTION_STRANGE] = {BLOCK_STRANGE},
    };

    if (ends[last.kind].goes_on && !(block->next[0] = block_near(graph, last.next, span)))
        return BLOCK_STRANGE;
    if (ends[last.kind].has_target && !(block->next[1] = block_near(graph, last.target, span)))
        return BLOCK_STRANGE;

    bool leaves = last.kind == INSTRUCTION_CONDITIONAL && last.target != last.next &&
                  block->next[1]->symbol != span.symbol;
    return leaves ? BLOCK_CONDITIONAL_JUMP : ends[last.kind].kind;
}

void graph_read(Graph *graph, Block *block) {
    SymbolSpan span = {block->symbol, block->start - block->before, block->start + block->after};
    uint64_t address = block->start;

    block->kind = BLOCK_STRANGE;
    for (unsigned jumps = 0; jumps < MAX_JUMPS_IN_BLOCK;) {
        Instruction instruction = code_view_instruction(graph->code, address);

        if (instruction.kind == INSTRUCTION_PLAIN) {
            address = instruction.next;
            continue;
        }

        span = span_at(graph, address, span);
        if (instruction.kind == INSTRUCTION_JUMP &&
            span_at(graph, instruction.target, span).symbol == span.symbol) {
            address = instruction.target;
            jumps++;
            continue;
        }

        block->end = address;
        block->straight = jumps == 0;
        block->end_symbol = span.symbol;
        block->kind = link_block(graph, block, instruction, span);
        return;
    }
}
