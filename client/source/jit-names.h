/* Finds the perf maps that name a trace's JIT code, and gives them to its address spaces. */
#pragma once

#include "client/trace/trace.h"

/* --perf-map, or else the map that the source holds. */
int jit_names_load(Trace *trace, Error *error);

/* For a source that holds none: this machine's /tmp/perf-PID.map, where it is the user's own. */
int jit_names_load_local(Trace *trace, Error *error);
