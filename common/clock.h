/* Clocks, and the conversion of the CPU's time-stamp counter (TSC) into nanoseconds. */
#pragma once

#include <time.h>

#include "common/macro.h"

/* The clock of every time in a recording. It is never slewed, so it is linear in the TSC. */
#define RECORDING_CLOCK CLOCK_MONOTONIC_RAW

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns) {
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

static inline int64_t timespec_ns(struct timespec time) {
    return time.tv_sec * (int64_t)NS_PER_S + time.tv_nsec;
}

/* ns = zero + (tsc * mult >> shift), as in perf's control page. A mult of 0 means unknown. */
typedef struct TscConversion {
    uint64_t zero;
    uint64_t mult;
    uint32_t shift;

    /*
     * A suspend stops RECORDING_CLOCK, while the TSC runs on or is reset. After one, `zero` holds
     * only for `resumed_ticks` from `resumed_tsc`, and `zero_before` for every other TSC.
     */
    uint64_t resumed_tsc;
    uint64_t resumed_ticks; /* 0 if there was no suspend. */
    uint64_t zero_before;
} TscConversion;

static inline uint64_t tsc_to_ns(const TscConversion *conversion, uint64_t tsc) {
    bool before = unlikely(conversion->resumed_ticks != 0) &&
                  tsc - conversion->resumed_tsc > conversion->resumed_ticks;

    return (before ? conversion->zero_before : conversion->zero) +
           (uint64_t)((unsigned __int128)tsc * conversion->mult >> (conversion->shift & 127));
}

/* One moment on every clock. */
typedef struct ClockReading {
    uint64_t ns; /* RECORDING_CLOCK */
    uint64_t tsc;
    uint64_t monotonic_ns;
    uint64_t realtime_ns;
    uint64_t suspended_ns; /* In all, since boot. */
} ClockReading;

ClockReading clock_read_all(void);

bool clock_was_suspended(const ClockReading *earlier, const ClockReading *later);

/*
 * The line through two readings. It needs no help from the kernel, which gives none on many VMs.
 *
 * With a suspend between them, the TSC's rate is measured apart, which takes 2 ms the first time.
 * Durations and all times since the last resume are then right. The readings do not tell when the
 * suspend came, so a TSC that could be from either side of it is taken to be from after.
 */
TscConversion tsc_conversion_between(const ClockReading *earlier, const ClockReading *later);

typedef struct TimeText {
    char text[40];
} TimeText;

/* "2026-12-25T04:32:57.317Z" */
TimeText format_utc(uint64_t realtime_ns);
