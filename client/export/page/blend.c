#include "client/export/page/blend.h"

enum {
    LONG_PIECES_IN_GRAIN = 4, /* A piece that takes this share of a period is never blended. */
    MAX_STACKS = 8,           /* In a blend, for each state of the thread. */
    NO_STATE = STACK_GAP + 1,
};

void blender_clear(Blender *blender) {
    array_clear(&blender->sums);
    array_clear(&blender->places);
}

static unsigned state_of(const Blender *blender, const Piece *piece) {
    return piece->stack ? blender->walk->nodes.items[piece->stack - 1]->state : NO_STATE;
}

/* Fills `sums` with a piece for each stack, in the order in which they first appear. */
static int add_up(Blender *blender, const Piece *run, size_t count) {
    uint32_t *places = blender->places.items;
    Pieces *sums = &blender->sums;

    sums->count = 0;
    if (ARRAY_RESERVE(sums, count) < 0)
        return -ENOMEM;

    for (const Piece *piece = run; piece < run + count; piece++) {
        if (places[piece->stack] == 0) {
            sums->items[sums->count++] = (Piece){0, piece->stack, PIECE_BLEND_REST, piece->zone};
            places[piece->stack] = (uint32_t)sums->count;
        }
        sums->items[places[piece->stack] - 1].length_ns += piece->length_ns;
    }
    ARRAY_FOREACH(sum, sums)
        places[sum->stack] = 0;
    return 0;
}

/* Spreads evenly over [0, 1), and is the same in every run. */
static double next_fraction(Blender *blender) {
    uint32_t step = UINT32_C(0x9e3779b9); /* 2^32 over the golden ratio */

    return (uint32_t)(++blender->draws * step) / ((double)UINT32_MAX + 1);
}

/*
 * Lays the sums of one state that are below `rare_ns` end to end, and puts evenly spaced points on
 * them. Each keeps an equal share of `all_ns` for each point that it got, so most keep nothing.
 */
static void sample_rare(Blender *blender, unsigned state, uint64_t rare_ns, uint64_t all_ns) {
    uint64_t points = (all_ns - 1) / rare_ns + 1, step_ns = all_ns / points;
    uint64_t point_ns = (uint64_t)(next_fraction(blender) * (double)step_ns), end_ns = 0;

    ARRAY_FOREACH(sum, &blender->sums) {
        if (state_of(blender, sum) != state || sum->length_ns >= rare_ns)
            continue;

        end_ns += TAKE(sum->length_ns, 0);
        for (; points > 0 && point_ns < end_ns; point_ns += step_ns) {
            uint64_t share_ns = --points > 0 ? step_ns : all_ns;

            sum->length_ns += share_ns;
            all_ns -= share_ns;
        }
    }
    blender->has_sampled = true;
}

static void limit_stacks(Blender *blender, unsigned state) {
    uint64_t total_ns = 0, all_rare_ns = 0;
    size_t count = 0;

    ARRAY_FOREACH(sum, &blender->sums)
        if (state_of(blender, sum) == state) {
            total_ns += sum->length_ns;
            count++;
        }
    if (count <= MAX_STACKS)
        return;

    uint64_t rare_ns = total_ns / MAX_STACKS + 1;
    ARRAY_FOREACH(sum, &blender->sums)
        if (state_of(blender, sum) == state && sum->length_ns < rare_ns)
            all_rare_ns += sum->length_ns;
    sample_rare(blender, state, rare_ns, all_rare_ns);
}

static bool is_blended(const Piece *piece) {
    return piece->kind >= PIECE_BLEND_START;
}

/* Writes what stands for the run at `*out`, which does not lie after it, and moves that on. */
static int blend_run(Blender *blender, const Piece *run, size_t count, Piece **out) {
    if (add_up(blender, run, count) < 0)
        return -ENOMEM;

    for (unsigned state = 0; blender->sums.count > MAX_STACKS && state < NO_STATE; state++)
        limit_stacks(blender, state);

    size_t kept = 0;
    ARRAY_FOREACH(sum, &blender->sums)
        if (sum->length_ns > 0)
            blender->sums.items[kept++] = *sum;
    blender->sums.items[0].kind = PIECE_BLEND_START;

    /* Without a gain, the true order is worth more. */
    memmove(*out, kept < count ? blender->sums.items : run, kept * sizeof(Piece));
    *out += kept;
    return 0;
}

static bool is_short(const Piece *piece, uint64_t grain_ns) {
    return is_blended(piece) || piece->length_ns < grain_ns / LONG_PIECES_IN_GRAIN;
}

/* The end of the run that `first` begins at `*time_ns`, which moves there. A blend stays whole. */
static const Piece *end_of_run(const Piece *first, const Piece *end, uint64_t grain_ns,
                               uint64_t *time_ns) {
    uint64_t left_ns = is_short(first, grain_ns) ? grain_ns - *time_ns % grain_ns : 0;
    uint64_t length_ns = first->length_ns;
    const Piece *next = first + 1;

    while (next < end &&
           (next->kind == PIECE_BLEND_REST ||
            (length_ns < left_ns && next->zone == first->zone && is_short(next, grain_ns))))
        length_ns += next++->length_ns;
    *time_ns += length_ns;
    return next;
}

int blend_pieces(Blender *blender, Pieces *pieces, uint64_t from_ns, const uint64_t *grains_ns) {
    Piece *out = pieces->items;

    if (pieces->count == 0)
        return 0;
    while (blender->places.count <= blender->walk->nodes.count)
        if (ARRAY_PUSH(&blender->places, 0) < 0)
            return -ENOMEM;

    for (const Piece *run = pieces->items, *end = run + pieces->count, *next; run < end;
         run = next) {
        next = end_of_run(run, end, grains_ns[run->zone], &from_ns);
        if (next == run + 1)
            *out++ = *run;
        else if (blend_run(blender, run, (size_t)(next - run), &out) < 0)
            return -ENOMEM;
    }
    pieces->count = (size_t)(out - pieces->items);
    return 0;
}
