/* Tells libipt about the CPU that wrote a stream. */
#pragma once

#include <intel-pt.h>

#include "common/array.h"
#include "proto/manifest.h"

struct pt_config pt_config_for(const Manifest *manifest, Bytes stream);
