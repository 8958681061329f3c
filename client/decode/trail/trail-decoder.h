/* libpttrail's events to flow events, for a Nesting. */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType trail_decoder;
