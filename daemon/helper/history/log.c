#include "daemon/helper/history/log.h"

/* With room for one more entry, a full block just fits a page. */
enum { FULL_BLOCK_BYTES = 4096 - 256 };

void log_clear(Log *log) {
    ARRAY_FOREACH(block, log)
        array_clear(&block->bytes);
    array_clear(log);
}

void block_trim(Block *block) {
    Buffer *bytes = &block->bytes;
    uint8_t *smaller = bytes->count > 0 ? realloc(bytes->items, bytes->count) : NULL;

    if (smaller)
        *bytes = (Buffer){smaller, bytes->count, bytes->count};
}

int log_append(Log *log, uint64_t start_ns, uint64_t span_ns, const HistoryEntry *entry) {
    Block *last = log->count > 0 ? &log->items[log->count - 1] : NULL;

    if (!last || last->level > 0 || last->bytes.count >= FULL_BLOCK_BYTES ||
        last->to_ns - last->from_ns > span_ns) {
        uint64_t from_ns = last ? last->to_ns : start_ns;

        if (last)
            block_trim(last);
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a log with blocks has `items`
        if (ARRAY_PUSH(log, (Block){.from_ns = from_ns, .to_ns = from_ns}) < 0)
            return -ENOMEM;
        last = &log->items[log->count - 1];
    }
    return history_entry_append(&last->bytes, &last->to_ns, entry);
}

void log_drop_before(Log *log, uint64_t time_ns) {
    size_t count = 0;

    for (; count < log->count && log->items[count].to_ns < time_ns; count++)
        array_clear(&log->items[count].bytes);
    ARRAY_REMOVE(log, 0, count);
}

bool log_read(LogReader *reader, HistoryEntry *ret) {
    while (!history_entry_read(&reader->cursor, &reader->at_ns, ret)) {
        if (reader->blocks_left == 0)
            return false;

        reader->cursor = cursor_over(buffer_bytes(&reader->next->bytes));
        reader->at_ns = reader->next->from_ns;
        reader->next++;
        reader->blocks_left--;
    }
    return true;
}
