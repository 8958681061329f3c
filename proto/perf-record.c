#include "proto/perf-record.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

enum { BUILD_ID_MAX_BYTES = 20 };

_Static_assert(sizeof(PerfOrigin) == 16, "PerfOrigin is read and written as it stands in records");

static int verdict(const Cursor *cursor) {
    return cursor->failed ? -EBADMSG : 0;
}

static pid_t cursor_pid(Cursor *cursor) {
    return (pid_t)cursor_u32(cursor);
}

int perf_record_next(Cursor *cursor, PerfRecord *ret) {
    struct perf_event_header header;
    const uint8_t *start = cursor->at;

    if (cursor->left == 0)
        return 0;

    cursor_read(cursor, &header, sizeof(header));
    if (header.size < sizeof(header))
        return -EBADMSG;

    Bytes body = cursor_bytes(cursor, header.size - sizeof(header));
    if (cursor->failed)
        return -EBADMSG;

    *ret = (PerfRecord){header.type, header.misc, {start, header.size}, body};
    return 1;
}

int perf_record_origin(const PerfRecord *record, PerfOrigin *ret) {
    Cursor cursor = cursor_over(record->body);

    if (record->type != PERF_RECORD_SAMPLE && cursor.left > sizeof(*ret))
        cursor_skip(&cursor, cursor.left - sizeof(*ret));
    cursor_read(&cursor, ret, sizeof(*ret));
    return verdict(&cursor);
}

static void read_file_identity(Cursor *cursor, uint16_t misc, PerfMmap *mapping) {
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        size_t size = cursor_u32(cursor) & 0xff;

        mapping->build_id = cursor_bytes(cursor, BUILD_ID_MAX_BYTES);
        mapping->build_id.size = MIN(mapping->build_id.size, size);
        return;
    }

    uint32_t major_number = cursor_u32(cursor);
    mapping->device = makedev(major_number, cursor_u32(cursor));
    mapping->inode = cursor_u64(cursor);
    mapping->generation = cursor_u64(cursor);
}

int perf_record_mmap(const PerfRecord *record, PerfMmap *ret) {
    Cursor cursor = cursor_over(record->body);

    *ret = (PerfMmap){.executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA)};
    ret->pid = cursor_pid(&cursor);
    ret->tid = cursor_pid(&cursor);
    ret->start = cursor_u64(&cursor);
    ret->size = cursor_u64(&cursor);
    ret->offset = cursor_u64(&cursor);
    if (record->type == PERF_RECORD_MMAP2) {
        read_file_identity(&cursor, record->misc, ret);
        cursor_skip(&cursor, sizeof(uint32_t)); /* prot */
        ret->shared = cursor_u32(&cursor) & MAP_SHARED;
    }
    ret->path = cursor_string(&cursor);
    return ret->size > UINT64_MAX - ret->start ? -EBADMSG : verdict(&cursor);
}

int perf_record_comm(const PerfRecord *record, PerfComm *ret) {
    Cursor cursor = cursor_over(record->body);

    ret->exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
    ret->pid = cursor_pid(&cursor);
    ret->tid = cursor_pid(&cursor);
    ret->name = cursor_string(&cursor);
    return verdict(&cursor);
}

int perf_record_task(const PerfRecord *record, PerfTask *ret) {
    Cursor cursor = cursor_over(record->body);

    ret->pid = cursor_pid(&cursor);
    ret->parent_pid = cursor_pid(&cursor);
    ret->tid = cursor_pid(&cursor);
    ret->parent_tid = cursor_pid(&cursor);
    ret->time = cursor_u64(&cursor);
    return verdict(&cursor);
}

int perf_record_lost(const PerfRecord *record, uint64_t *ret_count) {
    Cursor cursor = cursor_over(record->body);

    cursor_skip(&cursor, sizeof(uint64_t)); /* the event's id */
    *ret_count = cursor_u64(&cursor);
    return verdict(&cursor);
}

static Bytes cursor_words(Cursor *cursor, uint64_t count) {
    return cursor_bytes(cursor, MIN(count, UINT32_MAX) * sizeof(uint64_t));
}

int perf_record_sample(const PerfRecord *record, uint64_t sample_type, uint64_t register_mask,
                       PerfSample *ret) {
    const uint64_t needed = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    const uint64_t allowed = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    Cursor cursor = cursor_over(record->body);

    if ((sample_type & ~allowed) != needed)
        return -EBADMSG;

    *ret = (PerfSample){0};
    cursor_read(&cursor, &ret->origin, sizeof(ret->origin));
    if (sample_type & PERF_SAMPLE_CALLCHAIN)
        ret->callchain = cursor_words(&cursor, cursor_u64(&cursor));
    if (sample_type & PERF_SAMPLE_REGS_USER)
        ret->abi = cursor_u64(&cursor);
    if (ret->abi != PERF_SAMPLE_REGS_ABI_NONE)
        ret->registers = cursor_words(&cursor, (uint64_t)__builtin_popcountll(register_mask));
    if (sample_type & PERF_SAMPLE_STACK_USER)
        ret->stack = cursor_bytes(&cursor, cursor_u64(&cursor));
    if (ret->stack.size > 0) {
        uint64_t filled = cursor_u64(&cursor);

        ret->stack.size = MIN(ret->stack.size, filled);
    }
    return verdict(&cursor);
}

int perf_record_asleep(const PerfRecord *record, PerfAsleep *ret) {
    Cursor cursor = cursor_over(record->body);

    ret->ip = cursor_u64(&cursor);
    ret->sp = cursor_u64(&cursor);
    ret->stack = cursor_bytes(&cursor, cursor_u64(&cursor));
    cursor_read(&cursor, &ret->origin, sizeof(ret->origin));
    return verdict(&cursor);
}
