#include <inttypes.h>

#include "client/report/text.h"
#include "client/timeline/decoder.h"
#include "common/text.h"

enum { SHOWN_LOSSES = 3, SHOWN_OFF = 3 };

static void print_labels(Screen *screen, const Manifest *manifest) {
    ARRAY_FOREACH(label, &manifest->labels)
        print_field(screen, label == manifest->labels.items ? "Labels" : "", STYLE_PLAIN, "%s=%s",
                    label->key, label->value);
}

/* How far back every thread reaches in this engine's data. 0 if all are whole, or it is unknown. */
static uint64_t covered_for_all_ns(const Trace *trace, const EngineTotals *engine) {
    if (!trace_has_history(trace))
        return trace->manifest.covered_ns;

    /* The manifest's figure is that of the engine which reaches furthest. */
    for (const DecoderType *const *decoder = trace->decoders; *decoder; decoder++)
        if (streq((*decoder)->engine, engine->name) && (*decoder)->files[0].name)
            return trace_wrapped_coverage_ns(trace, (*decoder)->files[0].name);
    return 0;
}

static void put_frequency(Screen *screen, const Trace *trace) {
    uint32_t lowest = UINT32_MAX, highest = 0;

    ARRAY_FOREACH(process, &trace->processes) {
        lowest = MIN(lowest, process->manifest->sample.frequency ?: UINT32_MAX);
        highest = MAX(highest, process->manifest->sample.frequency);
    }
    put_more(screen, " at ");
    if (lowest < highest)
        put_more(screen, "%" PRIu32 " to ", lowest);
    put_more(screen, "%" PRIu32 " Hz", highest);
}

static void print_coverage(Screen *screen, const Trace *trace, const EngineTotals *engine) {
    static const char *const caveats[] = {
        [TIME_MEASURED] = "times are measured",
        [TIME_COARSE] = "times are coarse, so short calls may show none",
        [TIME_SAMPLED] = "times are estimated from samples",
        [TIME_ENTRIES] = "only entries are timed, and the ends of calls are inferred",
        [TIME_NONE] = "there is no clock, so times only count events",
    };
    uint64_t span_ns = engine->to_ns - engine->from_ns;
    uint64_t for_all_ns = covered_for_all_ns(trace, engine);

    put_field(screen, "Engine", STYLE_PLAIN, "%s", engine->name);
    if (engine->time_quality == TIME_SAMPLED)
        put_frequency(screen, trace);
    put_more(screen, "; %s", caveats[engine->time_quality]);
    screen_end_line(screen);
    if (engine->time_quality == TIME_NONE)
        return;

    put_field(screen, "Covers", STYLE_PLAIN, "%s", format_duration(span_ns).text);
    if (for_all_ns > 0 && for_all_ns < span_ns - span_ns / 10)
        put_more(screen, " (the last %s for every thread)", format_duration(for_all_ns).text);
    put_more(screen, ", with %s %s", format_duration(engine->cpu_ns).text,
             trace->off_cpu_unknown ? "in calls, on or off the CPU" : "of CPU time");
    if (trace_has_history(trace) && engine->unknown_ns > 0)
        put_more(screen, " and %s unknown", format_duration(engine->unknown_ns).text);
    screen_end_line(screen);
}

static bool has_sampled_engine(const Profile *profile) {
    return ARRAY_FIND(engine, &profile->engines, engine->time_quality == TIME_SAMPLED);
}

static void put_detail(Screen *screen, const Coverage *coverage) {
    bool is_folded = coverage->detail_from_ns > coverage->from_ns;

    if (is_folded)
        put_more(screen, ", the last %s",
                 format_duration(coverage->to_ns - coverage->detail_from_ns).text);
    put_more(screen, "%s in full detail", is_folded ? "" : ",");
    if (coverage->counted_waits > 0)
        put_more(screen, " but for %" PRIu64 " short wait%s that the kernel only counted",
                 coverage->counted_waits, plural(coverage->counted_waits));
    if (is_folded)
        put_more(screen, "; before that, totals, long waits and long runs");
}

static void print_history(Screen *screen, const Report *report) {
    const Coverage *coverage = &report->coverage;

    if (coverage->to_ns == 0) {
        print_field(screen, "History", STYLE_PLAIN, "none");
        return;
    }

    put_field(screen, "History", STYLE_PLAIN, "%s of waits%s",
              format_duration(coverage->to_ns - coverage->from_ns).text,
              has_sampled_engine(&report->profile) ? " and samples" : "");
    if (coverage->detail_from_ns == coverage->to_ns)
        put_more(screen, ", none in full detail: only totals, long waits and long runs");
    else
        put_detail(screen, coverage);
    screen_end_line(screen);
}

/* `rows` counts those so far, as only the first has the label. */
static void print_gaps(Screen *screen, const GapCauses *gaps, TimeQuality quality, size_t *rows) {
    ARRAY_FOREACH(gap, gaps)
        print_field(screen, (*rows)++ == 0 ? "Gaps" : "", STYLE_PLAIN,
                    "%" PRIu64 ", lasting %s: %s", gap->count,
                    format_time(quality, gap->total_ns).text, gap->cause);
}

static bool has_lost_history(const Manifest *manifest) {
    return ARRAY_FIND(loss, &manifest->gaps, loss->kind == GAP_HISTORY_LOST);
}

