#include "client/report/json-document.h"
#include "client/report/report.h"

static void add_away(Document *document, json_object *entry, Away away) {
    add_number(document, entry, "offCpuNs", away.off_cpu_ns);
    add_number(document, entry, "unknownNs", away.unknown_ns);
}

static void add_function(Document *document, json_object *list, const EngineTotals *engine,
                         const FunctionTotals *function) {
    json_object *entry = add_value(document, list, NULL, json_object_new_object());

    add_text(document, entry, "name", function->symbol->name);
    add_number(document, entry, "calls", function->calls);
    add_number(document, entry, "samples", function->samples);
    add_number(document, entry, "totalNs", function->total_ns);
    add_number(document, entry, "selfNs", function->self_ns);
    add_number(document, entry, "maxNs", function->max_ns);
    if (function->durations.count > 0) {
        add_number(document, entry, "p50Ns", histogram_percentile(&function->durations, 50));
        add_number(document, entry, "p90Ns", histogram_percentile(&function->durations, 90));
        add_number(document, entry, "p99Ns", histogram_percentile(&function->durations, 99));
    }
    add_away(document, entry, function->away);
    add_number(document, entry, "slices", function->slices);
    add_text(document, entry, "engine", engine->name);
    if (function->symbol->image)
        add_text(document, entry, "image", function->symbol->image);
    if (function->symbol->inlined)
        add_flag(document, entry, "inlined", true);
    if (function->symbol->partial)
        add_flag(document, entry, "partial", true);

    SourceLine source = symbol_source(function->symbol);
    if (source.file) {
        add_text(document, entry, "file", source.file);
        add_number(document, entry, "line", source.line);
    }
}

/* From innermost first and padded, to outermost first. */
static void add_stack(Document *document, json_object *entry, const Symbol *const *frames,
                      size_t count) {
    json_object *stack = add_value(document, entry, "stack", json_object_new_array());

    while (count-- > 0)
        if (frames[count])
            add_text(document, stack, NULL, frames[count]->name);
}

static void add_wait(Document *document, json_object *list, const Trace *trace,
                     const EngineTotals *engine, const WaitTotals *wait) {
    json_object *entry = add_value(document, list, NULL, json_object_new_object());

    add_text(document, entry, "state", wait->place.state->name);
    add_number(document, entry, "count", wait->count);
    add_number(document, entry, "totalNs", wait->total_ns);
    add_text(document, entry, "engine", engine->name);
    add_call_and_object(document, entry, trace, &wait->facts);
    add_stack(document, entry, wait->place.frames, WAIT_FRAMES);

    json_object *tids = add_value(document, entry, "tids", json_object_new_array());
    ARRAY_FOREACH(tid, &wait->tids)
        add_number(document, tids, NULL, (uint64_t)*tid);
}

static void add_slowest(Document *document, json_object *list, const EngineTotals *engine) {
    for (const SlowCall *call = engine->slowest;
         call < engine->slowest + SLOWEST_CALLS && call->thread; call++) {
        json_object *entry = add_value(document, list, NULL, json_object_new_object());

        add_text(document, entry, "name", call->path[0]->name);
        add_number(document, entry, "pid", (uint64_t)call->thread->pid);
        add_number(document, entry, "tid", (uint64_t)call->thread->info->tid);
        add_number(document, entry, "startNs", call->start_ns);
        add_number(document, entry, "durationNs", call->duration_ns);
        add_away(document, entry, call->away);
        add_text(document, entry, "engine", engine->name);
        add_stack(document, entry, call->path, PATH_FRAMES);
    }
}

/* Rows with a depth, as parsers limit how deeply they nest. */
static void add_rows(Document *document, json_object *list, const TreeNode *node,
                     const char *engine, size_t depth) {
    if (node->key.symbol) {
        json_object *entry = add_value(document, list, NULL, json_object_new_object());

        add_text(document, entry, "name", node->key.symbol->name);
        add_number(document, entry, "depth", depth++);
        add_number(document, entry, "calls", node->calls);
        add_number(document, entry, "totalNs", node->total_ns);
        add_away(document, entry, node->away);
        add_text(document, entry, "engine", engine);
    }
    for (const TreeNode *child = node->children; child; child = child->next)
        add_rows(document, list, child, engine, depth);
}

static void add_close_up(Document *document, json_object *root, const char *key,
                         const CloseUp *close_up) {
    if (close_up->node)
        add_rows(document, add_value(document, root, key, json_object_new_array()), close_up->node,
                 close_up->span.track.engine, 0);
}

