/* What a process and its descendants take from the machine, as /proc tells it. */
#pragma once

#include "tests/bench/measure.h"

typedef struct Footprint {
    double cpu_ns;
    double wakeups;
} Footprint;

/* Of the threads that are alive. */
Footprint footprint_of(pid_t pid);

/* Their share of every page that they map, and all of their BPF maps and perf rings. */
double footprint_mib(pid_t pid);
