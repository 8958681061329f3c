/* A flame chart over time. It has no script and refers to nothing, so it works as an <img>. */
#include <inttypes.h>

#include "client/export/chart.h"
#include "client/export/export.h"
#include "client/export/processes.h"
#include "client/report/text.h"
#include "client/timeline/timeline.h"
#include "common/text.h"

/* In pixels. */
enum {
    WIDTH = 1000,
    MARGIN = 16,
    PLOT_WIDTH = WIDTH - 2 * MARGIN,
    ROW = 18,
    BASELINE = 13, /* Of text, within a row. */
    CELL = 7,      /* A little more than a character takes. */
    PADDING = 4,
    HEADER = 56,
    LANE_HEADER = 26,
};

/* In characters. */
enum { LINE_CELLS = PLOT_WIDTH / CELL, NAME_CELLS = 100, MIN_LABEL_CELLS = 6 };

enum { MAX_TICKS = 10, COLOURS = 10 };

/* Boxes are light with dark text in either scheme, and the picture brings its own background. */
static const char style[] =
    "<style>\n"
    "text{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1f2328}\n"
    "g text{pointer-events:none}g:hover rect{stroke:#1f2328}\n"
    ".page{fill:#fff}.rule{stroke:#e1e4e8}.ink{fill:#1f2328}.dim{fill:#59636e}\n"
    ".head{font-size:15px;font-weight:bold}.lane{font-weight:bold}.end{text-anchor:end}\n"
    ".hit{fill:#cf222e}.edge{stroke:#cf222e;stroke-dasharray:4 3}.flag{fill:#fff;font-weight:bold}\n"
    ".c0{fill:#f9c784}.c1{fill:#a5d6a7}.c2{fill:#90caf9}.c3{fill:#f8b4a6}.c4{fill:#cdb9f0}\n"
    ".c5{fill:#f3e083}.c6{fill:#8edbd2}.c7{fill:#f5b5d6}.c8{fill:#a9e4f5}.c9{fill:#b0bef5}\n"
    ".state{fill:#dcc9b0}.off{fill:#d0d7de}.gap{fill:url(#hatch)}.sparse{opacity:.45}\n"
    "@media(prefers-color-scheme:dark){.page{fill:#0d1117}.rule{stroke:#2a313c}"
    ".ink{fill:#e6edf3}.dim{fill:#9198a1}.off{fill:#8b949e}.edge{stroke:#ff7b72}}\n"
    "</style>\n"
    "<pattern id='hatch' width='6' height='6' patternUnits='userSpaceOnUse' "
    "patternTransform='rotate(45)'><rect width='6' height='6' fill='#ffe3e0'/>"
    "<rect width='2' height='6' fill='#f5a19a'/></pattern>\n";

typedef struct Svg {
    SliceSink sink;
    Trace *trace;
    Output *output;
    Chart chart;
    Verdict verdict; /* For its idle threads, which get no lanes. */
    bool timed;      /* Some track has a clock, so those without one have no place on the axis. */
    bool skipping;   /* The current track is such a one, or is idle. */
    const char *skipped; /* The engine of such a track. */
    bool out_of_memory;
    int y; /* Where the next thing goes. */
} Svg;

_printf_(2, 3) static void put(Svg *svg, const char *format, ...) {
    char text[sizeof(style)];

    FORMAT_ARGUMENTS(text, format);
    svg->out_of_memory |= buffer_append(&svg->output->buffer, text, strlen(text)) < 0;
}

