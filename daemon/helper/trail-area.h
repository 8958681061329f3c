/*
 * A worker's access to a process's trail area. The process can write anything there at any time, so
 * values are copied once and then checked, and sizes are the daemon's own.
 */
#pragma once

#include "proto/switchboard.h"
#include "proto/worker.h"

/* The newest events of one ring, oldest first, and not yet checked. */
typedef struct TrailRingCopy {
    TrailEvent *events;
    size_t count;
    uint64_t first_index;
    pid_t tid;
} TrailRingCopy;

typedef struct TrailAccess {
    TrailArea area;
    int fd;
    TrailHeader
        *live; /* Mapped up to the names, as write() takes a lock that the process can hold. */

    /* A snapshot's. `memory` is shared with the daemon, and has the names after the events. */
    uint8_t *memory;
    size_t memory_bytes;
    TrailHeader header;      /* As it was just before the pause. */
    uint32_t modules_missed; /* Likewise, of the switchboard. */
    ARRAY(TrailRingCopy) rings;
    Span names;
} TrailAccess;

#define TRAIL_ACCESS_NONE ((TrailAccess){.fd = -1})

typedef ARRAY(TrailPart) TrailParts;

/* Checks the copied events, drops those that are damaged, and sorts the rest out by thread. */
int trail_split(TrailAccess *trail, const TrailSplitRequest *request, TrailParts *parts,
                TrailSplitReply *ret);
