/* How the events in a perf.data were set up, and what that means for its packets and records. */
#pragma once

#include "client/source/perf-file.h"

enum { AUXTRACE_INTEL_PT = 1 };

/* An AUXTRACE_INFO record. Older versions of perf end it sooner. */
typedef struct PtInfo {
    uint32_t kind, reserved;
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, noretcomp_bit, switch_source, snapshots, per_cpu;
    uint64_t mtc_bit, mtc_period_bits, art_numerator, art_denominator, cyc_bit, nonturbo_ratio;
} PtInfo;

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
