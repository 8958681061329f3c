/* Times of day, as people and alerts give them, and their place on a recording's clock. */
#pragma once

#include "common/clock.h"

#define NS_PER_DAY (NS_PER_S * 24 * 60 * 60)

typedef struct WallTime {
    uint64_t ns; /* Since 1970, or without a date since midnight in UTC. */
    bool has_date;
} WallTime;

/*
 * Reads "14:54", "14:54:23.180", "2026-12-25" or "2026-12-25T14:54:23+01:00", with a space for the
 * T too. A time without a zone is in UTC. Returns the rest of the text, or NULL if it begins
 * with none of those.
 */
const char *wall_time_scan(const char *text, WallTime *ret);

/* In nanoseconds since 1970. One without a date is on the day that puts it nearest to `near_ns`. */
uint64_t wall_time_resolve(WallTime time, uint64_t near_ns);

/* Both go by one moment that is known on both clocks. What lies before the boot is 0. */
uint64_t recording_time_of(const ClockReading *known, uint64_t realtime_ns);

static inline uint64_t realtime_of(const ClockReading *known, uint64_t time_ns) {
    return known->realtime_ns - known->ns + time_ns;
}
