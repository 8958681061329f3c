/* Tells libipt about the CPU that wrote a stream. */
#pragma once

#include <intel-pt.h>

#include "common/array.h"
#include "proto/manifest.h"

struct pt_config pt_config_for(const Manifest *manifest, Bytes stream);

/* Whether the address filter, which must exist, lets the code at `address` be traced. */
bool pt_filter_passes(const PtSettings *settings, uint64_t address);