static void print_losses(Screen *screen, const Report *report) {
    const Profile *profile = &report->profile;
    const Trace *trace = report->trace;
    size_t rows = 0, shown = 0;

    if (profile->gap_count > 0)
        print_gaps(screen, &profile->gaps, profile->engine->time_quality, &rows);
    if (!has_sampled_engine(profile)) /* Its gaps are the history's. */
        print_gaps(screen, &report->coverage.gaps, TIME_MEASURED, &rows);
    if (rows == 0 && !ARRAY_FIND(process, &trace->processes, has_lost_history(process->manifest)))
        print_field(screen, "Gaps", STYLE_PLAIN, "none");
    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(loss, &process->manifest->gaps)
            if (gap_is_loss(loss->kind) && shown++ < SHOWN_LOSSES) {
                put_field(screen, shown == 1 ? "Lost" : "", STYLE_PLAIN, "%s", loss->cause);
                if (trace->processes.count > 1)
                    put_more(screen, " (pid %d)", process_pid(process));
                screen_end_line(screen);
            }
    if (shown > SHOWN_LOSSES)
        print_field(screen, "", STYLE_PLAIN, "and %zu more, which " MANIFEST_FILE " lists",
                    shown - SHOWN_LOSSES);
}

/* The names come last, where a narrow screen cuts the line. The earliest were the hottest. */
static void print_switched_off(Screen *screen, const Trace *trace) {
    uint64_t last_ns = 0;
    size_t count = 0, shown = 0;
    ShortName buffer;

    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(off, &process->switched_off) {
            count++;
            last_ns = MAX(last_ns, off->from_ns);
        }
    if (count == 0)
        return;

    put_field(screen, "Off", STYLE_PLAIN, "%zu function%s, to keep to --overhead", count,
              plural(count));
    put_moment(screen, trace, count > 1 ? ", the last since " : ", since ", last_ns);
    put_more(screen, "; callers get the time of ");
    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(off, &process->switched_off)
            if (shown++ < SHOWN_OFF)
                put_more(screen, "%s%s", shown > 1 ? ", " : "",
                         name_shorten(off->symbol->name, NULL, &buffer));
    if (count > SHOWN_OFF)
        put_more(screen, " and others");
    screen_end_line(screen);
}

/* Returns whether it told of a crash or a stall. */
static bool print_opening(Screen *screen, const Report *report) {
    const Trace *trace = report->trace;
    size_t columns = TAKE(screen->columns, MIN(screen->columns, FIRST_SCREEN_COLUMNS));
    bool is_incident = false;

    print_header(screen, trace, &report->verdict);
    if (trace_has_history(trace) || ending_is_failure(&report->verdict.ending) ||
        (report->verdict.ending.has_ended && trace->processes.count == 1)) {
        screen_end_line(screen);
        is_incident = print_verdict(screen, trace, &report->verdict);
        screen_end_line(screen);
    }
    screen->columns = columns;
    return is_incident;
}

static void print_extent(Screen *screen, const Report *report) {
    const Trace *trace = report->trace;
    const Profile *profile = &report->profile;

    print_labels(screen, &trace->manifest);
    for (size_t i = profile->engines.count; i-- > 0;)
        print_coverage(screen, trace, &profile->engines.items[i]);
    if (trace_has_history(trace))
        print_history(screen, report);
    print_switched_off(screen, trace);
    print_losses(screen, report);
}

static void print_engine(Screen *screen, const Report *report, const EngineTotals *engine,
                         size_t top) {
    if (report->profile.engines.count > 1) {
        screen_end_line(screen);
        screen_say(screen, STYLE_HEADING, "As the %s engine saw it:", engine->name);
    }
    ARRAY_FOREACH(root, &report->tree.roots)
        if (streq(root->track.engine, engine->name)) {
            print_tree(screen, report->trace, root);
            return;
        }
    print_functions(screen, report->trace, engine, top);
    print_slowest(screen, report, engine, top);
    print_waits(screen, report, engine, top);
}

/* The tables begin with the busiest functions, which must not be taken for part of the verdict. */
static void end_first_screen(Screen *screen) {
    screen_end_line(screen);
    screen_say(screen, STYLE_FAINT, "What follows is of all threads, to blame or not.");
    while (screen->lines < FIRST_SCREEN_LINES - 2)
        screen_end_line(screen);
}

/* Once a crash has its thread, the last call of another is of no interest. */
static bool shows_culprit(const Focus *focus, const Ending *ending) {
    return !focus->last_place.node || !ending->thread ||
           focus->last_place.span.track.thread->info == ending->thread;
}

void report_print(const Report *report, size_t top, Screen *screen) {
    const Profile *profile = &report->profile;

    bool has_failed = ending_is_failure(&report->verdict.ending);
    bool focus_is_second = has_failed || report->verdict.call_left_thread;
    bool is_incident = print_opening(screen, report);
    print_extent(screen, report);

    if (!focus_is_second)
        print_focus(screen, &report->focus, &report->verdict);
    if (!report->with_tree)
        print_idle_threads(screen, report->trace, &report->verdict);
    if (is_incident)
        end_first_screen(screen);
    if (focus_is_second && shows_culprit(&report->focus, &report->verdict.ending))
        print_focus(screen, &report->focus, &report->verdict);
    if (profile->engines.count == 0 && report->long_waits.count == 0) {
        screen_end_line(screen);
        screen_say(screen, STYLE_PLAIN, "No thread was seen running or waiting.");
    }

    /* Backwards, so that an engine that sees every call comes before the samples. */
    for (size_t i = profile->engines.count; i-- > 0;)
        print_engine(screen, report, &profile->engines.items[i], top);
    if (!has_sampled_engine(profile))
        print_long_waits(screen, report, top);
    print_goroutines(screen, report->trace, &report->verdict.goroutines, top);
    print_other_stalls(screen, report->trace, &report->verdict, top);
}
