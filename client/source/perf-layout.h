/* What perf's tools add to the kernel's records, for reading a perf.data and for writing one. */
#pragma once

#include <stdint.h>

#define PERF_MAGIC "PERFILE2"

enum {
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_TYPE_LIMIT = 128, /* Leaves room for types to come. */
};

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME,
    FEATURE_OSRELEASE,
    FEATURE_CPUID = 9,
    FEATURE_AUXTRACE = 18
};

enum { BUILD_ID_BYTES = 20, BUILD_ID_HAS_SIZE = 1 << 15 };

typedef struct PerfSection {
    uint64_t offset, size;
} PerfSection;

enum { AUXTRACE_INTEL_PT = 1 };

/* An AUXTRACE_INFO record. Older versions of perf end it sooner. */
typedef struct PtInfo {
    uint32_t kind, reserved;
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, noretcomp_bit, switch_source, snapshots, per_cpu;
    uint64_t mtc_bit, mtc_period_bits, art_numerator, art_denominator, cyc_bit, nonturbo_ratio;
} PtInfo;
