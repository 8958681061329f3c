/*
 * A thread's time as pieces that lie end to end, each with one stack, and how to make them fewer.
 *
 * A blend replaces a run of short pieces by one for each of their stacks, as long as those were
 * together. That loses their order, but no time. If there are still too many, the rarest stacks
 * are sampled: a few of them, each chosen with odds that go by its time, share the time of all.
 * So the sums over many blends stay close to the truth, and time on the CPU stays exact.
 */
#pragma once

#include "client/export/stack-walk.h"

/* The page's script has the same list. */
typedef enum PieceKind {
    PIECE_EXACT,
    PIECE_TOTAL, /* The recording itself had added it up. */
    PIECE_BLEND_START,
    PIECE_BLEND_REST,
} PieceKind;

typedef struct Piece {
    uint64_t length_ns;
    uint32_t stack; /* A StackNode's id, or 0 for time of which nothing was recorded. */
    uint8_t kind;   /* PieceKind */
    uint8_t zone;   /* The caller's. A blend never spans two. */
} Piece;

typedef ARRAY(Piece) Pieces;

/* Starts out zeroed but for `walk`. */
typedef struct Blender {
    const StackWalk *walk;
    bool has_sampled;
    Pieces sums;
    ARRAY(uint32_t) places; /* By stack: 1 more than its index in `sums`, or 0. */
    uint32_t draws;
} Blender;

void blender_clear(Blender *blender);

/*
 * Cuts time into periods of `grains_ns[zone]`, and blends the short pieces that begin in each.
 * The first piece begins at `from_ns`. 0 or -ENOMEM.
 */
int blend_pieces(Blender *blender, Pieces *pieces, uint64_t from_ns, const uint64_t *grains_ns);
