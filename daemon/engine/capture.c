#include "daemon/engine/capture.h"

#include "proto/perf-record.h"

uint64_t records_first_time(const Buffer *records) {
    Cursor cursor = cursor_over(buffer_bytes(records));
    PerfRecord record;
    PerfOrigin origin;

    if (perf_record_next(&cursor, &record) <= 0 || perf_record_origin(&record, &origin) < 0)
        return 0;
    return origin.time;
}

ThreadCopy *thread_copies_add(ThreadCopies *copies, const ThreadCopy *value) {
    ThreadCopy *copy = ARRAY_RESERVE(copies, 1) < 0 ? NULL : malloc(sizeof(*copy));
    if (!copy)
        return NULL;

    *copy = *value;
    copy->refs = 1;
    return copies->items[copies->count++] = copy;
}

void thread_copy_unref(ThreadCopy *copy) {
    if (!copy || --copy->refs > 0)
        return;
    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        ring_copy_free(&copy->rings[ring].bytes);
    array_clear(&copy->first_look);
    array_clear(&copy->last_look);
    charge_release(&copy->charge);
    free(copy);
}

void thread_copies_clear(ThreadCopies *copies) {
    ARRAY_FOREACH(copy, copies)
        thread_copy_unref(*copy);
    array_clear(copies);
}

size_t thread_copy_bytes(const ThreadCopy *copy) {
    size_t bytes = copy->first_look.count;

    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        bytes += copy->rings[ring].bytes.count;
    return bytes;
}

uint64_t thread_copy_whole_from(const ThreadCopy *copy, unsigned ring) {
    if (!copy->rings[ring].wrapped)
        return copy->start_ns;
    return records_first_time(&copy->rings[ring].bytes) ?: copy->end_ns;
}
