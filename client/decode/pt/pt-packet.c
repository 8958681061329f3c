#include "client/decode/pt/pt-packet.h"

#define BITS_1(n) (uint8_t)(((n) << 1 | 1) << (__builtin_clz((n) << 1 | 1) - 23))
#define BITS_4(n) BITS_1(n), BITS_1((n) + 1), BITS_1((n) + 2), BITS_1((n) + 3)
#define BITS_16(n) BITS_4(n), BITS_4((n) + 4), BITS_4((n) + 8), BITS_4((n) + 12)
#define BITS_64(n) BITS_16(n), BITS_16((n) + 16), BITS_16((n) + 32), BITS_16((n) + 48)

const uint8_t short_tnt_bits[128] = {BITS_64(0), BITS_64(64)};

static Packet read_long_cyc(const uint8_t *at) {
    enum { MAX_BYTES = 9 };
    uint64_t value = at[0] >> 3;

    /* By erratum SKD007, what looks like its second byte may be the start of an OVF. */
    if (!(at[1] & 1))
        return (Packet){PACKET_UNKNOWN};

    for (int i = 1; i < MAX_BYTES; i++) {
        value |= (uint64_t)(at[i] >> 1) << (7 * i - 2);
        if (!(at[i] & 1))
            return (Packet){PACKET_CYC, (uint8_t)(i + 1), .value = value};
    }
    return (Packet){PACKET_UNKNOWN};
}

static Packet read_mode(uint8_t payload) {
    enum { LEAF_EXEC, LEAF_TSX, LONG_MODE = 1 };

    if (payload >> 5 == LEAF_EXEC)
        return (Packet){PACKET_MODE_EXEC, 2, .value = (payload & 3) == LONG_MODE};
    if (payload >> 5 == LEAF_TSX)
        return (Packet){PACKET_MODE_TSX, 2, .value = (payload & 3) != 0};
    return (Packet){PACKET_UNKNOWN};
}

static Packet read_tma(const uint8_t *payload) {
    enum { MAX_TICKS = 0x1ff };
    uint64_t ticks = load_bytes(payload + 3, 2);

    if (payload[2] != 0 || ticks > MAX_TICKS)
        return (Packet){PACKET_UNKNOWN};
    return (Packet){PACKET_TMA, 7, .value = load_bytes(payload, 2) | ticks << TMA_CRYSTAL_BITS};
}

static Packet read_extended(uint8_t opcode, const uint8_t *payload) {
    switch (opcode) {
    case 0x03:
        return (Packet){payload[0] ? PACKET_CBR : PACKET_UNKNOWN, 4, .value = payload[0]};
    case 0x23:
        return (Packet){PACKET_PSBEND, 2};
    case 0x43:
        return (Packet){PACKET_CONTEXT, 8};
    case 0x73:
        return read_tma(payload);
    case 0xa3:
        if (load_bytes(payload, 6) <= 1)
            return (Packet){PACKET_UNKNOWN};
        return (Packet){PACKET_TNT, 8, .value = tnt_bits(load_bytes(payload, 6))};
    case 0xc8:
        return (Packet){PACKET_CONTEXT, 7};
    case 0xf3:
        return (Packet){PACKET_OVF, 2};
    default:
        return (Packet){PACKET_UNKNOWN};
    }
}

Packet packet_read_rare(const uint8_t *at) {
    if ((at[0] & 3) == 3)
        return read_long_cyc(at);

    switch (at[0] & 0x1f) {
    case 0x01:
        return packet_read_address(at, PACKET_TIP_PGD);
    case 0x11:
        return packet_read_address(at, PACKET_TIP_PGE);
    case 0x1d:
        return packet_read_address(at, PACKET_FUP);
    default:
        break;
    }

    switch (at[0]) {
    case 0x02:
        return read_extended(at[1], at + 2);
    case 0x19:
        return (Packet){PACKET_TSC, 8, .value = load_bytes(at + 1, 7)};
    case 0x99:
        return read_mode(at[1]);
    default:
        return (Packet){PACKET_UNKNOWN};
    }
}