static void add_trees(Document *document, json_object *root, const Report *report) {
    const ManifestTrigger *hit = &report->trace->manifest.trigger;

    if (hit->kind != TRIGGER_NONE)
        add_value(document, root, "trigger", schema_write(&manifest_trigger_schema, hit));
    add_close_up(document, root, "offendingCall", &report->focus.offender);
    add_close_up(document, root, "typicalCall", &report->focus.typical);
    if (!report->with_tree)
        return;

    json_object *list = add_value(document, root, "tree", json_object_new_array());
    ARRAY_FOREACH(tree, &report->tree.roots)
        add_rows(document, list, tree->node, tree->track.engine, 0);
}

static void add_engines(Document *document, json_object *root, const Profile *profile) {
    json_object *engines = add_value(document, root, "engines", json_object_new_array());
    json_object *functions = add_value(document, root, "functions", json_object_new_array());
    json_object *states = add_value(document, root, "states", json_object_new_array());
    json_object *waits = add_value(document, root, "waits", json_object_new_array());
    json_object *slowest = add_value(document, root, "slowest", json_object_new_array());

    /* Backwards, so that an engine that sees every call comes before the samples. */
    for (size_t i = profile->engines.count; i-- > 0;) {
        const EngineTotals *engine = &profile->engines.items[i];
        json_object *entry = add_value(document, engines, NULL, json_object_new_object());

        add_text(document, entry, "name", engine->name);
        add_text(document, entry, "timing", time_quality_name(engine->time_quality));
        add_number(document, entry, "fromNs", engine->from_ns);
        add_number(document, entry, "toNs", engine->to_ns);
        add_number(document, entry, "cpuNs", engine->cpu_ns);
        add_number(document, entry, "unknownNs", engine->unknown_ns);
        ARRAY_FOREACH(function, &engine->functions)
            add_function(document, function->symbol->kind == SYMBOL_STATE ? states : functions,
                         engine, function);
        for (const WaitTotals *wait = engine->waits; wait; wait = wait->hh.next)
            add_wait(document, waits, profile->trace, engine, wait);
        add_slowest(document, slowest, engine);
    }
}

/* Every thread is listed, with the figures of its most detailed track if it has any. */
static void add_threads(Document *document, json_object *root, const Trace *trace,
                        const Profile *profile) {
    json_object *threads = add_value(document, root, "threads", json_object_new_array());
    size_t next = 0;

    ARRAY_FOREACH(thread, &trace->threads) {
        json_object *entry = add_value(document, threads, NULL, json_object_new_object());
        TrackTotals totals = {0};

        while (next < profile->tracks.count && profile->tracks.items[next].track.thread == thread)
            totals = profile->tracks.items[next++];
        add_number(document, entry, "pid", (uint64_t)thread->pid);
        add_number(document, entry, "tid", (uint64_t)thread->info->tid);
        add_text(document, entry, "name", thread->info->name);
        add_number(document, entry, "maxDepth", totals.max_depth);
        add_number(document, entry, "fromNs", totals.from_ns);
        add_number(document, entry, "toNs", totals.to_ns);
        add_number(document, entry, "cpuNs", cpu_time_in(totals.total_ns, totals.away));
        add_away(document, entry, (Away){totals.away.off_cpu_ns, track_unknown_ns(&totals)});
    }
}

static void add_gap_causes(Document *document, json_object *parent, const GapCauses *gaps) {
    json_object *causes = add_value(document, parent, "gapCauses", json_object_new_array());

    ARRAY_FOREACH(gap, gaps) {
        json_object *entry = add_value(document, causes, NULL, json_object_new_object());

        add_text(document, entry, "cause", gap->cause);
        add_number(document, entry, "count", gap->count);
        add_number(document, entry, "totalNs", gap->total_ns);
    }
}

static void add_coverage(Document *document, json_object *root, const Trace *trace,
                         const Coverage *coverage) {
    json_object *history = add_value(document, root, "history", json_object_new_object());
    uint64_t lost_events = 0;

    ARRAY_FOREACH(process, &trace->processes)
        lost_events += process->manifest->history.lost_events;
    add_number(document, history, "fromNs", coverage->from_ns);
    add_number(document, history, "toNs", coverage->to_ns);
    add_number(document, history, "detailFromNs", coverage->detail_from_ns);
    add_number(document, history, "countedWaits", coverage->counted_waits);
    add_number(document, history, "lostEvents", lost_events);
    add_number(document, history, "lostNs", coverage->lost_ns);
    add_number(document, history, "hiddenNs", coverage->hidden_ns);
    add_gap_causes(document, history, &coverage->gaps);
}

