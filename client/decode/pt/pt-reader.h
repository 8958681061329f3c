/*
 * Follows the time and the address through a stream, without its code. libipt reads the packets
 * here, as another tool's stream may hold any kind, and has no room after its end.
 */
#pragma once

#include <intel-pt.h>

#include "client/decode/pt/pt-clock.h"

/* A copy can read ahead, if the original then goes on with pt_reader_enter(). */
typedef struct PtReader {
    const Manifest *manifest;
    struct pt_packet_decoder *packets;
    size_t offset;   /* After the last packet. */
    PtClock clock;   /* Goes by TSC and MTC packets alone, so it is never ahead of the truth. */
    uint64_t cycles; /* Since the last of those. */
    uint8_t bus_ratio;
    struct pt_packet_mode_exec mode;
    uint64_t ip;
    bool tracing;
    bool in_psb;
} PtReader;

int pt_reader_init(PtReader *reader, const Manifest *manifest, Bytes stream);
void pt_reader_clear(PtReader *reader);

/* These read a PSB with its header, and one packet. They return 0 or libipt's error. */
int pt_reader_enter(PtReader *reader, size_t psb);
int pt_reader_next(PtReader *reader, struct pt_packet *packet);

enum { MAX_RESTATEMENT_BYTES = 72 };

/*
 * Writes packets that take a decoder to where the reader is, with tracing just enabled. Returns
 * their size, or 0 if memory ran out.
 */
size_t pt_reader_restate(const PtReader *reader, uint8_t ret[MAX_RESTATEMENT_BYTES]);
