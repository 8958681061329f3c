/*
 * Finds the binaries that another tool's trace names but does not hold: at their paths, or below
 * --symfs instead, and in perf's build-id cache. Only regular files are ever opened.
 */
#pragma once

#include "client/trace/trace.h"

/* Start with {.trace = trace}. What it finds belongs to the Trace, and outlives this. */
typedef struct ForeignImages {
    Trace *trace;
    bool same_kernel; /* The trace was made under the running kernel, whose vDSO therefore fits. */
    void *known;      /* A tsearch() tree. */
} ForeignImages;

void foreign_images_clear(ForeignImages *images);

/*
 * Sets the region's `image`, or else `missing`, and replaces its `path` with a lasting copy. A file
 * must have `build_id`, unless that is empty. Each missing file is one warning. 0 or -ENOMEM.
 */
int foreign_images_resolve(ForeignImages *images, Region *region, Bytes build_id);
