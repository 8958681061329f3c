/*
 * The daemon's hold on a process's trail area. The process can write anything there at any time,
 * so values are copied once with pread() and then checked, and sizes are the daemon's own.
 * Everything here can block.
 */
#pragma once

#include "common/array.h"
#include "common/error.h"
#include "proto/trail.h"

typedef struct TrailArea {
    int fd;
    uint32_t session;
    uint64_t ring_room;
    uint64_t ring_bytes;
} TrailArea;

/* Checks what a worker has found, and locks it. -EOPNOTSUPP if it will not do. */
int trail_area_open(int path_fd, pid_t inner_pid, uint64_t ring_bytes, TrailArea *ret,
                    Error *error);

/* Stops the recording, if it was started, and gives the rings' memory back to the process. */
void trail_area_close(TrailArea *area);

/* Starts the recording, or resumes it. */
void trail_area_run(const TrailArea *area);

/* Takes the waiting request away. Whether there was one or not, `total` is the program's count. */
bool trail_area_take_request(const TrailArea *area, TrailRequest *ret);

/* The newest events of one ring, oldest first, and not yet checked. */
typedef struct TrailRingCopy {
    ARRAY(TrailEvent) events;
    uint64_t first_index;
    pid_t tid;
} TrailRingCopy;

typedef struct TrailCopy {
    const TrailArea *area; /* If NULL, the functions below do nothing. */
    TrailHeader header;    /* As it was just before the pause. */
    uint64_t max_bytes;
    ARRAY(TrailRingCopy) rings;
    Buffer names;
} TrailCopy;

/* Settles, and returns, the most that the copies may take. */
uint64_t trail_copy_plan(TrailCopy *copy);

/* Pays for the memory and its page faults ahead of the pause. */
int trail_copy_prepare(TrailCopy *copy);

void trail_copy_freeze(const TrailCopy *copy);

/* Copies the rings, and resumes. */
int trail_copy_take(TrailCopy *copy);

void trail_copy_clear(TrailCopy *copy);
