#include "client/verdict/verdict.h"

#include <ctype.h>

#include "client/trace/wall-clock.h"
#include "client/verdict/dependents.h"

enum { IDLE_BUSY_FRACTION = 500 }; /* An idle thread is out of its rests for less than this. */

static void stall_clear(ExplainedStall *stall) {
    chain_clear(&stall->chain);
}

void verdict_clear(Verdict *verdict) {
    ending_clear(&verdict->ending);
    ARRAY_CLEAR_WITH(&verdict->other_failures, ending_clear);
    findings_clear(&verdict->findings);
    ARRAY_CLEAR_WITH(&verdict->stalls, stall_clear);
    stall_clear(&verdict->slow_call);
    goroutines_clear(&verdict->goroutines);
    call_path_clear(&verdict->usual_work);
    array_clear(&verdict->idle_tids);
}

static int compare_tids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

bool verdict_is_idle(const Verdict *verdict, pid_t tid) {
    return ARRAY_SEARCH(&verdict->idle_tids, &tid, compare_tids);
}

static TimeWindow trigger_window(const ManifestTrigger *hit) {
    return (TimeWindow){hit->start_ns,
                        hit->start_ns + MIN(hit->duration_ns, UINT64_MAX - hit->start_ns)};
}

static bool is_triggers_stall(const ManifestTrigger *hit, const ExplainedStall *stall) {
    TimeWindow window = trigger_window(hit);
    uint64_t middle_ns = window.from_ns + (window.to_ns - window.from_ns) / 2;

    return (hit->kind == TRIGGER_STALL || hit->kind == TRIGGER_SLOW) &&
           stall->thread->tid == hit->tid && stall->window.from_ns <= middle_ns &&
           middle_ns < stall->window.to_ns;
}

static int explain(ThreadActivity *activity, const Releases *releases, const Stall *stall,
                   ExplainedStall *explained) {
    *explained = (ExplainedStall){activity_thread(activity, stall->thread),
                                  {stall->from_ns, stall->to_ns},
                                  stall->usual_ns,
                                  stall->is_unfinished,
                                  .process = activity_process(activity, stall->thread)};
    return chain_follow(activity, releases, stall->thread, explained->window, &explained->chain);
}

static int add_stall(ThreadActivity *activity, const Releases *releases, const Stall *stall,
                     Verdict *verdict) {
    ExplainedStalls *stalls = &verdict->stalls;

    return ARRAY_RESERVE(stalls, 1)
               ?: explain(activity, releases, stall, &stalls->items[stalls->count++]);
}

/* The daemon judged by what it had seen until then. Its stall counts even if it now looks usual. */
static int explain_trigger(ThreadActivity *activity, const Releases *releases, Verdict *verdict) {
    Trace *trace = activity->trace;
    const ManifestTrigger *hit = &trace->manifest.trigger;
    const TraceThread *thread = trace_find_thread(trace, hit->tid, hit->start_ns);
    TimeWindow window = trigger_window(hit);

    if (!thread || window.from_ns == window.to_ns)
        return 0;

    Stall stall = {(size_t)(thread - trace->threads.items), window.from_ns, window.to_ns,
                   .is_unfinished = hit->unfinished};
    if (hit->kind == TRIGGER_SLOW)
        return explain(activity, releases, &stall, &verdict->slow_call);
    if (hit->kind == TRIGGER_STALL &&
        !ARRAY_FIND(each, &verdict->stalls, is_triggers_stall(hit, each)))
        return add_stall(activity, releases, &stall, verdict);
    return 0;
}

