#include "client/decode/pt/pt-clock.h"

enum { MTC_BITS = 8, TMA_MASK = (1 << TMA_CRYSTAL_BITS) - 1 };

/* The bits of the crystal's count that an MTC gives or implies. */
static uint32_t crystal_mask(const PtClock *clock) {
    return (1U << (pt_mtc_period(clock->settings) + MTC_BITS)) - 1;
}

static bool knows_crystal(const PtClock *clock) {
    return clock->settings->tsc_art_numerator > 0 && clock->settings->tsc_art_denominator > 0;
}

static uint64_t ticks_between(const PtClock *clock, uint32_t from, uint32_t to) {
    const PtSettings *settings = clock->settings;

    return (uint64_t)((to - from) & crystal_mask(clock)) * settings->tsc_art_numerator /
           settings->tsc_art_denominator;
}

void pt_clock_count_first_cycles(PtClock *clock, uint64_t cycles) {
    if (clock->rate == 0) {
        clock->cycles_ignored = true;
        return;
    }

    /* The count may have run through MTCs, which have already told of that part. */
    if (clock->crystal != clock->crystal_at_cyc) {
        uint64_t told_ticks = ticks_between(clock, clock->crystal_at_cyc, clock->crystal);
        uint64_t told = (told_ticks << RATE_FRACTION_BITS) / clock->rate;

        cycles -= MIN(cycles, told);
    }
    clock->since = cycles * clock->rate >> RATE_FRACTION_BITS;
    clock->tsc = clock->base + clock->since;
}

static void calibrate(PtClock *clock, uint32_t crystal) {
    if (clock->calibrating && clock->cycles_counted == 0)
        return;

    if (clock->calibrating)
        clock->rate =
            (ticks_between(clock, clock->calibrating_from, crystal) << RATE_FRACTION_BITS) /
            clock->cycles_counted;
    clock->calibrating = true;
    clock->calibrating_from = crystal;
    clock->cycles_counted = 0;
}

static void take_mtc(PtClock *clock, uint32_t crystal) {
    uint32_t last = clock->crystal;

    calibrate(clock, crystal);
    if (clock->state < CLOCK_AT_TMA)
        return;

    /* With a long period, a TMA lacks the top bits. Take them to be those just before this MTC. */
    if (clock->state == CLOCK_AT_TMA)
        last = crystal - ((crystal - last) & TMA_MASK);
    if (clock->since > 0 || clock->cycles_ignored || clock->state == CLOCK_AT_TMA)
        clock->crystal_at_cyc = crystal;

    clock->tsc = clock->base += ticks_between(clock, last, crystal);
    clock->since = 0;
    clock->crystal = crystal;
    clock->cycles_ignored = false;
    clock->state = CLOCK_AT_MTC;
}

static void take_tsc(PtClock *clock, uint64_t tsc) {
    clock->tsc = clock->base = tsc;
    clock->since = 0;
    clock->crystal = 0;
    clock->cycles_ignored = false;
    clock->state = CLOCK_AT_TSC;
}

static void take_tma(PtClock *clock, uint32_t crystal, uint64_t ticks_since) {
    clock->base -= ticks_since;
    clock->since += ticks_since;
    clock->crystal = clock->crystal_at_cyc = crystal & crystal_mask(clock);
    clock->state = crystal_mask(clock) <= TMA_MASK ? CLOCK_AT_MTC : CLOCK_AT_TMA;
}

/* A header only restates the core's frequency. Anywhere else, it has changed. */
static void take_cbr(PtClock *clock, uint64_t ratio, bool in_header) {
    uint64_t nominal = (uint8_t)clock->settings->max_nonturbo_ratio;

    if (!in_header)
        clock->calibrating = false;
    if (!in_header || nominal > 0)
        clock->rate = (nominal << RATE_FRACTION_BITS) / ratio;
}

bool pt_clock_take(PtClock *clock, Packet packet, bool in_header) {
    switch (packet.kind) {
    case PACKET_CYC:
        pt_clock_count_cycles(clock, packet.value);
        return true;
    case PACKET_MTC:
        if (!knows_crystal(clock))
            return false;
        take_mtc(clock, (uint32_t)packet.value << pt_mtc_period(clock->settings));
        return true;
    case PACKET_TSC:
        if (in_header && clock->state != CLOCK_UNSET)
            return false;
        take_tsc(clock, packet.value);
        return true;
    case PACKET_TMA:
        if (clock->state != CLOCK_AT_TSC || !knows_crystal(clock))
            return false;
        take_tma(clock, packet.value & TMA_MASK, packet.value >> TMA_CRYSTAL_BITS);
        return true;
    case PACKET_CBR:
        take_cbr(clock, packet.value, in_header);
        return true;
    default:
        return true;
    }
}

PtTimescale pt_timescale_of(const Manifest *manifest) {
    const TscConversion *conversion = &manifest->tsc;
    unsigned __int128 tick = (unsigned __int128)conversion->mult << 64 >> (conversion->shift & 127);

    /* The middle of what a packet can hold leaves all of it as it is. */
    return (PtTimescale){manifest->frozen_at.tsc ?: UINT64_C(1) << 55, conversion->zero,
                         (uint64_t)(tick >> 64), (uint64_t)tick};
}
