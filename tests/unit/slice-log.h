/* A sink that keeps its slices, and fails the test unless they nest and are in time order. */
#pragma once

#include "tests/unit/flow-script.h"

typedef struct SliceLog {
    SliceSink sink;
    ARRAY(SliceEvent) slices;
    ARRAY(const Symbol *) open;
} SliceLog;

SliceLog *slice_log_new(void);

/*
 * Such as "?main(@10 f(@20 *f@30 )@40 lost@50-60 |)@70". ? marks what was inferred, | what was
 * clipped, > a jump and * a sample.
 */
const char *slice_log_text(const SliceLog *log);
