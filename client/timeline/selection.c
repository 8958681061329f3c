#include "client/timeline/selection.h"

#include <inttypes.h>

#include "client/timeline/filter.h"
#include "client/timeline/timeline.h"
#include "client/trace/history.h"
#include "common/text.h"

enum { LISTED_THREADS = 12 };

/* Adds to the error which threads there are. */
static int refuse_thread(const Trace *trace, Error *error) {
    size_t listed = MIN(trace->threads.count, (size_t)LISTED_THREADS);

    error_format(error, 0, "%s; the trace has%s", error->text, listed ? "" : " none");
    for (size_t i = 0; i < listed; i++) {
        const ManifestThread *info = trace->threads.items[i].info;

        error_format(error, 0, "%s%s %d (%.16s)", error->text, i > 0 ? "," : "", info->tid,
                     info->name ?: "");
    }
    if (listed < trace->threads.count)
        error_format(error, 0, "%s and %zu more, which 'ptctl report --json' lists", error->text,
                     trace->threads.count - listed);
    return -ESRCH;
}

/* The kernel keeps only the start of a long name. */
static bool has_name(const TraceThread *thread, const char *name) {
    enum { KEPT_BYTES = 15 };
    const char *own = thread->info->name ?: "";

    return streq(own, name) || (strlen(own) == KEPT_BYTES && skip_prefix(name, own));
}

static int check_threads(Trace *trace, Error *error) {
    const ThreadChoice *choice = &trace->options.threads;

    for (size_t i = 0; i < choice->count; i++)
        if (!trace_find_thread(trace, choice->tids[i], 0)) {
            error_format(error, 0, "there is no thread %d", choice->tids[i]);
            return refuse_thread(trace, error);
        }
    for (size_t i = 0; i < choice->name_count; i++)
        if (!ARRAY_FIND(thread, &trace->threads, has_name(thread, choice->names[i]))) {
            error_format(error, 0, "there is no thread named '%s'", choice->names[i]);
            return refuse_thread(trace, error);
        }
    return 0;
}

static bool is_chosen(const Trace *trace, const TraceThread *thread) {
    const ThreadChoice *choice = &trace->options.threads;

    for (size_t i = 0; i < choice->count; i++)
        if (choice->tids[i] == thread->info->tid)
            return true;
    for (size_t i = 0; i < choice->name_count; i++)
        if (has_name(thread, choice->names[i]))
            return true;
    return !chooses_threads(choice);
}

static bool is_relative(Moment moment) {
    return moment.anchor == AFTER_START || moment.anchor == BEFORE_END;
}

static int check_clock(const DecodeOptions *options, const Tracks *tracks, Error *error) {
    if (!is_relative(options->from) && !is_relative(options->to) && options->min_duration_ns == 0)
        return 0;

    if (ARRAY_FIND(track, tracks, track->time_quality == TIME_NONE))
        return error_set(error, -ENODATA,
                         "the trace has no clock to measure durations by; --from @N and "
                         "--to @N cut it by the number of an event");
    return 0;
}

/* Only decoding tells where a ring's history begins, or where an imported one ends. */
typedef struct Span {
    FlowSink sink;
    bool needs_end;
    bool showing; /* The last event left something to see. */
    uint64_t start_ns;
    uint64_t end_ns;
} Span;

static int extend_span(FlowSink *sink, const FlowEvent *events, size_t count,
                       _unused_ Error *error) {
    Span *span = CONTAINER_OF(sink, Span, sink);

    for (const FlowEvent *event = events; event < events + count; event++) {
        bool showed = TAKE(span->showing, event->kind != FLOW_IDLE && event->kind != FLOW_END);

        if (!showed && !span->showing)
            continue;
        span->start_ns = MIN(span->start_ns, event->time_ns);
        span->end_ns = MAX(span->end_ns, event->time_ns);
        if (!span->needs_end)
            return -ECANCELED;
    }
    return 0;
}

/* Where no engine saw anything, there can still be long waits to choose from. */
static void span_history(const Trace *trace, Span *span) {
    ARRAY_FOREACH(thread, &trace->threads)
        if (thread->history.count > 0) {
            uint64_t from_ns = history_from_ns(thread);

            span->start_ns = MIN(span->start_ns, from_ns);
            span->end_ns = MAX(span->end_ns, thread->info->end_ns);
        }
}

