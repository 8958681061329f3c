/*
 * The history of a recording in format version 2: when each thread ran and waited, whatever its
 * engines. proto/history-file.h says what an entry means. A HistoryReader goes through one thread's
 * entries, and history-names.h turns the numbers in them into names.
 *
 *     for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);)
 *         if (entry_is_long_wait(&reader.entry))
 *             history_name_stack(trace, reader.entry.stack, reader.entry.from_ns, &stack);
 *
 * The file is not trusted, but what a reader gives can be: entries lie within the thread's life, in
 * order and without overlap, and their chains exist in the trace's links. Damage becomes an
 * ENTRY_LOST.
 */
#pragma once

#include "client/trace/trace.h"

typedef struct HistoryReader {
    HistoryEntry entry; /* The latest. Only a sample or an ENTRY_RUNNING can lack a length. */
    const char *loss;   /* For ENTRY_LOST and ENTRY_HIDDEN, the cause in words; else NULL. */

    /*
     * A folded total is one of several that replace all that happened in some period, laid end to
     * end. Any other total is of short waits that the kernel counted between the entries around it.
     */
    bool is_folded;

    const HistoryStream *next_stream, *streams_end;
    Cursor cursor;
    uint64_t cursor_ns; /* What the cursor's next entry counts from. */
    uint64_t given_ns;  /* The end of the latest entry, before which no other may begin. */
    uint64_t end_ns;
    uint32_t chains_before, chain_count; /* As in its process. */
    uint64_t bytes_begun;                /* Of the streams up to the cursor's. */
} HistoryReader;

/* Where the thread's history begins. That is its end if it has none. */
uint64_t history_from_ns(const TraceThread *thread);

uint64_t history_bytes(const TraceThread *thread);

HistoryReader history_reader(const Trace *trace, const TraceThread *thread);

/* Moves to the next entry. False after the last. */
bool history_next(HistoryReader *reader);

/* Moves on to the single blocked entry at that time, or gives NULL. Times must not go back. */
const HistoryEntry *history_blocked_at(HistoryReader *reader, uint64_t time_ns);

/* Counts up to history_bytes(). */
static inline uint64_t history_bytes_read(const HistoryReader *reader) {
    return reader->bytes_begun - reader->cursor.left;
}

static inline bool entry_is_wait(const HistoryEntry *entry) {
    return entry->kind == ENTRY_BLOCKED || entry->kind == ENTRY_PREEMPTED;
}

/* It only shows where a saturated loop would wait, and is no real wait. */
static inline bool entry_is_pass(const HistoryEntry *entry) {
    return entry->kind == ENTRY_BLOCKED && entry->length_ns == 1;
}

/* When a blocked thread could run again. */
static inline uint64_t entry_woken_ns(const HistoryEntry *entry) {
    return entry_end(entry) - entry->facts.runnable_ns;
}

static inline bool entry_is_long_wait(const HistoryEntry *entry) {
    return entry_is_wait(entry) && !entry->is_total && entry->length_ns >= LONG_WAIT_NS;
}

/* What is left of a total's count when only `part_ns` of it is: its share, and of any part at least
 * one. */
static inline uint32_t count_in_part(uint32_t count, uint64_t part_ns, uint64_t whole_ns) {
    if (part_ns >= whole_ns || count == 0)
        return count;
    return (uint32_t)(count * ((double)part_ns / (double)whole_ns) + 0.5) ?: part_ns > 0;
}