static int explain_all(ThreadActivity *activity, Verdict *verdict) {
    _cleanup_(array_clear) Releases releases = {0};

    if (activity->stalls.all.count == 0 && activity->trace->manifest.trigger.duration_ns == 0)
        return 0;
    if (releases_read(activity->trace, &releases) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(stall, &activity->stalls.all)
        if (stall->is_doubtful)
            verdict->longest_doubtful_ns =
                MAX(verdict->longest_doubtful_ns, stall->to_ns - stall->from_ns);
        else if (add_stall(activity, &releases, stall, verdict) < 0)
            return -ENOMEM;
    return explain_trigger(activity, &releases, verdict)
               ?: dependents_find(activity, &releases, verdict->least_ns, &verdict->stalls);
}

static void mark_involved(Trace *trace, const ExplainedStall *stall, bool *is_involved) {
    ARRAY_FOREACH(cause, &stall->chain.causes)
        is_involved[trace_find_thread(trace, cause->thread->tid, cause->thread->start_ns) -
                    trace->threads.items] = true;
}

static bool has_selection(const DecodeOptions *options) {
    return chooses_threads(&options->threads) || options->from.anchor != NOT_GIVEN ||
           options->to.anchor != NOT_GIVEN;
}

/* Nothing is left out of what the user has chosen, or if nothing else would be left. */
static int find_idle(const ThreadActivity *activity, Verdict *verdict) {
    Trace *trace = activity->trace;
    _cleanup_free_ bool *is_involved = calloc(trace->threads.count + 1, sizeof(*is_involved));
    if (!is_involved)
        return -ENOMEM;
    if (has_selection(&trace->options))
        return 0;

    mark_involved(trace, &verdict->slow_call, is_involved);
    ARRAY_FOREACH(stall, &verdict->stalls)
        mark_involved(trace, stall, is_involved);

    for (size_t i = 0; i < trace->threads.count; i++) {
        const TraceThread *thread = &trace->threads.items[i];
        pid_t tid = thread->info->tid;
        uint64_t span_ns = thread->info->end_ns - history_from_ns(thread);
        bool shares_tid = (i > 0 && thread[-1].info->tid == tid) ||
                          (i + 1 < trace->threads.count && thread[1].info->tid == tid);

        if (!is_involved[i] && !shares_tid && tid != trace->manifest.trigger.tid &&
            tid != thread_manifest(trace, thread)->death.tid &&
            activity->stalls.rhythms.items[i].rest_ns > span_ns - span_ns / IDLE_BUSY_FRACTION &&
            ARRAY_PUSH(&verdict->idle_tids, tid) < 0)
            return -ENOMEM;
    }
    if (verdict->idle_tids.count == trace->threads.count)
        array_clear(&verdict->idle_tids);
    return 0;
}

static int read_endings(Trace *trace, Verdict *verdict) {
    for (size_t i = 1; i < trace->processes.count; i++) {
        _cleanup_(ending_clear) Ending ending;

        if (ending_read(trace, &trace->processes.items[i], &ending) < 0 ||
            ARRAY_RESERVE(&verdict->other_failures, 1) < 0)
            return -ENOMEM;
        if (ending_is_failure(&ending) && death_is_crash(&ending.death))
            verdict->other_failures.items[verdict->other_failures.count++] = TAKE_STRUCT(ending);
    }
    return ending_read(trace, trace->processes.items, &verdict->ending);
}

/* Without looks at the goroutine, the sign is that the thread was mostly outside the function. */
static bool call_left_thread(const Trace *trace, const Verdict *verdict) {
    const ManifestTrigger *hit = &trace->manifest.trigger;
    const Chain *chain = &verdict->slow_call.chain;

    if (goroutines_call_was_parked(&verdict->goroutines))
        return true;
    if (!hit->goroutine || chain->causes.count == 0 || !trace->processes.items->space)
        return false;

    const CallPath *path = &chain->causes.items[0].main.path;
    const Symbol *function =
        address_space_symbol(trace->processes.items->space, hit->address, hit->start_ns).symbol;
    return path->frames.count > 0 &&
           !ARRAY_FIND(frame, &path->frames,
                       frame->symbol == function || frame->symbol->kind == SYMBOL_STATE);
}

int verdict_find(Trace *trace, Verdict *verdict) {
    _cleanup_(activity_clear) ThreadActivity activity = {0};
    const ManifestTrigger *hit = &trace->manifest.trigger;

    verdict->least_ns = LONG_WAIT_NS;
    if (hit->kind == TRIGGER_STALL && hit->threshold_ns > 0)
        verdict->least_ns = MIN(verdict->least_ns, hit->threshold_ns);

    int r = read_endings(trace, verdict);
    if (r < 0 || !trace_has_history(trace))
        return r;

    r = activity_init(&activity, trace, verdict->least_ns)
            ?: explain_all(&activity, verdict) ?: find_idle(&activity, verdict);
    if (r >= 0)
        r = goroutines_read(trace, &verdict->goroutines);
    verdict->call_left_thread = r >= 0 && call_left_thread(trace, verdict);
    return r;
}

/* The first RFC 3339 time in the text, in nanoseconds since 1970, or 0. */
static uint64_t find_time(const char *text) {
    for (WallTime time; text && *text; text++)
        if (isdigit((unsigned char)*text) && wall_time_scan(text, &time) && time.has_date)
            return time.ns;
    return 0;
}

/* On the recording's clock, or 0. Older recordings have it only in a label or in the reason. */
static uint64_t alert_start_ns(const Manifest *manifest) {
    uint64_t start_ns = find_time(manifest->alert.starts_at);

    ARRAY_FOREACH(label, &manifest->labels)
        if (start_ns == 0 && strcasestr(label->key, "start"))
            start_ns = find_time(label->value);
    start_ns = start_ns ?: find_time(manifest->reason);
    if (start_ns == 0 || manifest->frozen_at.realtime_ns == 0)
        return 0;

    /* The clock of the host that raised the alert may be ahead. */
    return recording_time_of(&manifest->frozen_at, MIN(start_ns, manifest->frozen_at.realtime_ns))
               ?: 1;
}

static uint64_t distance_ns(TimeWindow window, uint64_t time_ns) {
    return time_ns < window.from_ns ? window.from_ns - time_ns
                                    : time_ns - MIN(time_ns, window.to_ns);
}

/* Whether a finding's example may stand for this stall of it. */
static bool covers(const ExplainedStall *example, const ExplainedStall *stall) {
    return example->chain.end == CHAIN_DEADLOCK ||
           (example->usual_ns > 0 && stall->usual_ns == 0) ||
           ARRAY_FIND(cause, &example->chain.causes, cause->thread == stall->thread);
}

static void choose_lead(const Manifest *manifest, Verdict *verdict) {
    uint64_t alert_ns = verdict->alert_ns, nearest_ns = UINT64_MAX;

    verdict->lead = verdict->findings.count > 0 ? verdict->findings.items : NULL;
    ARRAY_FOREACH(finding, &verdict->findings)
        ARRAY_FOREACH(stall, &finding->stalls) {
            if (is_triggers_stall(&manifest->trigger, *stall)) {
                if (!covers(finding->example, *stall))
                    finding->example = *stall;
                verdict->lead = finding;
                verdict->lead_choice = LEAD_TRIGGER;
                return;
            }
            if (alert_ns && distance_ns((*stall)->window, alert_ns) < nearest_ns) {
                nearest_ns = distance_ns((*stall)->window, alert_ns);
                verdict->lead = finding;
                verdict->lead_choice = LEAD_NEAR_ALERT;
            }
        }
}

static int longest_first(const void *left, const void *right) {
    const ExplainedStall *a = left, *b = right;

    return COMPARE(stall_length_ns(b), stall_length_ns(a))
               ?: COMPARE(a->window.from_ns, b->window.from_ns)
               ?: COMPARE(a->thread->tid, b->thread->tid);
}

/* A stall that the window touches is kept whole. */
static bool is_selected(Trace *trace, const ExplainedStall *stall) {
    return trace_find_thread(trace, stall->thread->tid, 0) &&
           stall_length_ns(stall) >= trace->options.min_duration_ns &&
           trace_time_in_window(trace, stall->window.from_ns, stall->window.to_ns) > 0;
}

static void drop_unselected(Trace *trace, Verdict *verdict) {
    size_t stalls = 0;

    ARRAY_FOREACH(stall, &verdict->stalls)
        if (is_selected(trace, stall))
            verdict->stalls.items[stalls++] = *stall;
        else
            stall_clear(stall);
    verdict->stalls.count = stalls;
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE(((const TimeWindow *)a)->from_ns, ((const TimeWindow *)b)->from_ns);
}

/* What a thread did in any stall, or while it caused one, is not usual. */
static int find_usual_work(Trace *trace, Verdict *verdict) {
    const Cause *root = verdict->lead ? chain_root(&verdict->lead->example->chain) : NULL;
    const TraceThread *worker =
        root && root->main.state == THREAD_RUNNING
            ? trace_find_thread(trace, root->thread->tid, root->window.from_ns)
            : NULL;
    _cleanup_(array_clear) TimeWindows unusual = {0};

    if (!worker)
        return 0;
    ARRAY_FOREACH(stall, &verdict->stalls)
        ARRAY_FOREACH(cause, &stall->chain.causes)
            if (cause->thread == root->thread && ARRAY_PUSH(&unusual, cause->window) < 0)
                return -ENOMEM;
    ARRAY_SORT(&unusual, compare_starts);
    return work_usual_path(trace, worker, &unusual, &verdict->usual_work);
}

int verdict_select(Trace *trace, Verdict *verdict) {
    drop_unselected(trace, verdict);
    ARRAY_SORT(&verdict->stalls, longest_first);
    if (findings_group(trace, &verdict->stalls, &verdict->findings) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(process, &trace->processes)
        verdict->alert_ns = verdict->alert_ns ?: alert_start_ns(process->manifest);
    choose_lead(&trace->manifest, verdict);
    return find_usual_work(trace, verdict);
}
