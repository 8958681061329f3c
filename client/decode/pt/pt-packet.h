/*
 * Reads the PT packets that traces of user code are made of (Intel SDM, volume 3, "Trace Packets
 * and Data Types"). libipt reads them all, but a call for each would cost more than the decoding.
 */
#pragma once

#include "common/array.h"

enum {
    PSB_BYTES = 16,
    PACKET_OVERREAD = 16, /* So many bytes from a packet's start must be readable. */
};

typedef enum PacketKind {
    PACKET_UNKNOWN, /* Damage, or a kind that is left to libipt. */
    PACKET_PAD,
    PACKET_TNT,     /* `value` is a TntBits. */
    PACKET_TIP,     /* For these four, see packet_address(). */
    PACKET_TIP_PGE, /* Tracing begins. */
    PACKET_TIP_PGD, /* Tracing ends. */
    PACKET_FUP,
    PACKET_CYC,
    PACKET_MTC,
    PACKET_TSC,
    PACKET_TMA, /* `value` is the crystal count, and above it the ticks since that was reached. */
    PACKET_CBR,
    PACKET_MODE_EXEC, /* `value` is whether the code is 64-bit. */
    PACKET_MODE_TSX,  /* `value` is whether a transaction runs or has aborted. */
    PACKET_CONTEXT,   /* PIP or VMCS */
    PACKET_OVF,
    PACKET_PSBEND,
} PacketKind;

typedef struct Packet {
    PacketKind kind;
    uint8_t size;
    uint8_t address_format;
    uint64_t value;
} Packet;

enum { ADDRESS_SUPPRESSED = 0, ADDRESS_SIGN_EXTENDED = 3, TMA_CRYSTAL_BITS = 16 };

/* Outcomes of branches, the oldest in the top bit, and after the last a 1. */
typedef uint64_t TntBits;

#define TNT_EMPTY (UINT64_C(1) << 63)

static inline uint64_t load_bytes(const uint8_t *at, unsigned count) {
    uint64_t value;

    memcpy(&value, at, sizeof(value));
    return count < sizeof(value) ? value & ((UINT64_C(1) << 8 * count) - 1) : value;
}

/* In a packet, a 1 comes before the first outcome instead. */
static inline TntBits tnt_bits(uint64_t payload) {
    uint64_t ended = payload << 1 | 1;

    return ended << (__builtin_clzll(ended) + 1);
}

/* The top byte of tnt_bits() for each payload of a one-byte packet. */
extern const uint8_t short_tnt_bits[128];

Packet packet_read_rare(const uint8_t *at);

static inline _always_inline_ Packet packet_read_cyc(const uint8_t *at) {
    enum { OVF_OPCODE = 0xf302 };
    unsigned more = at[0] >> 2 & 1;

    if (unlikely(more & ((at[1] & 1) | (load_bytes(at + 1, 2) == OVF_OPCODE))))
        return packet_read_rare(at);
    return (Packet){PACKET_CYC, 1 + more, .value = at[0] >> 3 | (at[1] >> 1 << 5 & -more)};
}

static inline _always_inline_ Packet packet_read_address(const uint8_t *at, PacketKind kind) {
    static const uint8_t sizes[8] = {1, 3, 5, 7, 7, [6] = 9};
    uint8_t format = at[0] >> 5;

    if (unlikely(sizes[format] == 0))
        return (Packet){PACKET_UNKNOWN};
    return (Packet){kind, sizes[format], format, load_bytes(at + 1, sizeof(uint64_t))};
}

static inline _always_inline_ Packet packet_read(const uint8_t *at) {
    uint8_t opcode = at[0];

    if (!(opcode & 1) && opcode > 2)
        return (Packet){PACKET_TNT, 1, .value = (TntBits)short_tnt_bits[opcode / 2] << 56};
    if ((opcode & 3) == 3)
        return packet_read_cyc(at);
    if ((opcode & 0x1f) == 0x0d)
        return packet_read_address(at, PACKET_TIP);
    if (opcode == 0)
        return (Packet){PACKET_PAD, 1};
    if (opcode == 0x59)
        return (Packet){PACKET_MTC, 2, .value = at[1]};
    return packet_read_rare(at);
}

/* False for those that only pad, keep time or restate a mode. */
static inline bool packet_tells_flow(Packet packet) {
    return packet.kind == PACKET_UNKNOWN || packet.kind == PACKET_OVF ||
           (packet.kind >= PACKET_TNT && packet.kind <= PACKET_FUP);
}

/* A packet holds only the low bytes in which its address differs from the last one sent. */
static inline uint64_t packet_address(Packet packet, uint64_t last) {
    static const uint64_t sent[8] = {
        0, 0xffff, 0xffffffff, 0xffffffffffff, 0xffffffffffff, [6] = UINT64_MAX,
    };
    uint64_t mask = sent[packet.address_format];

    if (packet.address_format == ADDRESS_SIGN_EXTENDED)
        return (uint64_t)((int64_t)(packet.value << 16) >> 16);
    return (last & ~mask) | (packet.value & mask);
}
