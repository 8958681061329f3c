/* A perf record's registers and stack, as unwinding takes them. */
#pragma once

#include "common/symbols/unwind.h"
#include "proto/perf-record.h"

/* For a PERF_RECORD_SAMPLE, into which the result points. -EBADMSG if it is damaged. */
int sample_from_perf_record(const PerfRecord *record, uint64_t sample_type, uint64_t register_mask,
                            Sample *ret);
