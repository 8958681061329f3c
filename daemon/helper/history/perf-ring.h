/* A worker's own mapping of a perf ring that the daemon has opened. */
#pragma once

#include "proto/perf-record.h"

typedef struct PerfRing {
    struct perf_event_mmap_page *control; /* NULL if it is not mapped. */
    size_t size;
    int fd;
} PerfRing;

/* Takes over `fd`, even if it fails. An `overwritten` ring is written backwards, over the oldest.
 */
int perf_ring_map(int fd, size_t size, bool overwritten, PerfRing *ret);
void perf_ring_unmap(PerfRing *ring);

uint64_t perf_ring_head(const PerfRing *ring);

/*
 * The record at `*position`, which it moves past, if that lies before `end`. One that wraps around
 * is put together in `spare`.
 */
bool perf_ring_read(const PerfRing *ring, uint64_t *position, uint64_t end, Buffer *spare,
                    PerfRecord *ret);

/* In an overwritten ring, copies the latest record from within these times to `copy`. */
bool perf_ring_find(const PerfRing *ring, uint64_t from_ns, uint64_t to_ns, Buffer *copy,
                    PerfRecord *ret);
