#include <inttypes.h>

#include "client/report/report.h"
#include "common/quantity.h"
#include "common/text.h"

enum { TOP_WAITS = 8, SHOWN_WAIT_FRAMES = 5 };

static void print_text(FILE *out, const char *before, const char *text) {
    _cleanup_free_ char *printable = text_to_printable(text ?: "");

    fprintf(out, "%s%s", before, printable ?: "?");
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

/* Without a clock, times only count events, and must not look like times. */
static QuantityText format_time(const EngineTotals *engine, uint64_t time_ns) {
    QuantityText events;

    if (engine->time_quality != TIME_NONE)
        return format_duration(time_ns);
    snprintf(events.text, sizeof(events.text), "%" PRIu64, time_ns);
    return events;
}

static void print_taken(FILE *out, const Manifest *manifest) {
    time_t seconds = (time_t)(manifest->frozen_at.realtime_ns / NS_PER_S);
    char text[64];
    struct tm moment;

    if (seconds > 0 && gmtime_r(&seconds, &moment) &&
        strftime(text, sizeof(text), "%F %T UTC", &moment) > 0)
        fprintf(out, "Taken    %s\n", text);
}

static void print_heading(FILE *out, const Trace *trace, const Profile *profile) {
    const Manifest *manifest = &trace->manifest;

    print_text(out, "Process  ", manifest->process.name);
    fprintf(out, " (pid %d), %zu thread%s\n", manifest->process.pid, trace->threads.count,
            plural(trace->threads.count));
    print_taken(out, manifest);
    if (manifest->reason && *manifest->reason) {
        print_text(out, "Reason   ", manifest->reason);
        fputc('\n', out);
    }
    if (profile->gap_count == 0)
        fputs("Gaps     none\n", out);
    ARRAY_FOREACH(gap, &profile->gaps) {
        fprintf(out, "%-8s %" PRIu64 ", lasting %s", gap == profile->gaps.items ? "Gaps" : "",
                gap->count, format_time(profile->engine, gap->total_ns).text);
        print_text(out, ": ", gap->cause);
        fputc('\n', out);
    }
}

static void print_engine(FILE *out, const Trace *trace, const EngineTotals *engine) {
    static const char *const caveats[] = {
        [TIME_MEASURED] = "times are measured",
        [TIME_COARSE] = "times are coarse, so short calls may show none",
        [TIME_SAMPLED] = "times are estimated from samples",
        [TIME_ENTRIES] = "only entries are timed, and the ends of calls are inferred",
        [TIME_NONE] = "there is no clock, so times only count events",
    };
    const Manifest *manifest = &trace->manifest;
    uint64_t span_ns = engine->to_ns - engine->from_ns;

    fprintf(out, "Engine   %s", engine->name);
    if (engine->time_quality == TIME_SAMPLED)
        fprintf(out, " at %" PRIu32 " Hz", manifest->sample.frequency);
    fprintf(out, "; %s\n", caveats[engine->time_quality]);
    if (engine->time_quality == TIME_NONE)
        return;

    fprintf(out, "Covers   %s", format_duration(span_ns).text);
    if (manifest->covered_ns > 0 && manifest->covered_ns < span_ns - span_ns / 10)
        fprintf(out, " (the last %s for every thread)", format_duration(manifest->covered_ns).text);
    fprintf(out, ", with %s %s\n", format_duration(engine->cpu_ns).text,
            trace->off_cpu_unknown ? "in calls, on or off the CPU" : "of CPU time");
}

static void print_origin(FILE *out, const Symbol *symbol) {
    SourceLine source = symbol_source(symbol);

    if (source.file) {
        print_text(out, "  ", path_basename(source.file));
        fprintf(out, ":%" PRIu32, source.line);
    }
    if (symbol->inlined)
        fputs(" (inlined)", out);
}

static void print_function(FILE *out, const Trace *trace, const EngineTotals *engine,
                           const FunctionTotals *function) {
    double share = engine->cpu_ns ? 100 * (double)function->self_ns / (double)engine->cpu_ns : 0;
    bool sampled = engine->time_quality == TIME_SAMPLED;
    bool is_state = function->symbol->kind == SYMBOL_STATE;
    uint64_t count = sampled ? function->samples : is_state ? function->slices : function->calls;

    fprintf(out, "%5.1f%% %9s %9s", share, format_time(engine, function->self_ns).text,
            format_time(engine, function->total_ns - function->off_cpu_ns).text);
    if (!trace->off_cpu_unknown)
        fprintf(out, " %9s",
                function->off_cpu_ns ? format_time(engine, function->off_cpu_ns).text : "-");
    fprintf(out, " %9" PRIu64, count);
    print_text(out, "  ", function->symbol->name);
    print_origin(out, function->symbol);
    fputc('\n', out);
}

/* Functions that only waited are left to print_waits(). */
static void print_functions(FILE *out, const Trace *trace, const EngineTotals *engine, size_t top) {
    bool sampled = engine->time_quality == TIME_SAMPLED;
    size_t rows = 0;

    ARRAY_FOREACH(function, &engine->functions) {
        if (function->total_ns == function->off_cpu_ns && function->calls + function->samples == 0)
            continue;
        if (rows == 0)
            fprintf(out, "\n%6s %9s %9s %9s  %s\n", "SELF%", "SELF",
                    trace->off_cpu_unknown ? "TOTAL" : "   ON CPU   OFF CPU",
                    sampled ? "SAMPLES" : "CALLS", "FUNCTION");
        if (rows++ < top)
            print_function(out, trace, engine, function);
    }
    if (rows == 0)
        fputs("\nNo thread was seen running.\n", out);
    if (rows > top)
        fprintf(out, "and %zu more; --top or --json shows them\n", rows - top);
}

static void print_wait(FILE *out, const WaitTotals *wait) {
    const WaitPlace *place = &wait->place;

    fprintf(out, "%9s %7" PRIu64 " %7zu  %s", format_duration(wait->total_ns).text, wait->count,
            wait->tids.count, place->state->name);
    for (size_t i = 0; i < SHOWN_WAIT_FRAMES && place->frames[i]; i++)
        print_text(out, i == 0 ? " " : " < ", place->frames[i]->name);
    fputc('\n', out);
}

static void print_waits(FILE *out, const EngineTotals *engine) {
    const WaitTotals *wait = engine->waits;

    if (wait)
        fprintf(out, "\n%9s %7s %7s  %s\n", "OFF CPU", "WAITS", "THREADS", "WHERE");
    for (size_t rows = 0; wait && rows < TOP_WAITS; rows++, wait = wait->hh.next)
        print_wait(out, wait);
    if (wait)
        fprintf(out, "and %u more; --json shows them\n", HASH_COUNT(engine->waits) - TOP_WAITS);
}

void report_print(const Trace *trace, const Profile *profile, size_t top, FILE *out) {
    print_heading(out, trace, profile);
    if (profile->engines.count == 0)
        fputs("\nNo thread was seen running or waiting.\n", out);

    ARRAY_FOREACH(engine, &profile->engines) {
        if (engine != profile->engines.items)
            fputc('\n', out);
        print_engine(out, trace, engine);
        print_functions(out, trace, engine, top);
        print_waits(out, engine);
    }
}
