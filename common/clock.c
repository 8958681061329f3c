#include "common/clock.h"

#include <stdatomic.h>

enum { READING_ATTEMPTS = 5, CONVERSION_SHIFT = 48 };

#define CALIBRATION_NS (2 * NS_PER_MS)
#define SHORTEST_SUSPEND_NS NS_PER_MS

/* Events can come a little after the reading that ends a recording. */
#define LATE_EVENTS_NS (10 * NS_PER_MS)

static uint64_t read_tsc(void) {
    __asm__ volatile("lfence" : : : "memory");
    return __builtin_ia32_rdtsc();
}

/* A delay between the two reads can only add to the result, so the least is the best. */
static uint64_t time_suspended(void) {
    int64_t least = INT64_MAX;

    for (int i = 0; i < READING_ATTEMPTS; i++) {
        uint64_t awake_ns = clock_ns(CLOCK_MONOTONIC);
        int64_t difference = (int64_t)(clock_ns(CLOCK_BOOTTIME) - awake_ns);

        least = MIN(least, difference);
    }
    return (uint64_t)least;
}

ClockReading clock_read_all(void) {
    ClockReading best = {0};
    uint64_t best_spread = UINT64_MAX;

    /* An interrupt between two reads would skew them, so keep the tightest attempt. */
    for (int i = 0; i < READING_ATTEMPTS; i++) {
        uint64_t before = read_tsc();
        uint64_t ns = clock_ns(RECORDING_CLOCK);
        uint64_t spread = read_tsc() - before;

        if (spread < best_spread) {
            best_spread = spread;
            best = (ClockReading){
                .ns = ns,
                .tsc = before + spread / 2,
                .monotonic_ns = clock_ns(CLOCK_MONOTONIC),
                .realtime_ns = clock_ns(CLOCK_REALTIME),
            };
        }
    }
    best.suspended_ns = time_suspended();
    return best;
}

bool clock_was_suspended(const ClockReading *earlier, const ClockReading *later) {
    return (int64_t)(later->suspended_ns - earlier->suspended_ns) > (int64_t)SHORTEST_SUSPEND_NS;
}

static uint64_t mult_between(const ClockReading *earlier, const ClockReading *later) {
    if (later->tsc <= earlier->tsc || later->ns <= earlier->ns)
        return 0;

    unsigned __int128 scaled = (unsigned __int128)(later->ns - earlier->ns) << CONVERSION_SHIFT;
    return (uint64_t)(scaled / (later->tsc - earlier->tsc));
}

static uint64_t measured_mult(void) {
    static _Atomic uint64_t mult;

    if (mult == 0) {
        ClockReading first = clock_read_all(), last = first;

        while (last.ns - first.ns < CALIBRATION_NS)
            last = clock_read_all();
        mult = clock_was_suspended(&first, &last) ? 0 : mult_between(&first, &last);
    }
    return mult;
}

static uint64_t zero_through(const ClockReading *reading, uint64_t mult) {
    return reading->ns - tsc_to_ns(&(TscConversion){0, mult, CONVERSION_SHIFT}, reading->tsc);
}

static uint64_t ticks_in(uint64_t ns, uint64_t mult) {
    return (uint64_t)(((unsigned __int128)ns << CONVERSION_SHIFT) / mult);
}

TscConversion tsc_conversion_between(const ClockReading *earlier, const ClockReading *later) {
    bool suspended = clock_was_suspended(earlier, later);
    uint64_t mult = suspended ? measured_mult() : mult_between(earlier, later);
    if (mult == 0)
        return (TscConversion){0};

    TscConversion conversion = {zero_through(later, mult), mult, CONVERSION_SHIFT};
    if (suspended) {
        uint64_t awake_ticks = ticks_in(later->ns - earlier->ns, mult);

        conversion.resumed_tsc = later->tsc - awake_ticks;
        conversion.resumed_ticks = awake_ticks + ticks_in(LATE_EVENTS_NS, mult);
        conversion.zero_before = zero_through(earlier, mult);
    }
    return conversion;
}

TimeText format_utc(uint64_t realtime_ns) {
    time_t seconds = (time_t)(realtime_ns / NS_PER_S);
    struct tm parts = {0};
    TimeText result;

    gmtime_r(&seconds, &parts);
    size_t length = strftime(result.text, sizeof(result.text), "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(result.text + length, sizeof(result.text) - length, ".%03uZ",
             (unsigned)(realtime_ns % NS_PER_S / NS_PER_MS));
    return result;
}
