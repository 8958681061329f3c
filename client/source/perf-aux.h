/* Puts the chunks of perf.data's PT buffers together again. */
#pragma once

#include "client/source/perf-file.h"

/* An unbroken part of a buffer's stream. Between two of one buffer, packets were lost. */
typedef struct AuxRun {
    BufferId buffer;
    pid_t tid;   /* As the chunks have it. */
    Bytes bytes; /* Last as long as the Trace. */
} AuxRun;

typedef ARRAY(AuxRun) AuxRuns;

/* The runs come by buffer, and then oldest first. Warns of losses. */
int perf_aux_join(const PerfFile *file, Trace *trace, AuxRuns *runs, Error *error);
