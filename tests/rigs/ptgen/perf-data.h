/* Writes a run as the least perf.data that `perf script` will decode. */
#pragma once

#include "tests/rigs/ptgen/run.h"

/* Failures are left in the file's error flag. */
void perf_data_write(const Run *run, FILE *file);
