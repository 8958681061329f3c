/* How the events in a perf.data were set up, and what that means for its packets and records. */
#pragma once

#include "client/source/perf-file.h"

typedef struct EventId {
    uint64_t id;
    uint64_t trailer; /* PERF_SAMPLE_* */
} EventId;

typedef struct PerfEvents {
    PtInfo info;
    ARRAY(struct perf_event_attr) attrs;
    ARRAY(EventId) ids;
    size_t max_ids; /* Only a damaged table, whose lists overlap, has more than fit in the file. */
} PerfEvents;

int perf_events_add(PerfEvents *events, Bytes attr_bytes, Bytes ids);
void perf_events_clear(PerfEvents *events);

/* NULL if there is no such event, or nothing describes it. */
const struct perf_event_attr *perf_events_find_pt(const PerfEvents *events);

/* Fills in the clock and the PT settings, and reads the sideband's trailers. 0 or -ENOMEM. */
int perf_events_apply(PerfEvents *events, const struct perf_event_attr *pt, PerfFile *file,
                      Manifest *manifest);
