#include "common/clock.h"

enum { READING_ATTEMPTS = 5, CONVERSION_SHIFT = 48 };

static uint64_t read_tsc(void) {
    __builtin_ia32_lfence();
    return __builtin_ia32_rdtsc();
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
    return best;
}

TscConversion tsc_conversion_between(const ClockReading *earlier, const ClockReading *later) {
    if (later->tsc <= earlier->tsc || later->ns <= earlier->ns)
        return (TscConversion){0};

    unsigned __int128 scaled = (unsigned __int128)(later->ns - earlier->ns) << CONVERSION_SHIFT;
    TscConversion conversion = {
        .mult = (uint64_t)(scaled / (later->tsc - earlier->tsc)),
        .shift = CONVERSION_SHIFT,
    };
    conversion.zero = later->ns - tsc_to_ns(&conversion, later->tsc);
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
