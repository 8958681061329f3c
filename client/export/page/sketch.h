/*
 * The timeline as the page holds it: a lane of pieces (blend.h) for each track, and no more of
 * them than a limit, whatever the trace holds. It is coarsened while the slices come, so it takes
 * bounded memory too. Each zone has a grain of its own, which leaves most detail to the highlights.
 */
#pragma once

#include "client/export/page/blend.h"
#include "client/export/page/highlights.h"

typedef enum Zone {
    ZONE_PINNED, /* In and around the thread's own pins. */
    ZONE_LEAD,   /* In and around the first highlight, on any other thread. */
    ZONE_REST,
    ZONES,
} Zone;

typedef struct SketchLane {
    Track track;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t cpu_ns;
    bool is_pinned;
    Pieces pieces;
} SketchLane;

typedef struct Sketch {
    SliceSink sink;
    StackWalk walk;
    Blender blender;
    const Highlights *highlights;

    ARRAY(SketchLane) lanes;
    size_t lanes_left_out;
    bool has_clock;       /* Some track has one, so those without have no place on the axis. */
    const char *left_out; /* The engine of such a track. */

    size_t piece_limit;
    size_t piece_count;
    uint64_t grains_ns[ZONES];
    bool is_skipping;   /* The current track. */
    TimeWindows pinned; /* Its ZONE_PINNED. */
} Sketch;

/* `sketch` starts out zeroed, and is to be cleared even after a failure. 0 or -ENOMEM. */
int sketch_init(Sketch *sketch, Trace *trace, const Highlights *highlights);
void sketch_clear(Sketch *sketch);

/* Once finished: gives up a third of its pieces. 1, or 0 if it has too few, or -ENOMEM. */
int sketch_shrink(Sketch *sketch);

/* The length of the zone's longest blend. 0 if it has lost no detail. */
uint64_t sketch_longest_blend_ns(const Sketch *sketch, Zone zone);
