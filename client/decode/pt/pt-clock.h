/*
 * Keeps time from PT's timing packets. A TSC packet sets it. A TMA ties it to the crystal, whose
 * ticks MTC packets then count. CYC packets count core cycles in between, at a rate that comes from
 * the core's frequency or from the last two MTCs.
 *
 * The rounding is libipt's, to the tick, so that a time does not depend on who decoded it.
 */
#pragma once

#include "client/decode/pt/pt-packet.h"
#include "proto/manifest.h"

enum { RATE_FRACTION_BITS = 8 };

typedef struct PtClock {
    uint64_t tsc;
    uint64_t base;  /* The TSC at the last MTC, TMA or TSC packet... */
    uint64_t since; /* ...and the ticks that CYCs have added since. */
    uint64_t rate;  /* Ticks for each cycle, in fixed point. 0 if unknown. */

    enum { CLOCK_UNSET, CLOCK_AT_TSC, CLOCK_AT_TMA, CLOCK_AT_MTC } state;
    uint32_t crystal;
    uint32_t crystal_at_cyc; /* Where the next CYC begins to count. */
    bool cycles_ignored;

    bool calibrating;
    uint32_t calibrating_from;
    uint64_t cycles_counted;

    const PtSettings *settings;
} PtClock;

/* Takes any packet, and ignores all but the timing ones. False if it makes no sense here. */
bool pt_clock_take(PtClock *clock, Packet packet, bool in_header);

void pt_clock_count_first_cycles(PtClock *clock, uint64_t cycles);

static inline void pt_clock_count_cycles(PtClock *clock, uint64_t cycles) {
    clock->cycles_counted += cycles;
    if (unlikely(clock->since == 0 || clock->rate == 0)) {
        pt_clock_count_first_cycles(clock, cycles);
        return;
    }
    clock->since += cycles * clock->rate >> RATE_FRACTION_BITS;
    clock->tsc = clock->base + clock->since;
}

/* From the time in packets, which lacks the top byte of the TSC, to nanoseconds. */
typedef struct PtTimescale {
    uint64_t reference; /* A whole TSC from about the same time. */
    uint64_t zero_ns;
    uint64_t whole_ns;    /* For each tick... */
    uint64_t fraction_ns; /* ...and so many 2^-64ths more. That spares tsc_to_ns()'s wide shift. */
} PtTimescale;

PtTimescale pt_timescale_of(const Manifest *manifest);

static inline uint64_t pt_timescale_ns(const PtTimescale *scale, uint64_t tsc) {
    uint64_t ticks = scale->reference + (uint64_t)((int64_t)((tsc - scale->reference) << 8) >> 8);

    return scale->zero_ns + ticks * scale->whole_ns +
           (uint64_t)((unsigned __int128)ticks * scale->fraction_ns >> 64);
}

static inline uint64_t pt_time_ns(const Manifest *manifest, uint64_t tsc) {
    PtTimescale scale = pt_timescale_of(manifest);

    return pt_timescale_ns(&scale, tsc);
}

static inline uint32_t pt_mtc_period(const PtSettings *settings) {
    return MIN(settings->mtc_period, 15U);
}
