#include <inttypes.h>

#include "client/report/text.h"
#include "client/timeline/decoder.h"
#include "common/text.h"

enum { ROOM_FOR_NAMES = 24 };

QuantityText format_time(TimeQuality quality, uint64_t time_ns) {
    QuantityText events;

    if (quality != TIME_NONE)
        return format_duration(time_ns);
    snprintf(events.text, sizeof(events.text), "%" PRIu64, time_ns);
    return events;
}

void put_time(Screen *screen, Style style, TimeQuality quality, uint64_t time_ns) {
    screen_put(screen, style, " %*s", CELL_COLUMNS - 1,
               time_ns ? format_time(quality, time_ns).text : "-");
}

void put_count(Screen *screen, Style style, uint64_t count) {
    put_time(screen, style, TIME_NONE, count);
}

void put_heading(Screen *screen, const char *heading) {
    screen_put(screen, STYLE_HEADING, " %*s", CELL_COLUMNS - 1, heading);
}

void put_function(Screen *screen, Style style, const Symbol *symbol, const char *rival) {
    ShortName buffer;
    SourceLine source = symbol_source(symbol);
    _cleanup_free_ char *origin =
        source.file && source.line
            ? text_format("  %s:%" PRIu32, path_basename(source.file), source.line)
            : NULL;
    const char *remark = symbol->inlined ? " (inlined)" : "";

    /* Ahead of the name, which a narrow screen cuts short. */
    if (symbol->partial)
        screen_put(screen, STYLE_FAINT, "(partial) ");
    screen_put(screen, style, "%s", name_shorten(symbol->name, rival, &buffer));
    if (text_width(origin ?: "") + strlen(remark) <= screen_room(screen))
        screen_put(screen, STYLE_FAINT, "%s%s", origin ?: "", remark);
}

/* In the order in which a narrow terminal gives them up, last first. */
typedef enum Column { SELF, ON_CPU, COUNT, OFF_CPU, P99, P50, SHARE, MOST, COLUMNS } Column;

static void choose_columns(const Screen *screen, const EngineTotals *engine, bool shown[COLUMNS]) {
    bool has_calls = engine->time_quality != TIME_SAMPLED;
    size_t used = ROOM_FOR_NAMES;

    for (Column column = 0; column < COLUMNS; column++) {
        bool of_calls = column == P50 || column == P99 || column == MOST;

        shown[column] = (has_calls || !of_calls) && (column != OFF_CPU || engine->waits) &&
                        (column <= COUNT || used + CELL_COLUMNS <= screen->columns);
        used += shown[column] ? CELL_COLUMNS : 0;
    }
}

static const Column column_order[] = {SHARE, SELF, ON_CPU, OFF_CPU, COUNT, P50, P99, MOST};

static void put_cell(Screen *screen, Column column, const EngineTotals *engine,
                     const FunctionTotals *function) {
    const uint64_t values[COLUMNS] = {
        [SELF] = function->self_ns,
        [ON_CPU] = cpu_time_in(function->total_ns, function->away),
        [OFF_CPU] = function->away.off_cpu_ns,
        [COUNT] = engine->time_quality == TIME_SAMPLED     ? function->samples
                  : function->symbol->kind == SYMBOL_STATE ? function->slices
                                                           : function->calls,
        [P50] = histogram_percentile(&function->durations, 50),
        [P99] = histogram_percentile(&function->durations, 99),
        [MOST] = function->durations.most,
    };

    if (column == SHARE)
        screen_put(screen, STYLE_PLAIN, "%*.1f%%", CELL_COLUMNS - 1,
                   engine->cpu_ns ? 100 * (double)function->self_ns / (double)engine->cpu_ns : 0);
    else if (column == COUNT)
        put_count(screen, STYLE_PLAIN, values[column]);
    else
        put_time(screen, STYLE_PLAIN, engine->time_quality, values[column]);
}

static void print_function_heading(Screen *screen, const Trace *trace, const EngineTotals *engine,
                                   const bool shown[COLUMNS]) {
    const char *const headings[COLUMNS] = {
        [SHARE] = "SELF%",
        [SELF] = "SELF",
        [ON_CPU] = trace->off_cpu_unknown ? "TOTAL" : "ON CPU",
        [OFF_CPU] = "OFF CPU",
        [COUNT] = engine->time_quality == TIME_SAMPLED ? "SAMPLES" : "CALLS",
        [P50] = "P50",
        [P99] = "P99",
        [MOST] = "MAX",
    };

    screen_end_line(screen);
    for (size_t i = 0; i < ELEMENTSOF(column_order); i++)
        if (shown[column_order[i]])
            put_heading(screen, headings[column_order[i]]);
    screen_say(screen, STYLE_HEADING, "  FUNCTION");
}

/* Functions that only waited are left to print_waits(), and nameless callers to the tree. */
static bool is_worth_a_row(const FunctionTotals *function) {
    const Symbol *symbol = function->symbol;

    if (function->calls + function->samples > 0)
        return true;
    if (symbol->kind == SYMBOL_UNNAMED || streq(symbol->name, STATE_TRUNCATED))
        return function->self_ns > 0;
    return cpu_time_in(function->total_ns, function->away) > 0;
}

static const char *explain_silence(const Trace *trace, const EngineTotals *engine) {
    const char *cause = NULL;

    for (const DecoderType *const *decoder = trace->decoders; *decoder; decoder++)
        if ((*decoder)->explain_silence && streq((*decoder)->engine, engine->name))
            cause = (*decoder)->explain_silence(trace);
    return cause ?: "If child processes do the work, attach to them.";
}

