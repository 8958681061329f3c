#include "client/export/chart.h"

#include "client/report/profile.h"

enum {
    GRAINS_ACROSS = 200, /* At most: narrower boxes would make a bar code. */
    GRAINS_IN_MIXED_RUN = 4,
    MAX_HELD_BOXES = 16 * CHART_MAX_BOXES,
};

_Static_assert(CHART_MAX_BOXES > (CHART_MAX_LANES + 1) * (CHART_MAX_ROWS + 1),
               "coarsening can go no further than one box for each row");

/* Mixed runs stay narrow, so that a change in what a thread does still shows where it happened. */
static bool may_merge(const Box *run, const Box *next, uint64_t grain_ns) {
    return run->longest_ns < grain_ns && next->longest_ns < grain_ns &&
           next->from_ns - MIN(run->to_ns, next->from_ns) < grain_ns &&
           (run->name == next->name ||
            (next->to_ns - run->from_ns) / GRAINS_IN_MIXED_RUN < grain_ns);
}

/* The name goes by a weighted majority vote, which needs no table of the candidates. */
static void merge(Box *run, const Box *next) {
    run->mixed |= next->mixed || next->name != run->name;
    if (next->name == run->name) {
        run->lead_ns += next->lead_ns;
    } else if (next->lead_ns <= run->lead_ns) {
        run->lead_ns -= next->lead_ns;
    } else {
        run->lead_ns = next->lead_ns - run->lead_ns;
        run->name = next->name;
        run->kind = next->kind;
    }
    run->to_ns = MAX(run->to_ns, next->to_ns);
    run->count += next->count;
    run->total_ns += next->total_ns;
    run->off_cpu_ns += next->off_cpu_ns;
    run->longest_ns = MAX(run->longest_ns, next->longest_ns);
    run->depth = MIN(run->depth, next->depth);
}

/* Returns how many are left. */
static size_t coarsen_row(Boxes *row, uint64_t grain_ns) {
    size_t kept = 0;

    ARRAY_FOREACH(box, row)
        if (kept > 0 && (may_merge(&row->items[kept - 1], box, grain_ns) || grain_ns == UINT64_MAX))
            merge(&row->items[kept - 1], box);
        else
            row->items[kept++] = *box;

    Box *smaller = kept > 0 ? reallocarray(row->items, kept, sizeof(Box)) : NULL;
    if (smaller)
        *row = (Boxes){smaller, .capacity = kept};
    return row->count = kept;
}

static void coarsen(Chart *chart, size_t limit) {
    for (;;) {
        chart->box_count = 0;
        ARRAY_FOREACH(lane, &chart->lanes) {
            chart->box_count += coarsen_row(&lane->gaps, chart->grain_ns);
            for (size_t i = 0; i < lane->row_count; i++)
                chart->box_count += coarsen_row(&lane->rows[i], chart->grain_ns);
        }
        if (chart->box_count <= limit)
            return;
        chart->grain_ns += MIN(chart->grain_ns / 2 + 1, UINT64_MAX - chart->grain_ns);
    }
}

void chart_include(Chart *chart, uint64_t time_ns) {
    chart->from_ns = MIN(chart->from_ns, time_ns);
    chart->to_ns = MAX(chart->to_ns, time_ns);
    chart->grain_ns = MAX(chart->grain_ns, (chart->to_ns - chart->from_ns) / GRAINS_ACROSS);
}

static int add_box(Chart *chart, Boxes *row, Box box, uint64_t to_ns) {
    box.to_ns = to_ns;
    box.count = 1;
    box.total_ns = box.longest_ns = to_ns - box.from_ns;
    box.off_cpu_ns = box.kind == BOX_OFF_CPU ? box.total_ns : 0;
    box.lead_ns = box.total_ns - box.off_cpu_ns; /* A run is named for its work, not its waits. */
    chart_include(chart, to_ns);

    if (row->count > 0 && may_merge(&row->items[row->count - 1], &box, chart->grain_ns)) {
        merge(&row->items[row->count - 1], &box);
        return 0;
    }
    if (ARRAY_PUSH(row, box) < 0)
        return -ENOMEM;
    if (++chart->box_count > MAX_HELD_BOXES)
        coarsen(chart, MAX_HELD_BOXES / 2);
    return 0;
}

static bool is_cut(const SliceEvent *slice) {
    return slice->evidence == SEEN_INFERRED || slice->evidence == SEEN_CLIPPED;
}

static bool is_not_work(const Symbol *symbol) {
    return symbol_is_off_cpu(symbol) || symbol_is_unknown(symbol);
}

