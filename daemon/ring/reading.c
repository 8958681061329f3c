/* What can be done with a ring once it is open. */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/lock.h"
#include "daemon/ring/ring.h"
#include "proto/perf-record.h"

#define HUGE_PAGE_BYTES (2 * MIB)
#define MAX_SPARE_BYTES (16 * MIB)

/* Covers a context switch that is being written while a ring is copied. */
#define UNPUBLISHED_BYTES 64

/* These requests cannot fail on an event that is open and mapped. */
static void control(const Ring *ring, unsigned long request, int argument) {
    if (ring_is_open(ring))
        ioctl(ring->fd, request, argument);
}

void ring_enable(const Ring *ring) {
    control(ring, PERF_EVENT_IOC_ENABLE, 0);
}

uint64_t ring_running_ns(const Ring *ring) {
    struct {
        uint64_t count, running_ns;
    } values;

    if (!ring_is_open(ring) || read(ring->fd, &values, sizeof(values)) != sizeof(values))
        return 0;
    return values.running_ns;
}

static uint64_t load_head(const Ring *ring) {
    return __atomic_load_n(ring->kind == RING_AUX ? &ring->control->aux_head
                                                  : &ring->control->data_head,
                           __ATOMIC_ACQUIRE);
}

/* `out` must have room. */
static void append_span(const Ring *ring, uint64_t position, size_t size, Buffer *out) {
    size_t offset = position & (ring->size - 1), first = MIN(size, ring->size - offset);

    buffer_append(out, ring->data + offset, first);
    buffer_append(out, ring->data, size - first);
}

int ring_drain(const Ring *ring, Buffer *records, bool *ret_was_full) {
    /* Enough for all but a mapping with a very long path, whose loss a LOST record then tells. */
    enum { ROOM_FOR_A_RECORD = 512 };

    *ret_was_full = false;
    if (!ring_is_open(ring))
        return 0;

    uint64_t head = load_head(ring), tail = ring->control->data_tail;
    size_t size = MIN(head - tail, ring->size);
    if (ARRAY_RESERVE(records, size) < 0)
        return -ENOMEM;

    append_span(ring, tail, size, records);
    __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
    *ret_was_full = ring->size - size < ROOM_FOR_A_RECORD;
    return 0;
}

/* A backward ring's head counts down from 0. An AUX ring does not tell how much it holds. */
static size_t filled_bytes(const Ring *ring, uint64_t head) {
    return ring->kind == RING_AUX ? ring->size : MIN(-head, ring->size);
}

/* Fresh pages cost more than the copy itself, so the daemon keeps one large buffer for the next. */
static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer spare;

static Buffer exchange_spare(Buffer other) {
    LOCK_SCOPE(&spare_lock);

    return TAKE(spare, other);
}

void ring_copy_free(Buffer *copy) {
    if (copy->capacity >= HUGE_PAGE_BYTES && copy->capacity <= MAX_SPARE_BYTES)
        *copy = exchange_spare((Buffer){copy->items, 0, copy->capacity});
    array_clear(copy);
}

void ring_free_spare_copy(void) {
    free(exchange_spare((Buffer){0}).items);
}

/* Faulting in small pages takes ten times as long as the copy itself. */
static int reserve_copy(Buffer *copy, size_t size, size_t filled) {
    if (filled < HUGE_PAGE_BYTES / 2 || size < HUGE_PAGE_BYTES)
        return ARRAY_RESERVE(copy, size);

    *copy = exchange_spare((Buffer){0});
    if (copy->capacity == size)
        return 0;

    free(copy->items);
    *copy = (Buffer){aligned_alloc(HUGE_PAGE_BYTES, size), 0, size};
    if (!copy->items)
        return -ENOMEM;

    madvise(copy->items, size, MADV_HUGEPAGE);
    return 0;
}

int ring_copy_prepare(const Ring *ring, Buffer *copy) {
    if (!ring_is_open(ring))
        return 0;

    size_t filled = filled_bytes(ring, load_head(ring));
    if (reserve_copy(copy, ring->size, filled) < 0)
        return -ENOMEM;

    /* Older kernels map a ring's own pages on first touch too. */
    for (size_t i = 0; i < filled; i += RING_PAGE_BYTES)
        copy->items[i] = ((const volatile uint8_t *)ring->data)[ring->size - 1 - i];
    return 0;
}

/* An AUX ring's head is published only when its event stops. */
void ring_freeze(const Ring *ring) {
    if (ring->kind == RING_AUX)
        control(ring, PERF_EVENT_IOC_DISABLE, 0);
    else
        control(ring, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
}

void ring_copy(const Ring *ring, Buffer *copy) {
    if (!ring_is_open(ring))
        return;

    uint64_t head = load_head(ring);
    append_span(ring, head, filled_bytes(ring, head), copy);
    if (ring->kind == RING_AUX)
        return;

    /* What is written during the copy lands on the oldest records. Pausing does not wait for a
     * record that has been begun. */
    uint64_t overwritten = head - load_head(ring) + UNPUBLISHED_BYTES;
    copy->count = MIN(copy->count, ring->size - MIN(overwritten, ring->size));
}

void ring_resume(const Ring *ring) {
    control(ring, ring->kind == RING_AUX ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
}

/* AUX pages start zeroed, and zero is padding: a long run of it is a part never written. */
static bool drop_unwritten(Buffer *copy) {
    static const uint8_t longest_padding[256];
    size_t zeros = 0;

    while (zeros + sizeof(longest_padding) <= copy->count &&
           memcmp(copy->items + zeros, longest_padding, sizeof(longest_padding)) == 0)
        zeros += sizeof(longest_padding);
    if (zeros == 0)
        return false;

    while (zeros < copy->count && copy->items[zeros] == 0)
        zeros++;
    ARRAY_REMOVE(copy, 0, zeros);
    return true;
}

/* Records are whole words. */
static void reverse_words(uint8_t *bytes, size_t size) {
    uint64_t *words = (uint64_t *)bytes;

    for (size_t low = 0, high = size / sizeof(*words); low + 1 < high; low++, high--)
        words[low] = TAKE(words[high - 1], words[low]);
}

/*
 * Reverses the order of the records in place: reversing each record's words and then all the words
 * leaves each record as it was. The oldest in a wrapped ring is cut short, and is left out.
 */
static void reverse_records(Buffer *copy) {
    Cursor cursor = cursor_over(buffer_bytes(copy));
    PerfRecord record;
    size_t size = 0;

    for (; perf_record_next(&cursor, &record) > 0; size += record.whole.size)
        reverse_words(copy->items + size, record.whole.size);
    reverse_words(copy->items, size);
    copy->count = size;
}

/* The copy of a thread that has ended can be kept for long. */
static void trim(Buffer *copy) {
    if (copy->count == 0) {
        array_clear(copy);
    } else if (copy->count < copy->capacity / 2) {
        uint8_t *smaller = realloc(copy->items, copy->count);

        *copy = smaller ? (Buffer){smaller, copy->count, copy->count} : *copy;
    }
}

bool ring_copy_finish(const Ring *ring, Buffer *copy) {
    bool wrapped;

    if (!ring_is_open(ring))
        return false;
    if (ring->kind == RING_AUX) {
        wrapped = !drop_unwritten(copy);
    } else {
        wrapped = -load_head(ring) + UNPUBLISHED_BYTES > ring->size;
        reverse_records(copy);
    }
    trim(copy);
    return wrapped;
}
