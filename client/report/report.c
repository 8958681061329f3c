#include "client/report/report.h"

#include "client/timeline/timeline.h"

static bool is_triggered(const Report *report) {
    return report->trace->manifest.trigger.kind != TRIGGER_NONE;
}

/* Calls a method of each sink that is in use, until one fails. */
#define EACH_SINK(of, method, ...)                                               \
    ({                                                                           \
        Report *report = CONTAINER_OF(of, Report, sink);                         \
        int r = report->profile.sink.method(&report->profile.sink, __VA_ARGS__); \
        if (r >= 0 && report->with_tree)                                         \
            r = report->tree.sink.method(&report->tree.sink, __VA_ARGS__);       \
        if (r >= 0 && is_triggered(report) && report->focus.sink.method)         \
            r = report->focus.sink.method(&report->focus.sink, __VA_ARGS__);     \
        r;                                                                       \
    })

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    return EACH_SINK(sink, begin_track, track, error);
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    return EACH_SINK(sink, write, slices, count, error);
}

static int finish(SliceSink *sink, Error *error) {
    return EACH_SINK(sink, finish, error);
}

void report_init(Report *report, Trace *trace, bool with_tree) {
    *report = (Report){{begin_track, write_slices, finish, .ignores_addresses = true},
                       trace,
                       .with_tree = with_tree};
    profile_init(&report->profile);
    report->profile.trace = trace;
    call_tree_init(&report->tree);
    report->tree.by_cpu = true;
    focus_init(&report->focus, trace);
}

void report_clear(Report *report) {
    profile_clear(&report->profile);
    call_tree_clear(&report->tree);
    focus_clear(&report->focus);
    coverage_clear(&report->coverage);
    long_waits_clear(&report->long_waits);
    verdict_clear(&report->verdict);
}

static int read_history(Report *report) {
    Trace *trace = report->trace;

    ARRAY_FOREACH(thread, &trace->threads) {
        coverage_add_thread(&report->coverage, trace, thread);
        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);)
            if (coverage_add(&report->coverage, trace, &reader) < 0 ||
                long_waits_add(&report->long_waits, trace, &reader.entry) < 0)
                return -ENOMEM;
        if (long_waits_end_thread(&report->long_waits, trace, thread) < 0)
            return -ENOMEM;
    }
    coverage_finish(&report->coverage, trace);
    long_waits_finish(&report->long_waits);
    return 0;
}

int report_build(Report *report, Error *error) {
    if (verdict_find(report->trace, &report->verdict) < 0)
        return error_oom(error);

    int r = timeline_write(report->trace, &report->sink, error);
    if (r < 0)
        return r;
    if (verdict_select(report->trace, &report->verdict) < 0 ||
        (trace_has_history(report->trace) && read_history(report) < 0))
        return error_oom(error);
    return is_triggered(report) ? focus_look(&report->focus, error) : r;
}
