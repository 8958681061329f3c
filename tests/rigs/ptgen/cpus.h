/* Schedules a run's threads on imaginary CPUs, to get the streams of a per-CPU recording. */
#pragma once

#include "tests/rigs/ptgen/run.h"

/* A stay on a CPU: from one restart of a thread's trace to the next. */
typedef struct Stay {
    const RunThread *thread;
    Bytes packets;
    uint64_t in_tsc;
    uint64_t out_tsc;
    uint32_t cpu;
} Stay;

typedef struct CpuStream {
    Buffer bytes;
    uint64_t last_ip;
    uint64_t busy_until_tsc;
} CpuStream;

typedef struct Cpus {
    ARRAY(Stay) stays; /* In time order. */
    ARRAY(CpuStream) streams;
} Cpus;

/* Threads move around as much as they can. The run must have timestamps, and not be cut. */
int cpus_schedule(Cpus *cpus, const Run *run);
void cpus_clear(Cpus *cpus);

/* Where the first packet at or after `offset` begins, in a stream that starts with a PSB. */
size_t packet_boundary(Bytes stream, size_t offset);
