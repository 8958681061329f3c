#include "client/export/page/sketch.h"

#include "client/timeline/timeline.h"

enum {
    MAX_PIECES = 300000, /* Each takes about a dozen bytes of the page. */
    MIN_PIECES = 100,
    HELD_PER_KEPT = 3, /* Coarsening goes through all pieces, so it waits for many new ones. */
    MAX_LANES = 1000,
    MIN_PIECES_PER_LANE = 64,
    MAX_FRAMES = 128,
    MAX_STACKS = 500000,
    MOMENT_MARGIN_NS = 10 * NS_PER_MS,
};

/* With as much again on either side, which is what the page first shows of a highlight. */
static TimeWindow with_margins(TimeWindow window) {
    uint64_t margin_ns = window.to_ns - window.from_ns ?: MOMENT_MARGIN_NS;

    return (TimeWindow){window.from_ns - MIN(margin_ns, window.from_ns),
                        window.to_ns + MIN(margin_ns, UINT64_MAX - window.to_ns)};
}

static bool overlap(TimeWindow a, TimeWindow b) {
    return a.from_ns < b.to_ns && b.from_ns < a.to_ns;
}

static Zone zone_of(const Sketch *sketch, TimeWindow window) {
    const Highlights *highlights = sketch->highlights;

    if (ARRAY_FIND(pinned, &sketch->pinned, overlap(*pinned, window)))
        return ZONE_PINNED;
    if (highlights->count > 0 && overlap(with_margins(highlights->items[0].window), window))
        return ZONE_LEAD;
    return ZONE_REST;
}

/* Blends at the present grains, and counts the pieces that are left in each zone. */
static int blend_lanes(Sketch *sketch, size_t counts[ZONES]) {
    sketch->piece_count = 0;
    ARRAY_FOREACH(lane, &sketch->lanes) {
        Pieces *pieces = &lane->pieces;

        if (blend_pieces(&sketch->blender, pieces, lane->from_ns, sketch->grains_ns) < 0)
            return -ENOMEM;
        ARRAY_FOREACH(piece, pieces)
            counts[piece->zone]++;
        sketch->piece_count += pieces->count;

        /* Or each lane would keep the memory that it took while it was the latest. */
        bool is_over = lane < sketch->lanes.items + sketch->lanes.count - 1;
        Piece *smaller = is_over && pieces->count > 0 && pieces->count < pieces->capacity / 2
                             ? reallocarray(pieces->items, pieces->count, sizeof(Piece))
                             : NULL;
        if (smaller)
            *pieces = (Pieces){smaller, pieces->count, pieces->count};
    }
    return 0;
}

/* Doubles the grain of the fullest zone until the pieces fit, or no grain can grow. */
static int coarsen(Sketch *sketch) {
    while (sketch->piece_count > sketch->piece_limit) {
        size_t counts[ZONES] = {0};
        Zone fullest = ZONES;

        if (blend_lanes(sketch, counts) < 0)
            return -ENOMEM;

        counts[ZONE_REST] /= 2; /* It may have half of the room, and the others a quarter each. */
        for (Zone zone = 0; zone < ZONES; zone++)
            if (sketch->grains_ns[zone] <= UINT64_MAX / 2 &&
                (fullest == ZONES || counts[zone] > counts[fullest]))
                fullest = zone;
        if (fullest == ZONES || sketch->piece_count <= sketch->piece_limit)
            break;
        sketch->grains_ns[fullest] *= 2;
    }
    return 0;
}

static int add_piece(Sketch *sketch, SketchLane *lane, Piece piece) {
    Piece *last = lane->pieces.count > 0 ? &lane->pieces.items[lane->pieces.count - 1] : NULL;

    piece.zone = zone_of(sketch, (TimeWindow){lane->to_ns, lane->to_ns + piece.length_ns});
    lane->to_ns += piece.length_ns;
    if (last && last->stack == piece.stack && last->kind == piece.kind) {
        last->length_ns += piece.length_ns;
        return 0;
    }
    if (ARRAY_PUSH(&lane->pieces, piece) < 0)
        return -ENOMEM;
    return ++sketch->piece_count > HELD_PER_KEPT * sketch->piece_limit ? coarsen(sketch) : 0;
}

static int add_stay(StackWalk *walk, const Stay *stay) {
    Sketch *sketch = CONTAINER_OF(walk, Sketch, walk);
    SketchLane *lane = &sketch->lanes.items[sketch->lanes.count - 1];

    if (lane->pieces.count == 0)
        lane->from_ns = lane->to_ns = stay->from_ns;
    if (stay->from_ns > lane->to_ns &&
        add_piece(sketch, lane, (Piece){stay->from_ns - lane->to_ns}) < 0)
        return -ENOMEM;
    if (stay->to_ns <= lane->to_ns)
        return 0;

    Piece piece = {stay->to_ns - lane->to_ns, stay->stack->id,
                   stay->is_total ? PIECE_TOTAL : PIECE_EXACT};
    if (stay->stack->state == STACK_RUNNING)
        lane->cpu_ns += piece.length_ns;
    return add_piece(sketch, lane, piece);
}

