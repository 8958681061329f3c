#include "client/source/trail-rings.h"

#include "common/io.h"
#include "common/text.h"
#include "proto/trail-file.h"

/* It is copied and not mapped, as its process may still be writing. */
static int copy_ring(const char *source, const LeftRing *ring, TrailEvent *events) {
    _cleanup_free_ char *real = source ? realpath(source, NULL) : NULL;
    if (!real)
        return -ENOENT;

    _cleanup_free_ char *path = text_format("%s" TRAIL_RINGS_SUFFIX "/%s", real,
                                            trail_ring_name(ring->run, ring->slot).text);
    if (!path)
        return -ENOMEM;

    _cleanup_close_ int fd = open_regular_at(AT_FDCWD, path);
    return fd >= 0 && read_all(fd, events, FILE_RING_BYTES) == FILE_RING_BYTES ? 0 : -ENOENT;
}

/* The file leaves out events that were never finished, so its count can fall short of the index. */
static int find_next(const LeftRing *ring, const TrailEvent *events, uint64_t *ret) {
    if (!ring->last) {
        *ret = ring->next;
        return trail_is_sealed(&events[ring->next % FILE_RING_EVENTS], ring->next, FILE_RING_ORDER)
                   ? 0
                   : -ENOENT;
    }
    for (uint64_t i = 0; i < FILE_RING_EVENTS; i++)
        if (memcmp(&events[(ring->next - 1 + i) % FILE_RING_EVENTS], ring->last, sizeof(*events)) ==
            0) {
            *ret = ring->next + i;
            return 0;
        }
    return -ENOENT;
}

int left_ring_read(Trace *trace, const LeftRing *ring, Bytes *ret) {
    _cleanup_free_ TrailEvent *events = malloc(FILE_RING_BYTES);
    _cleanup_(array_clear) Buffer left = {0};
    uint64_t next;

    if (!events || ARRAY_RESERVE(&trace->buffers, 1) < 0)
        return -ENOMEM;

    int r =
        copy_ring(trace->processes.items[0].path, ring, events) ?: find_next(ring, events, &next);
    if (r < 0)
        return r;

    for (uint64_t index = next; index - next < FILE_RING_EVENTS; index++) {
        const TrailEvent *event = &events[index % FILE_RING_EVENTS];

        if (!trail_is_sealed(event, index, FILE_RING_ORDER))
            continue;
        if (buffer_append(&left, event, sizeof(*event)) < 0)
            return -ENOMEM;
        if (trail_kind(event) == TRAIL_THREAD_END)
            break;
    }
    *ret = buffer_bytes(&left);
    return ARRAY_PUSH(&trace->buffers, TAKE_STRUCT(left));
}