/* Someone else's text, cut to fit. */
static void put_text(Svg *svg, const char *text, int cells) {
    _cleanup_free_ char *printable = text_to_printable(text ?: "");
    const char *at = printable ?: "";
    bool cut = (int)text_fit(at, SIZE_MAX).columns > MAX(cells, 0);

    svg->out_of_memory |= !printable;
    for (const char *end = at + text_fit(at, (size_t)MAX(cells - cut, 0)).bytes; at < end; at++) {
        if (*at == '&' || *at == '<' || *at == '>') {
            put(svg, "%s", *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
        } else if (skip_prefix(at, "\xef\xbf\xbe") || skip_prefix(at, "\xef\xbf\xbf")) {
            put(svg, "\uFFFD"); /* XML forbids these two. */
            at += 2;
        } else {
            put(svg, "%c", *at);
        }
    }
    if (cut)
        put(svg, "\u2026");
}

static QuantityText svg_time(const Svg *svg, uint64_t ns) {
    return format_time(svg->timed && ns > 0 ? TIME_MEASURED : TIME_NONE, ns);
}

static uint64_t span_of(const Chart *chart) {
    return chart->to_ns > chart->from_ns ? chart->to_ns - chart->from_ns : 1;
}

static double x_of(const Chart *chart, uint64_t time_ns) {
    uint64_t offset_ns = MIN(time_ns - MIN(time_ns, chart->from_ns), span_of(chart));

    return MARGIN + PLOT_WIDTH * (double)offset_ns / (double)span_of(chart);
}

/* By name, so that a function has the same colour in every picture. */
static void put_class(Svg *svg, const Box *box) {
    static const char *const classes[] = {
        [BOX_STATE] = "state", [BOX_OFF_CPU] = "off", [BOX_GAP] = "gap"};
    uint32_t hash = 0;

    if (box->kind != BOX_CODE) {
        put(svg, "%s", classes[box->kind]);
        return;
    }
    for (const char *at = box->name; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    put(svg, "c%" PRIu32, hash % COLOURS);
}

static void put_title(Svg *svg, const Lane *lane, const Box *box) {
    TimeQuality quality = lane->track.time_quality;

    put(svg, "<title>%s", box->kind == BOX_GAP ? "gap: " : "");
    put_text(svg, box->name, NAME_CELLS);
    put(svg, "%s\n", box->mixed ? " and others" : "");
    if (box->count > 1)
        put(svg, "%" PRIu64 " short ones, together ", box->count);
    else if (box->cut)
        put(svg, "seen for ");
    put(svg, "%s, from %s", svg_time(svg, box->total_ns).text,
        svg_time(svg, box->from_ns - svg->chart.from_ns).text);
    if (quality != TIME_MEASURED)
        put(svg, " (%s)", time_quality_name(quality));
    put(svg, "</title>");
}

/* The name, and where there is room, how long it took or how many there are. */
static void put_label(Svg *svg, const Lane *lane, const Box *box, int cells) {
    bool estimated = lane->track.time_quality == TIME_SAMPLED && box->kind != BOX_OFF_CPU;
    char detail[48];

    if (box->count == 1)
        snprintf(detail, sizeof(detail), " %s%s", estimated ? "~" : "",
                 svg_time(svg, box->total_ns).text);
    else if (box->mixed)
        snprintf(detail, sizeof(detail), " and others");
    else
        snprintf(detail, sizeof(detail), " \u00d7%" PRIu64, box->count);

    ShortName buffer;
    const char *name = box->kind == BOX_GAP ? "gap" : name_shorten(box->name, NULL, &buffer);
    put_text(svg, name, MIN(cells, NAME_CELLS));
    if (text_width(name) + text_width(detail) <= (size_t)cells)
        put(svg, "%s", detail);
}

static void put_box(Svg *svg, const Lane *lane, const Box *box) {
    uint64_t filled_ns = box->total_ns - (box->kind == BOX_OFF_CPU ? 0 : box->off_cpu_ns);
    bool gap = box->kind == BOX_GAP, sparse = filled_ns < (box->to_ns - box->from_ns) / 2;
    double x = x_of(&svg->chart, box->from_ns), width = x_of(&svg->chart, box->to_ns) - x;
    int y = svg->y + box->depth * ROW, rows = gap ? (int)lane->row_count - box->depth : 1;
    int cells = (int)(width - PADDING) / CELL;

    put(svg, "<g>");
    put_title(svg, lane, box);
    put(svg, "<rect class='");
    put_class(svg, box);
    put(svg, "%s' x='%.1f' y='%d' width='%.1f' height='%d'/>", sparse && !gap ? " sparse" : "", x,
        y, MAX(width - 0.5, gap ? 2 : 0.5), rows * ROW - 1);
    if (cells >= MIN_LABEL_CELLS) {
        put(svg, "<text%s x='%.1f' y='%d'>", sparse && !gap ? " class='ink'" : "", x + PADDING,
            y + BASELINE);
        put_label(svg, lane, box, cells);
        put(svg, "</text>");
    }
    put(svg, "</g>\n");
}

/* Its title if it has one, since that tells more than its name. */
static void put_process(Svg *svg, const TraceThread *thread) {
    TimeWindow window = {svg->chart.from_ns, svg->chart.to_ns};
    const char *name =
        process_title_of(svg->trace, thread, window) ?: process_name_of(svg->trace, thread);

    put(svg, "of ");
    put_text(svg, name, NAME_CELLS * 3 / 5);
    put(svg, " (pid %d), ", thread->pid);
}

static void put_lane(Svg *svg, const Lane *lane) {
    static const char *const caveats[] = {
        [TIME_MEASURED] = "",
        [TIME_COARSE] = ", coarse times",
        [TIME_SAMPLED] = ", times estimated from samples",
        [TIME_ENTRIES] = ", ends of calls inferred",
        [TIME_NONE] = ", no clock: the axis counts events",
    };
    const ManifestThread *thread = lane->track.thread->info;

    svg->y += LANE_HEADER;
    put(svg, "<text class='dim' x='%d' y='%d'><tspan class='ink lane'>", MARGIN, svg->y - 6);
    put_text(svg, thread->name ?: "thread", NAME_CELLS / 4);
    put(svg, " %d</tspan> ", thread->tid);
    if (svg->trace->processes.count > 1)
        put_process(svg, lane->track.thread);
    put(svg, "%s%s", lane->track.engine, caveats[lane->track.time_quality]);
    if (lane->too_deep)
        put(svg, ", the outer %d levels only", CHART_MAX_ROWS);
    if (thread->tid == svg->chart.favoured_tid)
        put(svg, ", <tspan class='ink lane'>fired the trigger</tspan>");
    put(svg, "</text>\n");

    for (size_t i = 0; i < lane->row_count; i++)
        ARRAY_FOREACH(box, &lane->rows[i])
            put_box(svg, lane, box);
    ARRAY_FOREACH(gap, &lane->gaps)
        put_box(svg, lane, gap);
    svg->y += (int)lane->row_count * ROW;
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t tick_step(uint64_t span) {
    uint64_t power = 1, least = span / MAX_TICKS;

    while (power * 10 <= least)
        power *= 10;
    return least < power       ? power
           : least < 2 * power ? 2 * power
           : least < 5 * power ? 5 * power
                               : 10 * power;
}

static void put_axis(Svg *svg, int bottom) {
    uint64_t span = span_of(&svg->chart), step = tick_step(span);

    for (uint64_t i = 0; i <= span / step; i++) {
        QuantityText label = svg_time(svg, i * step);
        double x = x_of(&svg->chart, svg->chart.from_ns + i * step);

        put(svg, "<path class='rule' d='M%.1f %dV%d'/>", x, svg->y, bottom);
        if (x + (double)(strlen(label.text) * CELL) < WIDTH - PADDING)
            put(svg, "<text class='dim' x='%.1f' y='%d'>%s</text>\n", x + PADDING,
                svg->y + BASELINE, label.text);
    }
    svg->y += ROW;
}

static uint64_t start_of(const ManifestTrigger *hit) {
    return hit->start_ns > 0 ? MIN(hit->start_ns, hit->time_ns) : hit->time_ns;
}

static bool shows_trigger(const Svg *svg) {
    const ManifestTrigger *hit = &svg->trace->manifest.trigger;

    return hit->kind != TRIGGER_NONE && svg->timed && start_of(hit) <= svg->chart.to_ns &&
           hit->time_ns >= svg->chart.from_ns;
}

/* A bar over a slow call, or a pin at any other hit, with lines down through the lanes. */
static void put_trigger(Svg *svg, int y, int bottom) {
    const Manifest *manifest = &svg->trace->manifest;
    const ManifestTrigger *hit = &manifest->trigger;
    double left = x_of(&svg->chart, start_of(hit)), right = x_of(&svg->chart, hit->time_ns);
    int cells = (int)(right - left - PADDING) / CELL;

    put(svg, "<g id='trigger'><title>trigger: ");
    put_text(svg, manifest->reason, LINE_CELLS);
    put(svg, "</title><rect class='hit' x='%.1f' y='%d' width='%.1f' height='%d'/>", left - 1, y,
        right - left + 2, ROW - 1);
    if (start_of(hit) >= svg->chart.from_ns && start_of(hit) < hit->time_ns)
        put(svg, "<path class='edge' d='M%.1f %dV%d'/>", left, y, bottom);
    if (hit->time_ns <= svg->chart.to_ns)
        put(svg, "<path class='edge' d='M%.1f %dV%d'/>", right, y, bottom);

    if (cells >= 20) {
        put(svg, "<text class='flag' x='%.1f' y='%d'>trigger: ", left + PADDING, y + BASELINE);
        put_text(svg, hit->function ?: manifest->reason, cells - (int)strlen("trigger: "));
    } else if (left > WIDTH / 2.0) {
        put(svg, "<text class='ink lane end' x='%.1f' y='%d'>trigger", left - PADDING,
            y + BASELINE);
    } else {
        put(svg, "<text class='ink lane' x='%.1f' y='%d'>trigger", right + PADDING, y + BASELINE);
    }
    put(svg, "</text></g>\n");
}

static void put_header(Svg *svg) {
    const Manifest *manifest = &svg->trace->manifest;

    put(svg, "<text class='ink head' x='%d' y='26'>", MARGIN);
    put_text(svg, manifest->process.name ?: "Timeline", NAME_CELLS / 5);
    if (manifest->reason) {
        put(svg, ": ");
        put_text(svg, manifest->reason, NAME_CELLS - NAME_CELLS / 5);
    }
    put(svg, "</text>\n<text class='dim' x='%d' y='44'>", MARGIN);
    if (svg->chart.lanes.count == 0)
        put(svg, "No calls");
    else
        put(svg, "%s%s", svg_time(svg, span_of(&svg->chart)).text, svg->timed ? "" : " events");
    if (svg->trace->processes.count > 1)
        put(svg, " of %zu processes", svg->trace->processes.count);
    else if (manifest->process.pid > 0)
        put(svg, " of pid %d", manifest->process.pid);
    if (manifest->host.name) {
        put(svg, " on ");
        put_text(svg, manifest->host.name, NAME_CELLS / 2);
    }
    if (manifest->frozen_at.realtime_ns > 0)
        put(svg, ", recorded %s", format_utc(manifest->frozen_at.realtime_ns).text);
    put(svg, "</text>\n");
    svg->y = HEADER;
}

static void put_idle_threads(Svg *svg) {
    size_t count = svg->verdict.idle_tids.count;

    svg->y += LANE_HEADER;
    put(svg,
        "<text class='dim' x='%d' y='%d'><tspan class='ink lane'>%zu idle thread%s</tspan> only waited for work; --thread draws any</text>\n",
        MARGIN, svg->y - 6, count, plural(count));
}

static void put_legend(Svg *svg) {
    static const char *const keys[][2] = {
        {"c2", "a call, or \u00d7N short ones"},
        {"c2 sparse", "scattered short calls"},
        {"off", "off the CPU"},
        {"gap", "gap in the trace"},
    };
    int x = MARGIN, y = svg->y + ROW;

    for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
        put(svg, "<rect class='%s' x='%d' y='%d' width='14' height='11'/>", keys[i][0], x, y);
        put(svg, "<text class='dim' x='%d' y='%d'>%s</text>\n", x + 20, y + 10, keys[i][1]);
        x += 30 + CELL * (int)strlen(keys[i][1]);
    }
    if (svg->chart.lanes_left_out > 0)
        put(svg, "<text class='ink end' x='%d' y='%d'>idler lanes left out: %zu</text>\n",
            WIDTH - MARGIN, y + 10, svg->chart.lanes_left_out);
}

static void put_picture(Svg *svg) {
    int bottom = HEADER + ROW + (shows_trigger(svg) ? ROW : 0);

    ARRAY_FOREACH(lane, &svg->chart.lanes)
        bottom += LANE_HEADER + (int)lane->row_count * ROW;

    bool has_idle = svg->verdict.idle_tids.count > 0;
    int height = bottom + (has_idle ? LANE_HEADER : 0) + 2 * ROW + CELL;
    put(svg,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'>\n",
        WIDTH, height, WIDTH, height);
    put(svg, "%s", style);
    put(svg, "<rect class='page' width='%d' height='%d' rx='6'/>\n", WIDTH, height);
    put_header(svg);
    if (svg->chart.lanes.count > 0)
        put_axis(svg, bottom);

    int trigger_y = svg->y;
    svg->y += shows_trigger(svg) ? ROW : 0;
    ARRAY_FOREACH(lane, &svg->chart.lanes)
        put_lane(svg, lane);
    if (shows_trigger(svg))
        put_trigger(svg, trigger_y, bottom);
    if (has_idle)
        put_idle_threads(svg);
    put_legend(svg);
    put(svg, "</svg>\n");
}

#define SKIPPED_FORMAT \
    "the %s engine had no clock, and is not in the picture; --engine %s draws it alone"

static int warn_of_omissions(const Svg *svg) {
    Strings *warnings = &svg->trace->warnings;

    if (svg->skipped && strings_add(warnings, SKIPPED_FORMAT, svg->skipped, svg->skipped) < 0)
        return -ENOMEM;
    if (svg->chart.lanes_left_out == 0)
        return 0;
    return strings_add(warnings,
                       "the picture has the %d busiest of %zu lanes; --thread chooses others",
                       CHART_MAX_LANES, CHART_MAX_LANES + svg->chart.lanes_left_out);
}

static int finish(SliceSink *sink, Error *error) {
    Svg *svg = CONTAINER_OF(sink, Svg, sink);
    const ManifestTrigger *hit = &svg->trace->manifest.trigger;

    /* An exit, say, comes a little after the last call. */
    if (hit->kind != TRIGGER_NONE && svg->timed && svg->chart.to_ns > 0 &&
        hit->time_ns > svg->chart.to_ns && svg->trace->options.to.anchor == NOT_GIVEN)
        chart_include(&svg->chart, hit->time_ns);

    chart_finish(&svg->chart);
    put_picture(svg);
    return svg->out_of_memory || warn_of_omissions(svg) < 0 ? error_oom(error) : 0;
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Svg *svg = CONTAINER_OF(sink, Svg, sink);

    svg->timed |= track->time_quality != TIME_NONE;
    svg->skipping = svg->timed && track->time_quality == TIME_NONE;
    svg->skipped = svg->skipping ? track->engine : svg->skipped;
    svg->skipping |= verdict_is_idle(&svg->verdict, track->thread->info->tid);
    return chart_begin_lane(&svg->chart, track) < 0 ? error_oom(error) : 0;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Svg *svg = CONTAINER_OF(sink, Svg, sink);

    for (size_t i = 0; i < count && !svg->skipping; i++)
        if (chart_add(&svg->chart, &slices[i]) < 0)
            return error_oom(error);
    return 0;
}

static void svg_free(SliceSink *sink) {
    Svg *svg = CONTAINER_OF(sink, Svg, sink);

    chart_clear(&svg->chart);
    verdict_clear(&svg->verdict);
    free(svg);
}

int svg_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    _cleanup_(array_clear) Tracks tracks = {0};
    Svg *svg = timeline_list_tracks(trace, &tracks) < 0 ? NULL : malloc(sizeof(*svg));
    if (!svg)
        return -ENOMEM;

    *svg = (Svg){{begin_track, write_slices, finish, svg_free}, trace, output, CHART_INIT};
    svg->chart.favoured_tid = trace->manifest.trigger.tid ?: -1;
    ARRAY_FOREACH(track, &tracks)
        svg->timed |= track->time_quality != TIME_NONE;
    if (verdict_find(trace, &svg->verdict) < 0) {
        svg_free(&svg->sink);
        return -ENOMEM;
    }
    *ret = &svg->sink;
    return 0;
}
