/* One thread's entries in memory, in blocks that can be folded or dropped one by one. */
#pragma once

#include "proto/history-file.h"

/* Level 0 is as recorded. Each higher one has longer periods, and keeps less singly. */
enum { FOLD_LEVELS = 4 };

typedef struct Block {
    Buffer bytes;
    uint64_t from_ns; /* Where the block before it ends. */
    uint64_t to_ns;
    unsigned level;
} Block;

typedef ARRAY(Block) Log;

void log_clear(Log *log);

/* A new log begins at `start_ns`. No block that it fills spans much more than `span_ns`. */
int log_append(Log *log, uint64_t start_ns, uint64_t span_ns, const HistoryEntry *entry);

/* Drops the blocks that end before this time. */
void log_drop_before(Log *log, uint64_t time_ns);

static inline size_t block_bytes(const Block *block) {
    return sizeof(*block) + block->bytes.capacity;
}

/* Frees the room that the block does not use. */
void block_trim(Block *block);

/* A reader of all the entries in some blocks. */
typedef struct LogReader {
    const Block *next;
    size_t blocks_left;
    Cursor cursor;
    uint64_t at_ns;
} LogReader;

bool log_read(LogReader *reader, HistoryEntry *ret);

static inline LogReader log_reader_from(const Log *log, size_t first_block) {
    return log->count ? (LogReader){log->items + first_block, log->count - first_block}
                      : (LogReader){0};
}
