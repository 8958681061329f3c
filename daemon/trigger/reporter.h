/* The BPF program that turns a uprobe's hit into a ProbeHit in a ring. */
#pragma once

#include "daemon/trigger/channel.h"

/* The one value of a map that the daemon and the program share. */
typedef struct ReporterState {
    uint64_t wake_from_ns; /* CLOCK_MONOTONIC, as are the hits' times in the ring. */
    uint64_t losses;
} ReporterState;

/* Returns the program's descriptor, or a negative errno. */
int reporter_load(int ring_fd, int state_fd, ProbeRole role, bool go);