static const char *find_rival(const EngineTotals *engine, const Symbol *symbol) {
    Rivalry rivalry = rivalry_for(symbol->name);

    ARRAY_FOREACH(other, &engine->functions)
        if (!rivalry_consider(&rivalry, other->symbol->name))
            break;
    return rivalry.rival;
}

void print_more_rows(Screen *screen, size_t rows, size_t top) {
    if (rows > top)
        screen_say(screen, STYLE_FAINT, "and %zu more; --top or --json shows them", rows - top);
}

void print_functions(Screen *screen, const Trace *trace, const EngineTotals *engine, size_t top) {
    bool shown[COLUMNS];
    size_t rows = 0;

    choose_columns(screen, engine, shown);
    ARRAY_FOREACH(function, &engine->functions) {
        if (!is_worth_a_row(function))
            continue;
        if (rows == 0)
            print_function_heading(screen, trace, engine, shown);
        if (rows++ >= top)
            continue;

        for (size_t i = 0; i < ELEMENTSOF(column_order); i++)
            if (shown[column_order[i]])
                put_cell(screen, column_order[i], engine, function);
        screen_put(screen, STYLE_PLAIN, "  ");
        put_function(screen, STYLE_PLAIN, function->symbol, find_rival(engine, function->symbol));
        screen_end_line(screen);
    }
    if (rows == 0) {
        screen_end_line(screen);
        screen_say(screen, STYLE_PLAIN, "No thread was seen running. %s",
                   explain_silence(trace, engine));
    }
    print_more_rows(screen, rows, top);
}

static bool shows_moments(const Screen *screen, const EngineTotals *engine) {
    return engine->time_quality != TIME_NONE && screen->columns >= COLUMNS_FOR_MOMENTS;
}

static void print_slowest_heading(Screen *screen, const Trace *trace, const EngineTotals *engine) {
    screen_end_line(screen);
    put_heading(screen, "LASTED");
    if (!trace->off_cpu_unknown)
        put_heading(screen, "OFF CPU");
    put_heading(screen, "THREAD");
    if (shows_moments(screen, engine))
        put_moment_heading(screen, trace);
    screen_put_line(screen, STYLE_HEADING,
                    engine->time_quality == TIME_SAMPLED ? "  LONGEST STAYS, OF ONE CALL OR SEVERAL"
                                                         : "  SLOWEST CALLS");
}

void print_slowest(Screen *screen, const Report *report, const EngineTotals *engine, size_t top) {
    const Trace *trace = report->trace;
    size_t rows = 0;

    for (const SlowCall *call = engine->slowest;
         call < engine->slowest + SLOWEST_CALLS && call->thread && rows < top; call++) {
        if (verdict_is_idle(&report->verdict, call->thread->info->tid))
            continue;
        if (rows++ == 0)
            print_slowest_heading(screen, trace, engine);
        put_time(screen, STYLE_PLAIN, engine->time_quality, call->duration_ns);
        if (!trace->off_cpu_unknown)
            put_time(screen, STYLE_PLAIN, engine->time_quality, call->away.off_cpu_ns);
        put_count(screen, STYLE_PLAIN, (uint64_t)call->thread->info->tid);
        if (shows_moments(screen, engine))
            put_moment(screen, trace, "  ", call->start_ns ?: 1);
        screen_put(screen, STYLE_PLAIN, "  ");
        put_path(screen, call->path, PATH_FRAMES, call->depth >= PATH_FRAMES);
        screen_end_line(screen);
    }
}

static void put_wait_place(Screen *screen, const WaitPlace *place) {
    const Symbol *innermost = place->frames[0];

    screen_put(screen, STYLE_PLAIN, "  %s%s", place->state->name, innermost ? " " : "");
    put_path(screen, place->frames, WAIT_FRAMES, false);
    if (innermost && symbol_is_go_idling(innermost))
        screen_put(screen, STYLE_FAINT, " (idle)");
    else if (!innermost && streq(place->state->name, STATE_BLOCKED))
        screen_put(screen, STYLE_FAINT, " (no stack was kept)");
}

/* Go's own idling has one row as it is. */
static bool is_of_idle_threads(const Verdict *verdict, const WaitTotals *wait) {
    const Symbol *innermost = wait->place.frames[0];

    return !(innermost && symbol_is_go_idling(innermost)) &&
           !ARRAY_FIND(tid, &wait->tids, !verdict_is_idle(verdict, *tid));
}

static void print_waits_heading(Screen *screen) {
    screen_end_line(screen);
    put_heading(screen, "OFF CPU");
    put_heading(screen, "WAITS");
    put_heading(screen, "THREADS");
    screen_say(screen, STYLE_HEADING, "  WHERE");
}

void print_waits(Screen *screen, const Report *report, const EngineTotals *engine, size_t top) {
    size_t rows = 0;

    for (const WaitTotals *wait = engine->waits; wait; wait = wait->hh.next) {
        if (is_of_idle_threads(&report->verdict, wait) || rows++ >= top)
            continue;
        if (rows == 1)
            print_waits_heading(screen);
        put_time(screen, STYLE_PLAIN, engine->time_quality, wait->total_ns);
        put_count(screen, STYLE_PLAIN, wait->count);
        put_count(screen, STYLE_PLAIN, wait->tids.count);
        put_wait_place(screen, &wait->place);
        screen_end_line(screen);
    }
    print_more_rows(screen, rows, top);
}