static bool matters_less(const SketchLane *a, const SketchLane *b) {
    return (COMPARE(a->is_pinned, b->is_pinned) ?: COMPARE(a->cpu_ns, b->cpu_ns)) <= 0;
}

/* Drops the latest lane if it has nothing to show, and the idlest while there are too many. */
static void limit_lanes(Sketch *sketch) {
    size_t limit = MIN(sketch->piece_limit / MIN_PIECES_PER_LANE, (size_t)MAX_LANES);
    SketchLane *lanes = sketch->lanes.items;

    if (sketch->lanes.count > 0 && lanes[sketch->lanes.count - 1].pieces.count == 0 &&
        !lanes[sketch->lanes.count - 1].is_pinned)
        sketch->lanes.count--;

    while (sketch->lanes.count > MAX(limit, 1)) {
        SketchLane *idlest = lanes;

        ARRAY_FOREACH(lane, &sketch->lanes)
            if (matters_less(lane, idlest))
                idlest = lane;
        sketch->piece_count -= idlest->pieces.count;
        array_clear(&idlest->pieces);
        ARRAY_REMOVE(&sketch->lanes, (size_t)(idlest - lanes), 1);
        sketch->lanes_left_out++;
    }
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Sketch *sketch = CONTAINER_OF(sink, Sketch, sink);

    sketch->is_skipping = sketch->has_clock && track->time_quality == TIME_NONE;
    if (sketch->is_skipping) {
        sketch->left_out = track->engine;
        return 0;
    }

    sketch->pinned.count = 0;
    ARRAY_FOREACH(highlight, sketch->highlights)
        ARRAY_FOREACH(pin, &highlight->pins)
            if (pin->tid == track->thread->info->tid &&
                ARRAY_PUSH(&sketch->pinned, with_margins(pin->window)) < 0)
                return error_oom(error);

    SketchLane lane = {*track, .is_pinned = sketch->pinned.count > 0};
    limit_lanes(sketch);
    return ARRAY_PUSH(&sketch->lanes, lane) < 0 ? error_oom(error) : 0;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Sketch *sketch = CONTAINER_OF(sink, Sketch, sink);

    if (sketch->is_skipping)
        return 0;
    return stack_walk_add(&sketch->walk, slices, count) < 0 ? error_oom(error) : 0;
}

static int finish(SliceSink *sink, Error *error) {
    Sketch *sketch = CONTAINER_OF(sink, Sketch, sink);

    limit_lanes(sketch);
    return coarsen(sketch) < 0 ? error_oom(error) : 0;
}

int sketch_init(Sketch *sketch, Trace *trace, const Highlights *highlights) {
    _cleanup_(array_clear) Tracks tracks = {0};

    *sketch = (Sketch){
        .sink = {begin_track, write_slices, finish, .ignores_addresses = true},
        .walk = {add_stay, .max_frames = MAX_FRAMES, .max_nodes = MAX_STACKS},
        .blender = {&sketch->walk},
        .highlights = highlights,
        .piece_limit = MAX_PIECES,
        .grains_ns = {1, 1, 1},
    };
    if (timeline_list_tracks(trace, &tracks) < 0)
        return -ENOMEM;

    sketch->has_clock =
        tracks.count == 0 || ARRAY_FIND(track, &tracks, track->time_quality != TIME_NONE);
    return stack_walk_init(&sketch->walk, trace->symbols);
}

void sketch_clear(Sketch *sketch) {
    ARRAY_FOREACH(lane, &sketch->lanes)
        array_clear(&lane->pieces);
    array_clear(&sketch->lanes);
    array_clear(&sketch->pinned);
    blender_clear(&sketch->blender);
    stack_walk_clear(&sketch->walk);
}

int sketch_shrink(Sketch *sketch) {
    size_t limit = MIN(sketch->piece_count, sketch->piece_limit);

    if (limit < MIN_PIECES)
        return 0;

    sketch->piece_limit = limit - limit / 3;
    limit_lanes(sketch);
    return coarsen(sketch) < 0 ? -ENOMEM : 1;
}

uint64_t sketch_longest_blend_ns(const Sketch *sketch, Zone zone) {
    uint64_t longest_ns = 0, length_ns = 0;

    ARRAY_FOREACH(lane, &sketch->lanes)
        ARRAY_FOREACH(piece, &lane->pieces)
            if (piece->zone == zone && piece->kind >= PIECE_BLEND_START) {
                length_ns = piece->length_ns + (piece->kind == PIECE_BLEND_REST ? length_ns : 0);
                longest_ns = MAX(longest_ns, length_ns);
            }
    return longest_ns;
}
