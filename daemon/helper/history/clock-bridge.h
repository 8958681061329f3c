/* Turns the hooks' CLOCK_MONOTONIC, which NTP speeds up and slows down, into RECORDING_CLOCK. */
#pragma once

#include "common/array.h"

typedef struct ClockPair {
    uint64_t monotonic_ns;
    uint64_t ns;
} ClockPair;

typedef ARRAY(ClockPair) ClockBridge; /* Oldest first. */

/* Notes a reading of both clocks. It keeps about one for each second, and the latest. */
int clock_bridge_add(ClockBridge *bridge, ClockPair now);

/* By the line through the two readings around it. The bridge must have one. */
uint64_t clock_bridge_convert(const ClockBridge *bridge, uint64_t monotonic_ns);
