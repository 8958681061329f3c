/*
 * Each of libpttrail's events has a TSC, a function or a name, and a stack pointer. The decoder
 * looks each reporting site up once (trail-sites.h), merges in the thread's time off the CPU, and
 * emits flow events, which timeline/nesting.h nests by their frame addresses.
 */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType trail_decoder;
