/* ptctl report: the time per function. */
#include "client/report/report.h"
#include "client/ptctl/commands.h"
#include "client/ptctl/reading.h"
#include "client/source/source.h"
#include "client/timeline/timeline.h"

enum { DEFAULT_TOP = 30 };

typedef struct Settings {
    DecodeOptions decode; /* First, for decode_options. */
    uint32_t top;
    bool json;
} Settings;

static const Option options[] = {
    {"top", "N", "Show N functions (default 30)", option_count, offsetof(Settings, top)},
    {"json", NULL, "Print JSON, with every function", option_flag, offsetof(Settings, json)},
    {0},
};

static const Usage usage = {
    .command = "ptctl report",
    .operands = "SOURCE",
    .summary =
        "Show where a recording's time went: on the CPU by function, and off it by place.\n" SOURCE_HELP,
    .example = "ptctl report \"$(ptctl snapshot nginx)\"",
    .options = {options, decode_options},
};

static int print_report_json(const Trace *trace, const Profile *profile, Error *error) {
    _cleanup_json_ json_object *json = report_to_json(trace, profile);
    const char *text = json ? json_to_line(json) : NULL;
    if (!text)
        return error_oom(error);

    puts(text);
    return 0;
}

static int report(const char *source, const Settings *settings, Error *error) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(profile_clear) Profile profile;

    profile_init(&profile);
    int r = source_open(source, &settings->decode, &trace, error);
    if (r < 0)
        return r;

    show_progress(trace);
    r = timeline_write(trace, &profile.sink, error);
    if (r < 0)
        return r;

    print_trace_warnings(trace);
    if (settings->json)
        return print_report_json(trace, &profile, error);
    report_print(trace, &profile, settings->top, stdout);
    return 0;
}

int command_report(int argc, char **argv) {
    Settings settings = {.top = DEFAULT_TOP};
    const char *source = source_operand(&usage, options_parse(&usage, argc, argv, &settings));
    Error error;

    survive_failed_writes();
    return conclude(report(source, &settings, &error), &error);
}
