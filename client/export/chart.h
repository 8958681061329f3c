/*
 * Boils slices down to what a picture can show. Calls too short to see are merged as they come, so
 * a Chart takes bounded memory, and its picture a bounded size, whatever the trace holds.
 */
#pragma once

#include "client/timeline/slice.h"

enum { CHART_MAX_LANES = 32, CHART_MAX_ROWS = 64, CHART_MAX_BOXES = 4000 };

typedef enum BoxKind { BOX_CODE, BOX_STATE, BOX_OFF_CPU, BOX_GAP } BoxKind;

/* A slice or a gap, or a run of short ones. */
typedef struct Box {
    const char *name; /* In a mixed run, one that is prominent. */
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t count;
    uint64_t total_ns;   /* Without the time between the members of a run. */
    uint64_t off_cpu_ns; /* The part of that which was BOX_OFF_CPU. */
    uint64_t longest_ns;
    uint64_t lead_ns; /* By how much `name` outweighs the others. */
    uint8_t kind;     /* BoxKind */
    uint8_t depth;
    bool mixed;
    bool cut; /* Its start or its end was not seen. */
} Box;

typedef ARRAY(Box) Boxes; /* In time order. */

typedef struct Lane {
    Track track;
    Boxes rows[CHART_MAX_ROWS];
    Boxes gaps;
    size_t row_count;
    uint64_t busy_ns;
    bool too_deep;
} Lane;

typedef struct Chart {
    pid_t favoured_tid; /* Keeps its lanes, however idle it is. */
    ARRAY(Lane) lanes;
    size_t lanes_left_out;
    uint64_t from_ns;
    uint64_t to_ns;

    uint64_t grain_ns; /* What is shorter gets merged. */
    size_t box_count;
    Box open[CHART_MAX_ROWS];
    uint64_t off_cpu_since_ns;
} Chart;

#define CHART_INIT ((Chart){.from_ns = UINT64_MAX, .grain_ns = 1})

/* Both return 0 or -ENOMEM. */
int chart_begin_lane(Chart *chart, const Track *track);
int chart_add(Chart *chart, const SliceEvent *slice);

/* Widens the chart to take in this time. */
void chart_include(Chart *chart, uint64_t time_ns);

/* Brings the chart within its limits. */
void chart_finish(Chart *chart);

void chart_clear(Chart *chart);
