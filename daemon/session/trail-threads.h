/* Checks the copied trail rings, and sorts their events out by thread. */
#pragma once

#include "daemon/session/recording.h"

/* What one thread left in one ring. */
typedef struct TrailPart {
    pid_t inner_tid;
    TaskName name;
    Bytes events; /* Within the TrailCopy. */
    uint64_t first_ns;
    uint64_t last_ns;
    bool wrapped; /* Its earlier events were overwritten. */
    bool ended;
    const History *history;
} TrailPart;

typedef ARRAY(TrailPart) TrailParts;

/*
 * Gives each part a history, adding to the capture's for threads that came and went unseen, and
 * adds notes to the manifest on what the rings lack.
 */
int trail_threads_split(Capture *capture, TrailParts *parts);

/* The history's own parts, oldest first. The array is borrowed from `parts`. */
TrailParts trail_parts_of(const TrailParts *parts, const History *history);
