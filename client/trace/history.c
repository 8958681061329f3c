#include "client/trace/history.h"

uint64_t history_from_ns(const TraceThread *thread) {
    const ManifestThread *info = thread->info;
    uint64_t from_ns = thread->history.count > 0 ? thread->history.items[0].start_ns : info->end_ns;

    return MAX(from_ns, info->start_ns);
}

uint64_t history_bytes(const TraceThread *thread) {
    uint64_t bytes = 0;

    ARRAY_FOREACH(stream, &thread->history)
        bytes += stream->entries.size;
    return bytes;
}

HistoryReader history_reader(const Trace *trace, const TraceThread *thread) {
    const HistoryStream *streams = thread->history.items;

    return (HistoryReader){
        .next_stream = streams,
        .streams_end = thread->history.count > 0 ? streams + thread->history.count : streams,
        .given_ns = history_from_ns(thread),
        .end_ns = thread->info->end_ns,
        .chains_before = thread_process(trace, thread)->chains_before,
        .chain_count = thread_process(trace, thread)->chain_count,
    };
}

static bool makes_sense(const HistoryReader *reader, const HistoryEntry *entry) {
    bool may_be_total = entry->kind == ENTRY_RUNNING || entry_is_wait(entry);

    return entry->stack <= reader->chain_count && entry->facts.object <= reader->chain_count &&
           entry->facts.waker_name <= reader->chain_count &&
           (entry->is_total ? may_be_total : entry->kind != ENTRY_RUNNING);
}

/* Nothing more can be read of this stream, so the time up to the next one is lost. */
static void skip_damage(HistoryReader *reader) {
    bool is_last = reader->next_stream == reader->streams_end;

    reader->entry = (HistoryEntry){
        .length_ns = is_last ? reader->end_ns : reader->next_stream->start_ns,
        .count = 1,
        .kind = ENTRY_LOST,
    };
    reader->loss = HISTORY_FILE " is damaged here";
    reader->cursor = (Cursor){0};
}

static void renumber(const HistoryReader *reader, uint32_t *chain) {
    *chain += *chain ? reader->chains_before : 0;
}

/* The next entry as the file has it, but with the trace's numbers for its chains. */
static bool read_entry(HistoryReader *reader) {
    HistoryEntry *entry = &reader->entry;

    for (; reader->cursor.left == 0; reader->next_stream++) {
        if (reader->next_stream == reader->streams_end)
            return false;
        reader->cursor = cursor_over(reader->next_stream->entries);
        reader->cursor_ns = reader->next_stream->start_ns;
        reader->bytes_begun += reader->cursor.left;
    }

    if (!history_entry_read(&reader->cursor, &reader->cursor_ns, entry) ||
        !makes_sense(reader, entry))
        skip_damage(reader);
    else if (entry->kind == ENTRY_LOST)
        reader->loss = "the thread's events were lost";
    else if (entry->kind == ENTRY_HIDDEN)
        reader->loss = "the session's owner had no right to the process";
    else
        reader->loss = NULL;
    renumber(reader, &entry->stack);
    renumber(reader, &entry->facts.object);
    renumber(reader, &entry->facts.waker_name);
    return true;
}

/* False if nothing of the entry lies between the two times. */
static bool clip(HistoryEntry *entry, uint64_t from_ns, uint64_t to_ns) {
    uint64_t end_ns = entry_end(entry), whole_ns = entry->length_ns;

    if (likely(entry->from_ns >= from_ns && end_ns <= to_ns))
        return whole_ns > 0 || entry->kind == ENTRY_SAMPLE || entry->kind == ENTRY_RUNNING;

    from_ns = MAX(from_ns, entry->from_ns);
    if (from_ns >= MIN(to_ns, end_ns))
        return false;
    if (end_ns > to_ns) {
        if (entry->facts.waker.kind != WAKER_LOCK_OWNER)
            entry->facts.waker = (Waker){0};
        entry->facts.runnable_ns = 0;
    }
    entry->from_ns = from_ns;
    entry->length_ns = MIN(to_ns, end_ns) - from_ns;
    entry->count = count_in_part(entry->count, entry->length_ns, whole_ns);
    entry->facts.runnable_ns = MIN(entry->facts.runnable_ns, entry->length_ns);
    return true;
}

/*
 * The file has no flag for this. Counted blocking always borrows its stack. Folded preemption comes
 * last among its period's totals, while counted preemption has CPU time or counted blocking before
 * it.
 */
static bool is_folded(const HistoryReader *reader) {
    const HistoryEntry *entry = &reader->entry;

    if (entry->kind == ENTRY_PREEMPTED)
        return entry->is_total && reader->is_folded && entry->from_ns == reader->given_ns;
    return entry->kind == ENTRY_RUNNING || (entry->is_total && !entry->stack_is_borrowed);
}

bool history_next(HistoryReader *reader) {
    while (read_entry(reader))
        if (clip(&reader->entry, reader->given_ns, reader->end_ns)) {
            reader->is_folded = is_folded(reader);
            reader->given_ns = entry_end(&reader->entry);
            return true;
        }
    return false;
}

const HistoryEntry *history_blocked_at(HistoryReader *reader, uint64_t time_ns) {
    const HistoryEntry *entry = &reader->entry;

    while (entry_end(entry) <= time_ns)
        if (!history_next(reader))
            return NULL;
    return entry->kind == ENTRY_BLOCKED && !entry->is_total && entry->from_ns <= time_ns ? entry
                                                                                         : NULL;
}
