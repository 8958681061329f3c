/*
 * The packet side of one thread's trace unit: it gathers TNT bits, compresses addresses and weaves
 * in the timing packets. When to say what is the tracer's business.
 */
#pragma once

#include <intel-pt.h>

#include "tests/rigs/ptgen/ptgen.h"

enum { MAX_DEFERRED_TIPS = 4 };

typedef struct Packets {
    const Settings *settings;
    struct pt_encoder *encoder;
    uint64_t size;

    uint64_t tsc; /* now; the tracer advances it */
    uint64_t last_cyc;
    uint64_t next_mtc;
    uint8_t bus_ratio; /* CPU_BUS_RATIO makes a cycle as long as a tick. */
    bool mode_known;

    uint64_t kernel_entry; /* Where the thread stands if it is in a kernel that is traced. */
    uint64_t last_ip;
    struct pt_packet_tnt tnt;
    uint64_t tnt_tsc; /* A TNT packet bears the time of its first branch. */
    uint64_t deferred[MAX_DEFERRED_TIPS];
    size_t n_deferred;
} Packets;

int packets_init(Packets *packets, const Settings *settings, uint8_t *buffer, size_t capacity);
void packets_clear(Packets *packets);

/* Writes the TNT bits and the TIPs that are being held back. */
void packets_flush(Packets *packets);

void packets_tnt(Packets *packets, bool taken);
void packets_tip(Packets *packets, uint64_t ip, bool may_defer);

/* In the following, an address of 0 is one that the packet leaves out. */
void packets_enable(Packets *packets, uint64_t ip);
void packets_disable(Packets *packets, uint64_t target);
void packets_interrupt(Packets *packets, uint64_t ip);
void packets_overflow(Packets *packets, uint64_t resume_ip);

/* Yields the offset of the PSB. A `stray` address is one that erratum BDM70 gives too early. */
uint64_t packets_psb(Packets *packets, uint64_t ip, bool stray);

void packets_change_frequency(Packets *packets, uint8_t bus_ratio);

/* Writes the MTC packets that are due. They flow whether or not anything is being traced. */
void packets_keep_time(Packets *packets);

/* Skips to `tsc` in silence and restates the time, as when a thread is switched back in. */
void packets_restart(Packets *packets, uint64_t tsc);
