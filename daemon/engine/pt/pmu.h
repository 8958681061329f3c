/* What sysfs says of the Intel PT unit, and the event configuration that follows from it. */
#pragma once

#include <linux/perf_event.h>

#include "proto/control.h"

#define PT_SYSFS_DIRECTORY "/sys/bus/event_source/devices/intel_pt"

/* The most that any CPU has registers for. */
enum { PT_MAX_FILTERS = 4 };

typedef struct PtPmu {
    uint32_t type;
    bool has_psb_cyc;
    bool has_mtc;
    bool needs_contiguous_ring; /* As on Broadwell. */
    bool excludes_lbr;          /* While any PT event is open, nobody on the host can use LBR. */
    uint32_t psb_periods;       /* In these three, bit n says that the value n is legal. */
    uint32_t mtc_periods;
    uint32_t cycle_thresholds;
    uint32_t filters;
    uint32_t max_nonturbo_ratio;
    uint32_t tsc_art_numerator;
    uint32_t tsc_art_denominator;

    /* The bits of attr.config that each setting takes, or 0 if the kernel does not know it. */
    struct {
        uint64_t pt, branch, tsc, noretcomp, mtc, mtc_period, cyc, cyc_thresh, psb_period;
    } format;
} PtPmu;

/* -EOPNOTSUPP, with the likely reason, if there is no such unit. */
int pt_pmu_read(const char *directory, PtPmu *ret, Error *error);

/* The finest timing up to `wanted` that the unit offers. */
Timing pt_pmu_best_timing(const PtPmu *pmu, Timing wanted);

/* The largest ring up to `wanted` that the unit can write to, with a note if that is less. */
uint64_t pt_pmu_fit_ring(const PtPmu *pmu, uint64_t wanted, Strings *notes);

/* The settings for a timing that pt_pmu_best_timing() gave. They own no memory. */
PtSettings pt_pmu_settings(const PtPmu *pmu, Timing timing, uint64_t buffer_bytes, bool filtered);

struct perf_event_attr pt_pmu_event(const PtPmu *pmu, const PtSettings *settings);

/* What it offers and what it costs, for `ptctl doctor`. */
void pt_pmu_describe(const PtPmu *pmu, Error *ret);

bool cpu_is_virtual(void);