static int measure_span(Trace *trace, const Tracks *tracks, Span *span, Error *error) {
    progress_start(&trace->progress, span->needs_end ? trace->options.progress : NULL,
                   tracks_bytes(tracks));
    ARRAY_FOREACH(track, tracks) {
        progress_next_stream(&trace->progress, track->bytes, "looking for the end");
        span->showing = false;

        int r = track->decode(trace, track->thread, &span->sink, error);
        if (r < 0 && r != -ECANCELED)
            return r;
    }
    progress_stop(&trace->progress);
    if (span->start_ns == UINT64_MAX)
        span_history(trace, span);
    span->start_ns = MIN(span->start_ns, span->end_ns);
    return 0;
}

static uint64_t resolve(Moment moment, const Span *span, const ClockReading *end,
                        uint64_t otherwise_ns) {
    switch (moment.anchor) {
    case AFTER_START:
        return span->start_ns + MIN(moment.ns, UINT64_MAX - span->start_ns);
    case BEFORE_END:
        return span->end_ns - MIN(moment.ns, span->end_ns);
    case ON_CLOCK:
        return moment.ns;
    case ON_WALL_CLOCK:
        return recording_time_of(end, wall_time_resolve(moment.wall_time, end->realtime_ns));
    case NOT_GIVEN:
        break;
    }
    return otherwise_ns;
}

static int add_window(Selection *selection, Trace *trace, const Tracks *tracks, Error *error) {
    Moment from = trace->options.from, to = trace->options.to;
    Span span = {
        .sink.write = extend_span,
        .needs_end = from.anchor == BEFORE_END || to.anchor == BEFORE_END,
        .start_ns = UINT64_MAX,
    };

    if (from.anchor == NOT_GIVEN && to.anchor == NOT_GIVEN)
        return 0;

    const ClockReading *end = &trace->manifest.frozen_at;
    if ((from.anchor == ON_WALL_CLOCK || to.anchor == ON_WALL_CLOCK) && end->realtime_ns == 0)
        return error_set(
            error, -ENODATA,
            "the trace does not tell the time of day; --from and --to also take durations");

    int r = is_relative(from) || is_relative(to) ? measure_span(trace, tracks, &span, error) : 0;
    if (r < 0)
        return r;

    uint64_t from_ns = resolve(from, &span, end, 0), to_ns = resolve(to, &span, end, UINT64_MAX);
    if (from_ns > to_ns)
        return error_set(error, -EINVAL, "--from (@%" PRIu64 ") lies after --to (@%" PRIu64 ")",
                         from_ns, to_ns);
    if (window_filter_new(from_ns, to_ns, &trace->warnings, selection->sink, &selection->window) <
        0)
        return error_oom(error);

    trace->window = (TimeWindow){from_ns, to_ns};
    selection->sink = selection->window;
    return 0;
}

/* This filter comes before the window, so that it sees slices at their unclipped length. */
static int add_duration(Selection *selection, Trace *trace, Error *error) {
    uint64_t min_ns = trace->options.min_duration_ns;

    if (min_ns == 0)
        return 0;
    if (duration_filter_new(min_ns, &trace->warnings, selection->sink, &selection->duration) < 0)
        return error_oom(error);

    selection->sink = selection->duration;
    return 0;
}

int selection_init(Selection *selection, Trace *trace, SliceSink *sink, Error *error) {
    _cleanup_(array_clear) Tracks tracks = {0};

    *selection = (Selection){sink};
    int r =
        timeline_list_tracks(trace, &tracks) < 0 ? error_oom(error) : check_threads(trace, error);
    if (r >= 0 && trace->options.engine && tracks.count == 0)
        r = error_set(
            error, -ENODATA,
            "the trace has nothing from an engine '%s'; 'ptctl report' names those that it has",
            trace->options.engine);
    if (r >= 0)
        r = check_clock(&trace->options, &tracks, error);
    if (r >= 0)
        r = add_window(selection, trace, &tracks, error);
    if (r < 0)
        return r;

    /* Only now, so that a time means the same whichever threads are shown. */
    trace_keep_threads(trace, is_chosen);
    return add_duration(selection, trace, error);
}

void selection_clear(Selection *selection) {
    slice_sink_freep(&selection->duration);
    slice_sink_freep(&selection->window);
}