static void begin_slice(Chart *chart, Lane *lane, const SliceEvent *slice) {
    BoxKind kind = slice->symbol->kind != SYMBOL_STATE ? BOX_CODE
                   : symbol_is_off_cpu(slice->symbol)  ? BOX_OFF_CPU
                                                       : BOX_STATE;

    if (is_not_work(slice->symbol))
        chart->off_cpu_since_ns = slice->time_ns;
    if (slice->depth >= CHART_MAX_ROWS) {
        lane->too_deep = true;
        return;
    }
    if (slice->time_ns < chart->from_ns)
        chart_include(chart, slice->time_ns);
    lane->row_count = MAX(lane->row_count, slice->depth + 1);
    chart->open[slice->depth] = (Box){slice->symbol->name, slice->time_ns, .kind = kind,
                                      .depth = (uint8_t)slice->depth, .cut = is_cut(slice)};
}

static int end_slice(Chart *chart, Lane *lane, const SliceEvent *slice) {
    if (is_not_work(slice->symbol))
        lane->busy_ns -= slice->time_ns - chart->off_cpu_since_ns;
    if (slice->depth >= CHART_MAX_ROWS)
        return 0;

    Box *box = &chart->open[slice->depth];
    if (slice->depth == 0)
        lane->busy_ns += slice->time_ns - box->from_ns;
    box->cut |= is_cut(slice);
    return add_box(chart, &lane->rows[slice->depth], *box, slice->time_ns);
}

static int add_gap(Chart *chart, Lane *lane, const SliceEvent *slice) {
    Box gap = {slice->cause, slice->time_ns, .kind = BOX_GAP,
               .depth = (uint8_t)MIN(slice->depth, CHART_MAX_ROWS - 1)};

    chart_include(chart, slice->time_ns);
    lane->row_count = MAX(lane->row_count, gap.depth + 1U);
    return add_box(chart, &lane->gaps, gap, slice->until_ns);
}

static int add_total(Chart *chart, Lane *lane, const SliceEvent *slice) {
    uint32_t depth = slice->depth + 1;

    if (depth >= CHART_MAX_ROWS)
        return 0;

    Box total = {TOTAL_NAME, slice->time_ns, .kind = BOX_STATE, .depth = (uint8_t)depth};
    lane->row_count = MAX(lane->row_count, depth + 1);
    return add_box(chart, &lane->rows[depth], total, slice->until_ns);
}

int chart_add(Chart *chart, const SliceEvent *slice) {
    Lane *lane = &chart->lanes.items[chart->lanes.count - 1];

    if (slice->kind == SLICE_BEGIN)
        begin_slice(chart, lane, slice);
    else if (slice->kind == SLICE_END)
        return end_slice(chart, lane, slice);
    else if (slice->kind == SLICE_TOTAL)
        return add_total(chart, lane, slice);
    else if (slice->kind == SLICE_GAP)
        return add_gap(chart, lane, slice);
    return 0;
}

static void lane_clear(Lane *lane) {
    for (size_t i = 0; i < lane->row_count; i++)
        array_clear(&lane->rows[i]);
    array_clear(&lane->gaps);
}

static uint64_t worth_of(const Chart *chart, const Lane *lane) {
    return lane->track.thread->info->tid == chart->favoured_tid ? UINT64_MAX : lane->busy_ns;
}

/* Drops the latest lane if it is empty, or the idlest if there is one too many. */
static void end_lane(Chart *chart) {
    if (chart->lanes.count > 0 && chart->lanes.items[chart->lanes.count - 1].row_count == 0)
        chart->lanes.count--;
    if (chart->lanes.count <= CHART_MAX_LANES)
        return;

    Lane *idlest = chart->lanes.items;
    ARRAY_FOREACH(lane, &chart->lanes)
        if (worth_of(chart, lane) <= worth_of(chart, idlest))
            idlest = lane;
    lane_clear(idlest);
    ARRAY_REMOVE(&chart->lanes, (size_t)(idlest - chart->lanes.items), 1);
    chart->lanes_left_out++;
}

int chart_begin_lane(Chart *chart, const Track *track) {
    end_lane(chart);
    return ARRAY_PUSH(&chart->lanes, (Lane){*track});
}

void chart_finish(Chart *chart) {
    end_lane(chart);
    coarsen(chart, CHART_MAX_BOXES);
}

void chart_clear(Chart *chart) {
    ARRAY_CLEAR_WITH(&chart->lanes, lane_clear);
}