static void add_long_waits(Document *document, json_object *root, const Report *report) {
    const LongWaits *waits = &report->long_waits;

    add_number(document, root, "longWaitCount", waits->count);
    json_object *list = add_value(document, root, "longWaits", json_object_new_array());
    ARRAY_FOREACH(wait, &waits->list) {
        json_object *entry = add_value(document, list, NULL, json_object_new_object());

        add_number(document, entry, "pid", (uint64_t)wait->thread->pid);
        add_number(document, entry, "tid", (uint64_t)wait->thread->info->tid);
        add_number(document, entry, "startNs", wait->entry.from_ns);
        add_number(document, entry, "durationNs", wait->entry.length_ns);
        add_text(document, entry, "state", long_wait_state(wait));
        if (long_wait_is_unfinished(report->trace, wait))
            add_flag(document, entry, "unfinished", true);
        add_call_and_object(document, entry, report->trace, &wait->entry.facts);
        add_waker(document, entry, report->trace, &wait->entry.facts);
        if (wait->entry.facts.waker.kind != WAKER_UNKNOWN)
            add_number(document, entry, "runnableNs", wait->entry.facts.runnable_ns);
        add_stack(document, entry, long_wait_frames(waits, wait), wait->frame_count);
    }
}

static void add_switched_off(Document *document, json_object *root, const Trace *trace) {
    json_object *list = add_value(document, root, "switchedOff", json_object_new_array());

    ARRAY_FOREACH(process, &trace->processes)
        ARRAY_FOREACH(off, &process->switched_off) {
            json_object *entry = add_value(document, list, NULL, json_object_new_object());

            add_number(document, entry, "pid", (uint64_t)process_pid(process));
            add_text(document, entry, "name", off->symbol->name);
            add_number(document, entry, "fromNs", off->from_ns);
        }
}

static void add_process(Document *document, json_object *list, const TraceProcess *process) {
    json_object *entry = add_value(document, list, NULL, json_object_new_object());
    const Manifest *manifest = process->manifest;

    add_number(document, entry, "pid", (uint64_t)manifest->process.pid);
    add_text(document, entry, "name", manifest->process.name);
    if (manifest->process.parent_pid)
        add_number(document, entry, "parentPid", (uint64_t)manifest->process.parent_pid);
    if (manifest->session)
        add_text(document, entry, "session", manifest->session);
}

static void add_origin(Document *document, json_object *root, const Trace *trace) {
    json_object *processes = add_value(document, root, "processes", json_object_new_array());
    const ManifestAlert *alert = trace_alert(trace);
    uint64_t covered_ns = UINT64_MAX;

    ARRAY_FOREACH(process, &trace->processes) {
        add_process(document, processes, process);
        covered_ns = MIN(covered_ns, process->manifest->covered_ns);
    }
    add_text(document, root, "reason", trace->manifest.reason);
    add_number(document, root, "coveredNs", covered_ns);
    if (trace->manifest.incident.id)
        add_text(document, root, "incident", trace->manifest.incident.id);
    if (alert)
        add_value(document, root, "alert", schema_write(&manifest_alert_schema, alert));
}

json_object *report_to_json(const Report *report) {
    const Trace *trace = report->trace;
    const Profile *profile = &report->profile;
    const Manifest *manifest = &trace->manifest;
    _cleanup_json_ json_object *root = json_object_new_object();
    Document document = {0};

    json_object *process = add_value(&document, root, "process", json_object_new_object());
    add_number(&document, process, "pid", (uint64_t)manifest->process.pid);
    add_text(&document, process, "name", manifest->process.name);
    add_origin(&document, root, trace);
    add_value(&document, root, "offCpuKnown", json_object_new_boolean(!trace->off_cpu_unknown));
    add_number(&document, root, "gaps", profile->gap_count);
    add_gap_causes(&document, root, &profile->gaps);
    if (trace_has_history(trace))
        add_coverage(&document, root, trace, &report->coverage);
    add_verdict(&document, root, trace, &report->verdict);
    add_threads(&document, root, trace, profile);
    add_engines(&document, root, profile);
    add_switched_off(&document, root, trace);
    add_long_waits(&document, root, report);
    add_trees(&document, root, report);
    return document.out_of_memory ? NULL : TAKE_PTR(root);
}
