#include "client/export/page/prose.h"

#include "client/export/page/markup.h"
#include "client/report/text.h"
#include "common/text.h"

enum {
    VERDICT_COLUMNS = 240, /* The browser wraps these lines, so this only limits their stacks. */
    REPORT_COLUMNS = 130,
    REPORT_ROWS = 30,
    NAMED_PROGRAMS = 3,
    MAX_LABELS = 64,
    MAX_WARNINGS = 10,
};

/* "nginx, gunicorn": each name once. */
int prose_title(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    const Trace *trace = report->trace;
    _cleanup_(strings_clear) Strings names = {0};

    ARRAY_FOREACH(process, &trace->processes) {
        const char *name = process->manifest->process.name;

        if (name && *name && names.count <= NAMED_PROGRAMS && !strings_contain(&names, name) &&
            strings_add(&names, "%s", name) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < names.count; i++) {
        fputs(i > 0 ? ", " : "", out);
        markup_text(out, i < NAMED_PROGRAMS ? names.items[i] : "\u2026");
    }
    if (names.count == 0)
        fputs("A trace", out);
    if (trace->manifest.host.name) {
        fputs(" on ", out);
        markup_text(out, trace->manifest.host.name);
    }
    return 0;
}

static void put_fact(FILE *out, const char *name, const char *value) {
    if (!value || !*value)
        return;

    fputs("<div><dt>", out);
    markup_text(out, name);
    fputs("</dt><dd>", out);
    markup_text_or_link(out, value);
    fputs("</dd></div>\n", out);
}

static void put_labels(FILE *out, const Labels *labels) {
    for (size_t i = 0; i < MIN(labels->count, MAX_LABELS); i++)
        put_fact(out, labels->items[i].key, labels->items[i].value);
}

int prose_facts(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    const Trace *trace = report->trace;
    const Manifest *manifest = &trace->manifest;
    size_t threads = trace->threads.count;
    _cleanup_free_ char *size =
        trace->processes.count > 1
            ? text_format("%zu processes, %zu threads", trace->processes.count, threads)
            : text_format("pid %d, %zu thread%s", manifest->process.pid, threads, plural(threads));

    if (manifest->frozen_at.realtime_ns > 0)
        put_fact(out, "Taken", format_utc(manifest->frozen_at.realtime_ns).text);
    put_fact(out, "Of", size);
    put_fact(out, "Reason", manifest->reason);
    put_fact(out, "Incident", manifest->incident.id);
    if (!trace_alert(trace))
        put_labels(out, &manifest->labels);
    return size ? 0 : -ENOMEM;
}

static void print_opening(Screen *screen, const Report *report) {
    const Trace *trace = report->trace;

    if (trace_has_history(trace) || report->verdict.ending.has_ended)
        print_verdict(screen, trace, &report->verdict);
    else
        screen_say(screen, STYLE_PLAIN,
                   "This trace has no history of its waits, so no stall was looked for.");
}

int prose_verdict(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    _cleanup_(printout_clear) Printout verdict = {0}, call = {0};

    if (printout_open(&verdict, VERDICT_COLUMNS, true) < 0 ||
        printout_open(&call, REPORT_COLUMNS, true) < 0)
        return -ENOMEM;

    print_opening(&verdict.screen, report);
    if (!ending_is_failure(&report->verdict.ending))
        print_focus(&call.screen, &report->focus, &report->verdict);
    if (printout_close(&verdict) < 0 || printout_close(&call) < 0)
        return -ENOMEM;

    markup_paragraphs(out, &verdict);
    if (call.size > 0) {
        fputs("<pre tabindex=\"0\">", out);
        markup_preformatted(out, &call);
        fputs("</pre>\n", out);
    }
    return 0;
}

int prose_alert(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    const Manifest *manifest = &report->trace->manifest;
    const ManifestAlert *alert = trace_alert(report->trace);

    if (!alert)
        return 0;

    fputs("<section id=\"alert\"><h2>Alert</h2><dl>\n", out);
    put_labels(out, &alert->annotations);
    put_fact(out, "Firing since", alert->starts_at);
    put_fact(out, "Source", alert->generator_url);
    fputs("</dl><dl class=\"facts\">\n", out);
    put_labels(out, &manifest->labels);
    put_fact(out, "Fingerprint", alert->fingerprint);
    fputs("</dl></section>\n", out);
    return 0;
}

static void put_blending(FILE *out, const Sketch *sketch) {
    static const char *const places[ZONES] = {
        [ZONE_PINNED] = "Around the marks",
        [ZONE_LEAD] = "On other threads at the time of the verdict",
        [ZONE_REST] = "Elsewhere",
    };
    TimeQuality quality = sketch->has_clock ? TIME_MEASURED : TIME_NONE;
    bool has_marks = sketch->highlights->count > 0;
    uint64_t longest_ns[ZONES], any_ns = 0;

    for (Zone zone = 0; zone < ZONES; zone++)
        any_ns |= longest_ns[zone] = sketch_longest_blend_ns(sketch, zone);
    if (any_ns == 0)
        return;

    fputs("<li>To keep the page small, short calls and waits are added up by stack.", out);
    for (Zone zone = has_marks ? 0 : ZONE_REST; zone < ZONES; zone++)
        if (longest_ns[zone] == 0)
            fprintf(out, " %s, none are.", places[zone]);
        else
            fprintf(out, " %s%s periods are up to %s%s long.", has_marks ? places[zone] : "",
                    has_marks ? ", the" : "The", format_time(quality, longest_ns[zone]).text,
                    sketch->has_clock ? "" : " events");
    if (sketch->blender.has_sampled)
        fputs(" In a period with many stacks, a sample of the rare ones stands for them all.", out);
    fputs(" The tables are exact. <code>--from</code>, <code>--to</code> and <code>--thread</code>"
          " make a page with more detail.</li>\n",
          out);
}

int prose_coarsening(FILE *out, _unused_ const Report *report, const Sketch *sketch) {
    put_blending(out, sketch);
    if (sketch->lanes_left_out > 0)
        fprintf(out, "<li>The %zu idlest of %zu lanes are left out.</li>\n", sketch->lanes_left_out,
                sketch->lanes_left_out + sketch->lanes.count);
    if (sketch->walk.nodes.count >= sketch->walk.max_nodes)
        fputs("<li>There were too many stacks, so some calls count as their callers' time.</li>\n",
              out);
    if (sketch->left_out)
        fprintf(out, "<li>The %s engine had no clock, and is not on the timeline.</li>\n",
                sketch->left_out);
    return 0;
}

static void put_warnings(FILE *out, const Strings *warnings) {
    for (size_t i = 0; i < MIN(warnings->count, MAX_WARNINGS); i++) {
        fputs("<li>Note: ", out);
        markup_text(out, warnings->items[i]);
        fputs(".</li>\n", out);
    }
}

int prose_notes(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    const Trace *trace = report->trace;

    put_warnings(out, &trace->warnings);
    fputs(
        trace->options.withholds_program_data
            ? "<li>This page holds no process titles and no argument registers; "
              "<code>--program-data</code> adds them.</li>\n"
            : "<li>This page may hold program data: process titles and argument registers.</li>\n",
        out);
    return 0;
}

int prose_report(FILE *out, const Report *report, _unused_ const Sketch *sketch) {
    _cleanup_(printout_clear) Printout printout = {0};

    if (printout_open(&printout, REPORT_COLUMNS, true) < 0)
        return -ENOMEM;

    report_print(report, REPORT_ROWS, &printout.screen);
    if (printout_close(&printout) < 0)
        return -ENOMEM;

    markup_preformatted(out, &printout);
    return 0;
}
