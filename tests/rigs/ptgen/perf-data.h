/* Writes a run as a perf.data that `perf script` will decode. */
#pragma once

#include "tests/rigs/ptgen/run.h"

/* See ptgen --help. */
typedef struct PerfForm {
    bool pipe;
    bool per_cpu;
    bool snapshots;
    bool lossy;
    bool family;
    bool torn;
    uint64_t chunk; /* 0 for whole streams */
} PerfForm;

int perf_data_write(const Run *run, const PerfForm *form, FILE *file);
