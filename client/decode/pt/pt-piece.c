#include "client/decode/pt/pt-piece.h"

#define PSB_PAIR "\x02\x82"
#define PSB PSB_PAIR PSB_PAIR PSB_PAIR PSB_PAIR PSB_PAIR PSB_PAIR PSB_PAIR PSB_PAIR

/* The longest distance between PSBs that a CPU can be set to, and a little more. */
#define MAX_PIECE_BYTES (65 * MIB)

enum { MAX_HEADER_BYTES = 256 };

/*
 * A PSB is two words long, so one of the words that follow each other from `at` lies within it.
 * Testing only those is several times faster than memmem().
 */
static const uint8_t *search(const uint8_t *at, const uint8_t *end) {
    enum { WORD = sizeof(uint64_t) };
    const uint64_t even = UINT64_C(0x8202820282028202), odd = UINT64_C(0x0282028202820282);

    for (const uint8_t *word = at; end - word >= WORD; word += WORD) {
        uint64_t value = load_bytes(word, WORD);
        if (likely(value != even && value != odd))
            continue;

        const uint8_t *first = word - MIN(word - at, WORD - 1);
        const uint8_t *found =
            memmem(first, (size_t)(word - first + MIN(end - word, PSB_BYTES)), PSB, PSB_BYTES);
        if (found)
            return found;
    }
    return NULL;
}

size_t pt_find_psb(Bytes stream, size_t from) {
    const uint8_t *found =
        from < stream.size ? search(stream.data + from, stream.data + stream.size) : NULL;
    if (!found)
        return stream.size;

    /* The packet before may end in the same pair of bytes; the one after cannot begin with it. */
    size_t offset = found - stream.data;
    while (stream.size - offset >= PSB_BYTES + 2 &&
           memcmp(stream.data + offset + PSB_BYTES, PSB_PAIR, 2) == 0)
        offset += 2;
    return offset;
}

/* False once no later packet can add to the header. */
static bool add_to_header(PieceHeader *header, Packet packet, bool *ended) {
    switch (packet.kind) {
    case PACKET_TSC:
        if (!*ended && !TAKE(header->has_tsc, true))
            header->tsc = packet.value;
        return true;
    case PACKET_FUP:
        if (!*ended)
            header->address = packet_address(packet, 0);
        return !*ended;
    case PACKET_PSBEND:
        return !TAKE(*ended, true);
    case PACKET_TIP_PGE: /* By erratum BDM70, a header can give an address too early. */
        header->address = 0;
        return false;
    case PACKET_UNKNOWN:
    case PACKET_TNT:
    case PACKET_TIP:
    case PACKET_TIP_PGD:
    case PACKET_OVF:
        return false;
    default:
        return true;
    }
}

/* Empty at the end of the stream. */
static PieceHeader pt_read_header(Bytes stream, size_t psb) {
    uint8_t copy[MAX_HEADER_BYTES + PACKET_OVERREAD] = {0};
    size_t size = MIN(stream.size - psb, (size_t)MAX_HEADER_BYTES);
    PieceHeader header = {0};
    bool ended = false;

    if (size > 0)
        memcpy(copy, stream.data + psb, size);
    for (size_t at = PSB_BYTES; at < size;) {
        Packet packet = packet_read(copy + at);

        at += packet.size;
        if (at > size || !add_to_header(&header, packet, &ended))
            break;
    }
    return header;
}

Piece pt_piece_at(Bytes stream, size_t psb) {
    size_t end = pt_find_psb(stream, psb + PSB_BYTES);

    return (Piece){
        .bytes = {stream.data + psb, end - psb},
        .header = pt_read_header(stream, psb),
        .next = pt_read_header(stream, end),
        .last = end == stream.size,
    };
}

int pt_piece_prepare(const Piece *piece, Buffer *scratch, Bytes *ret) {
    enum { FUP_WHOLE_ADDRESS = 0xdd, TIP_PGD_NO_ADDRESS = 0x01, ADDITIONS = 16 };
    static const uint8_t long_mode[] = {0x99, 0x01};
    size_t size = MIN(piece->bytes.size, MAX_PIECE_BYTES);

    if (ARRAY_RESERVE(scratch, PIECE_HEADROOM + size + ADDITIONS + PACKET_OVERREAD) < 0)
        return -ENOMEM;

    /* A header tells the mode only while tracing is on. If it does, its word comes later. */
    uint8_t *start = scratch->items + PIECE_HEADROOM;
    uint8_t *at = mempcpy(mempcpy(start, PSB, PSB_BYTES), long_mode, sizeof(long_mode));

    at = mempcpy(at, piece->bytes.data + PSB_BYTES, size - PSB_BYTES);
    if (piece->next.address != 0) {
        *at++ = FUP_WHOLE_ADDRESS;
        at = mempcpy(at, &piece->next.address, sizeof(piece->next.address));
        *at++ = TIP_PGD_NO_ADDRESS;
    }
    memset(at, 0, PACKET_OVERREAD);
    *ret = (Bytes){start, (size_t)(at - start)};
    return 0;
}
