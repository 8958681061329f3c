/* What it takes to read a PT stream at all: where it can be entered, and the CPU that wrote it. */
#pragma once

#include <intel-pt.h>

#include "common/array.h"
#include "proto/manifest.h"

enum { PSB_BYTES = 16 };

/*
 * The offset of the first PSB at or after `from`, or stream.size. Use this rather than libipt's
 * search, which in 2.0.5 reads past the end of a stream that stops in the middle of a PSB.
 */
size_t pt_stream_find_psb(Bytes stream, size_t from);

struct pt_config pt_stream_config(const Manifest *manifest, Bytes stream);

/* Converts a time as packets give it, with only the low 56 bits of the TSC. */
uint64_t pt_stream_time_ns(const Manifest *manifest, uint64_t tsc);
