/*
 * Finds where decoding can go on after an error, long before the next PSB: at a packet that gives
 * an address. libipt can only start at a PSB, so one is made up in front of that place.
 */
#pragma once

#include "client/decode/pt/pt-clock.h"
#include "client/decode/pt/pt-code.h"

/* Reads a prepared piece once, from front to back, only as far as it is asked to. */
typedef struct Recovery {
    uint8_t *at;
    const uint8_t *end;
    PtClock clock;
    uint8_t bus_ratio;
    bool in_header;
    bool long_mode;
    uint64_t address; /* The last that a packet gave, and the time then. */
    uint64_t address_tsc;
    TntBits tnt_before; /* Of the TNT packet right before the last TIPs, or 0. */

    /* The last two packets that told of the flow, and the time of the last. */
    Packet last;
    Packet before_last;
    uint64_t last_tsc;
} Recovery;

Recovery recovery_begin(Bytes packets, const PtSettings *settings);

/* Reads the packets that begin before `place`. */
void recovery_skip_to(Recovery *recovery, const uint8_t *place);

/*
 * Reads as far as a TIP to `address` that begins before `place`. False if there is none; true also
 * if a packet that cannot be read leaves that open.
 */
bool recovery_skip_to_tip(Recovery *recovery, const uint8_t *place, uint64_t address);

/*
 * Reads as far as an interrupt at `address`, if that is where libipt stopped: `place` is its
 * TIP.PGD in version 2.1, and the packet after that in 2.0. If not, it reads nothing.
 */
bool recovery_skip_to_interrupt(Recovery *recovery, const uint8_t *place, uint64_t address);

/* Overwrites packets that have been read with a header, and returns it. NULL if there is no way. */
const uint8_t *recovery_make_entry(Recovery *recovery, CodeView *code);

/*
 * A branch's TIP without an address is damage. libipt refuses it only if the branch is not in its
 * cache, and else runs the block again. This turns the first into a byte that it always refuses.
 */
void recovery_mark_aimless_tip(Recovery scan);
