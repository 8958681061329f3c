/*
 * A stream falls into pieces at its PSB packets. The header after each PSB restates the time and
 * the address, so every piece can be decoded without the others: in any order, by any thread, and
 * with either decoder. Nothing carries over, so none of those choices shows in the result.
 */
#pragma once

#include "client/decode/pt/pt-packet.h"

/*
 * The offset of the first PSB at or after `from`, or stream.size. Use this rather than libipt's
 * search, which in 2.0.5 reads past the end of a stream that stops in the middle of a PSB.
 */
size_t pt_find_psb(Bytes stream, size_t from);

typedef struct PieceHeader {
    bool has_tsc;
    uint64_t tsc;
    uint64_t address; /* 0 if tracing is off. */
} PieceHeader;

typedef struct Piece {
    Bytes bytes; /* From its PSB to the next. */
    PieceHeader header;
    PieceHeader next;
    bool last;
} Piece;

Piece pt_piece_at(Bytes stream, size_t psb);

/* A header of any content fits in here. */
enum { PIECE_HEADROOM = 64 };

/*
 * Copies the piece to `scratch`, as the decoders want it, with PIECE_HEADROOM before it and
 * PACKET_OVERREAD after it. The copy ends in an interrupt at the next header's address, if there
 * is one, so that a decoder follows the code exactly that far.
 */
int pt_piece_prepare(const Piece *piece, Buffer *scratch, Bytes *ret);
