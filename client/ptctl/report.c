/* ptctl report and diff: where the time went. */
#include "client/report/report.h"
#include "client/ptctl/reading.h"
#include "client/report/diff.h"
#include "client/source/source.h"

enum { DEFAULT_TOP = 30 };

typedef struct Settings {
    DecodeOptions decode; /* First, for decode_options. */
    uint32_t top;
    bool json;
    bool tree;
    bool per_second;
} Settings;

static const Option options[] = {
    {"top", "N", "Show N rows of each table (default 30)", option_count, offsetof(Settings, top)},
    {"json", NULL, "Print JSON, with every function", option_flag, offsetof(Settings, json)},
    {0},
};

static const Option report_options[] = {
    {"tree", NULL, "Show the call tree in place of the tables", option_flag,
     offsetof(Settings, tree)},
    {0},
};

static const Option diff_options[] = {
    {"per-second", NULL, "Divide each side's figures by the time that it covers", option_flag,
     offsetof(Settings, per_second)},
    {0},
};

static const Usage diff_usage = {
    .command = "ptctl diff",
    .operands = "BEFORE AFTER",
    .summary =
        "Show which functions gained or lost time and calls from one source to another.\n" SOURCE_HELP,
    .example = "ptctl diff good-recording latest",
    .options = {diff_options, options, decode_options},
    .choices = recording_choices,
};

static const Usage usage = {
    .command = "ptctl report",
    .operands = "SOURCE...",
    .summary = "Show what happened in a recording: why it crashed or stalled, the trigger's call,\n"
               "the time by function, the slowest calls, and where threads waited.\n" SOURCES_HELP,
    .example = "ptctl report \"$(ptctl snapshot nginx)\"",
    .options = {report_options, options, decode_options},
    .choices = recording_choices,
};

typedef struct Reading {
    Trace *trace;
    Report report;
} Reading;

static void reading_clear(Reading *reading) {
    report_clear(&reading->report);
    trace_free(reading->trace);
}

static int read_source(const Sources *sources, const Settings *settings, Reading *reading,
                       Error *error) {
    int r = sources_open(&sources->paths, &settings->decode, &reading->trace, error);
    if (r < 0)
        return r;

    show_progress(reading->trace);
    report_init(&reading->report, reading->trace, settings->tree);
    r = report_build(&reading->report, error);
    if (r >= 0)
        print_trace_warnings(reading->trace);
    return r;
}

static int report(const Sources *sources, const Settings *settings, Error *error) {
    _cleanup_(reading_clear) Reading reading = {0};
    Screen screen = screen_open(stdout);

    int r = read_source(sources, settings, &reading, error);
    if (r < 0)
        return r;
    if (settings->json)
        return json_print(report_to_json(&reading.report)) < 0 ? error_oom(error) : 0;
    report_print(&reading.report, settings->top, &screen);
    return 0;
}

static int compare(const Sources *first, const Sources *second, const Settings *settings,
                   Error *error) {
    _cleanup_(reading_clear) Reading before = {0}, after = {0};
    _cleanup_(diff_clear) Diff diff = {0};
    Screen screen = screen_open(stdout);

    int r = read_source(first, settings, &before, error);
    if (r >= 0)
        r = read_source(second, settings, &after, error);
    if (r >= 0)
        r = diff_make(&before.report.profile, &after.report.profile, settings->per_second, &diff,
                      error);
    if (r < 0)
        return r;
    if (settings->json)
        return json_print(schema_write(&diff_schema, &diff)) < 0 ? error_oom(error) : 0;
    diff_print(&diff, settings->top, &screen);
    return 0;
}

int command_report(int argc, char **argv) {
    Settings settings = {.top = DEFAULT_TOP};
    const Sources *sources = source_operands(&usage, options_parse(&usage, argc, argv, &settings));
    Error error;

    survive_failed_writes();
    return conclude(report(sources, &settings, &error), &error);
}

int command_diff(int argc, char **argv) {
    Settings settings = {.top = DEFAULT_TOP};
    Operands operands = options_parse(&diff_usage, argc, argv, &settings);
    Error error;

    if (operands.count != 2)
        return usage_error(&diff_usage, "name two recordings; 'ptctl recordings' lists them");

    const Sources *first =
        source_operands(&diff_usage, (Operands){.items = operands.items, .count = 1});
    const Sources *second =
        source_operands(&diff_usage, (Operands){.items = operands.items + 1, .count = 1});
    survive_failed_writes();
    return conclude(compare(first, second, &settings, &error), &error);
}
