/* What perf.data says beside its records: the host, and the build-ids. Both return 0 or -ENOMEM. */
#pragma once

#include "client/source/perf-file.h"

/* `feature` is its bit in the file's header. Those that are of no use here are ignored. */
int perf_read_feature(PerfFile *file, Host *host, uint64_t feature, Bytes bytes);

int perf_read_build_id(PerfFile *file, const PerfRecord *record);
