#include "daemon/helper/history/perf-ring.h"

#include <sys/mman.h>

#define CONTROL_BYTES (4 * KIB)

int perf_ring_map(int fd, size_t size, bool overwritten, PerfRing *ret) {
    void *control = mmap(NULL, CONTROL_BYTES + size, PROT_READ | (overwritten ? 0 : PROT_WRITE),
                         MAP_SHARED, fd, 0);
    if (control == MAP_FAILED) {
        closep(&fd);
        return negative_errno();
    }
    *ret = (PerfRing){control, size, fd};
    return 0;
}

void perf_ring_unmap(PerfRing *ring) {
    if (!ring->control)
        return;
    munmap(TAKE_PTR(ring->control), CONTROL_BYTES + ring->size);
    close(ring->fd);
}

uint64_t perf_ring_head(const PerfRing *ring) {
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Records are whole words, so no word wraps around. */
static const uint8_t *word_at(const PerfRing *ring, uint64_t position) {
    return (const uint8_t *)ring->control + CONTROL_BYTES + (position & (ring->size - 1));
}

static size_t size_at(const PerfRing *ring, uint64_t position) {
    return ((const volatile struct perf_event_header *)word_at(ring, position))->size;
}

static Bytes copy_out(const PerfRing *ring, uint64_t position, size_t size, Buffer *copy) {
    size_t first = MIN(size, ring->size - (position & (ring->size - 1)));

    copy->count = 0;
    if (buffer_append(copy, word_at(ring, position), first) < 0 ||
        buffer_append(copy, word_at(ring, 0), size - first) < 0)
        return (Bytes){0};
    return buffer_bytes(copy);
}

bool perf_ring_read(const PerfRing *ring, uint64_t *position, uint64_t end, Buffer *spare,
                    PerfRecord *ret) {
    size_t size = *position < end ? size_at(ring, *position) : 0;
    Bytes bytes = {word_at(ring, *position), size};

    if (size > MIN(end - *position, ring->size))
        return false;
    if ((*position & (ring->size - 1)) + size > ring->size)
        bytes = copy_out(ring, *position, size, spare);
    *position += size;

    Cursor cursor = cursor_over(bytes);
    return perf_record_next(&cursor, ret) > 0;
}

bool perf_ring_find(const PerfRing *ring, uint64_t from_ns, uint64_t to_ns, Buffer *copy,
                    PerfRecord *ret) {
    enum { TIME_OFFSET = 16 }; /* In a sample, after the header and the two IDs. */
    uint64_t head = perf_ring_head(ring);

    for (uint64_t at = head, size; at - head < MIN(-head, ring->size); at += size) {
        uint64_t time_ns = *(const volatile uint64_t *)word_at(ring, at + TIME_OFFSET);

        size = size_at(ring, at);
        if (size <= TIME_OFFSET || size % sizeof(uint64_t) != 0 || size > ring->size ||
            time_ns < from_ns)
            return false;
        if (time_ns > to_ns)
            continue;

        Cursor cursor = cursor_over(copy_out(ring, at, size, copy));
        /* It must have been clear of the next record too, which is written before the head moves.
         */
        uint64_t reach = at + size - perf_ring_head(ring);
        return reach + size <= ring->size && perf_record_next(&cursor, ret) > 0 &&
               ret->type == PERF_RECORD_SAMPLE;
    }
    return false;
}
