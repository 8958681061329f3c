/* The lines above the verdict. */
#include <inttypes.h>

#include "client/report/text.h"
#include "common/text.h"

enum { LISTED_PROGRAMS = 4, LISTED_PIDS = 3, SUMMARY_COLUMNS = 150 };

static void print_taken(Screen *screen, const Manifest *manifest) {
    time_t seconds = (time_t)(manifest->frozen_at.realtime_ns / NS_PER_S);
    char text[64];
    struct tm moment;

    if (seconds > 0 && gmtime_r(&seconds, &moment) &&
        strftime(text, sizeof(text), "%F %T UTC", &moment) > 0)
        print_field(screen, "Taken", STYLE_PLAIN, "%s%s%s", text, manifest->host.name ? " on " : "",
                    manifest->host.name ?: "");
}

static void print_reason(Screen *screen, const Manifest *manifest) {
    const ManifestTrigger *hit = &manifest->trigger;

    if (manifest->reason && *manifest->reason)
        print_field(screen, "Reason", hit->kind == TRIGGER_NONE ? STYLE_PLAIN : STYLE_WORSE, "%s",
                    manifest->reason);
    if (hit->arguments.count > 0) {
        put_field(screen, "", STYLE_PLAIN, "Argument registers:");
        ARRAY_FOREACH(argument, &hit->arguments)
            put_more(screen, " 0x%" PRIx64, *argument);
        screen_end_line(screen);
    }
    if (hit->suppressed > 0)
        print_field(screen, "", STYLE_PLAIN, "%" PRIu64 " earlier hit%s made no recording",
                    hit->suppressed, plural(hit->suppressed));
}

static bool is_named(const TraceProcess *process, const char *name) {
    return streq(process->manifest->process.name ?: "", name);
}

/* "nginx (pids 5, 6)" or "postgres (40 processes)". Returns how many they are. */
static size_t put_program(Screen *screen, const Trace *trace, const char *name) {
    size_t count = 0, listed = 0;

    ARRAY_FOREACH(process, &trace->processes)
        count += is_named(process, name);
    if (count > LISTED_PIDS) {
        put_more(screen, "%s (%zu processes)", name, count);
        return count;
    }

    put_more(screen, "%s (pid%s", name, plural(count));
    ARRAY_FOREACH(process, &trace->processes)
        if (is_named(process, name))
            put_more(screen, "%s %d", listed++ > 0 ? "," : "", process_pid(process));
    put_more(screen, ")");
    return count;
}

static void print_processes(Screen *screen, const Trace *trace) {
    size_t programs = 0, left = trace->processes.count;

    put_field(screen, "Process", STYLE_PLAIN, "%s", "");
    ARRAY_FOREACH(process, &trace->processes) {
        const char *name = process->manifest->process.name ?: "";

        if (programs == LISTED_PROGRAMS)
            break;
        if (ARRAY_FIND(first, &trace->processes, is_named(first, name)) != process)
            continue;
        put_more(screen, "%s", programs++ > 0 ? ", " : "");
        left -= put_program(screen, trace, name);
    }
    if (left > 0)
        put_more(screen, " and %zu more", left);
    put_more(screen, ", %zu thread%s", trace->threads.count, plural(trace->threads.count));
    screen_end_line(screen);
}

static void print_incident(Screen *screen, const Trace *trace) {
    const ManifestIncident *incident = &trace->manifest.incident;
    size_t count = 0;

    ARRAY_FOREACH(process, &trace->processes)
        count += incident->id && streq(process->manifest->incident.id ?: "", incident->id);
    if (count == 0 || incident->size <= 1)
        return;

    put_field(screen, "Incident", STYLE_PLAIN, "%s", incident->id);
    if (count < incident->size)
        put_more(screen, ", %zu of its %" PRIu32 " recordings; 'ptctl report %s' reads all", count,
                 incident->size, incident->id);
    else
        put_more(screen, ", all %zu recordings", count);
    if (count < trace->processes.count)
        put_more(screen, "; and %zu from elsewhere", trace->processes.count - count);
    screen_end_line(screen);
}

static void print_alert(Screen *screen, const Trace *trace, const Verdict *verdict) {
    const ManifestAlert *alert = trace_alert(trace);
    if (!alert)
        return;

    const Labels *annotations = &alert->annotations;
    const char *summary =
        labels_get(annotations, "summary") ?: labels_get(annotations, "description");
    _cleanup_free_ char *printable = summary ? text_to_printable(summary) : NULL;

    put_field(screen, "Alert", STYLE_PLAIN, "firing");
    if (verdict->alert_ns > 1)
        put_moment(screen, trace, " since ", verdict->alert_ns);
    if (printable) {
        Extent extent = text_fit(printable, SUMMARY_COLUMNS);

        put_more(screen, ": %.*s%s", (int)extent.bytes, printable,
                 printable[extent.bytes] ? ".." : "");
    }
    screen_end_line(screen);
}

void print_header(Screen *screen, const Trace *trace, const Verdict *verdict) {
    print_processes(screen, trace);
    print_incident(screen, trace);
    print_taken(screen, &trace->manifest);
    print_reason(screen, &trace->manifest);
    print_alert(screen, trace, verdict);
}
