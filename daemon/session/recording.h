/* Lays a snapshot out as the files of a recording. */
#pragma once

#include "daemon/session/inspect.h"

/* A snapshot in memory. The manifest lacks its threads, mappings and files. */
typedef struct Capture {
    Manifest manifest;
    Histories histories;
    Buffer sideband;
    TrailCopy trail;
    Charge memory;
    uint64_t exec_ns; /* Of the process's latest exec, or 0. */
} Capture;

void capture_clear(Capture *capture);

/* Blocks, and belongs to the worker lane. `inspection` must have run since the rings froze. */
int recording_write(Capture *capture, const Inspection *inspection, RecordingInfo *ret,
                    Error *error);
