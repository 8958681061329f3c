/* How the verdict names a thread, a process and a moment. */
#include <ctype.h>

#include "client/report/text.h"
#include "common/text.h"

enum { TITLE_COLUMNS = 52 };

TimeText format_moment(const Trace *trace, uint64_t time_ns) {
    TimeText utc = format_utc(realtime_of(&trace->manifest.frozen_at, time_ns)), moment;

    snprintf(moment.text, sizeof(moment.text), "%.12s",
             strchr(utc.text, 'T') ? strchr(utc.text, 'T') + 1 : "");
    return moment;
}

void put_moment(Screen *screen, const Trace *trace, const char *prefix, uint64_t time_ns) {
    if (time_ns > 0 && trace->manifest.frozen_at.realtime_ns > 0)
        screen_wrap(screen, 0, STYLE_PLAIN, "%s%s", prefix, format_moment(trace, time_ns).text);
}

void put_moment_heading(Screen *screen, const Trace *trace) {
    if (trace->manifest.frozen_at.realtime_ns > 0)
        screen_put(screen, STYLE_HEADING, "  %12s", "BEGAN");
}

/* A plain command line begins with the program's directory, which only takes room. */
static const char *without_directory(const char *title) {
    const char *slash = memrchr(title, '/', strcspn(title, " "));

    return title[0] == '/' && slash[1] ? slash + 1 : title;
}

/* Its title at that time, or else its name. */
static Name title_of(const TraceProcess *process, TimeWindow window) {
    const char *title = process_title_in(process, window);
    _cleanup_free_ char *printable = text_to_printable(title ? without_directory(title) : process->manifest->process.name ?: "");
    Extent extent = text_fit(printable ?: "", TITLE_COLUMNS);
    Name name;

    snprintf(name.text, sizeof(name.text), "%.*s%s", (int)extent.bytes, printable ?: "",
             printable && printable[extent.bytes] ? ".." : "");
    return name;
}

static Name _printf_(1, 2) name_of(const char *format, ...) {
    Name name;

    FORMAT_ARGUMENTS(name.text, format);
    return name;
}

Name name_process(const TraceProcess *process, TimeWindow window) {
    return name_of("process %d (%s)", process_pid(process), title_of(process, window).text);
}

static bool changes_title(const TraceProcess *process) {
    return ARRAY_FIND(title, &process->titles, !streq(title->text, process->titles.items[0].text));
}

Name name_thread(const Trace *trace, const TraceProcess *process, const ManifestThread *thread,
                 TimeWindow window) {
    Name own = name_of("thread %d (%.64s)", thread->tid, thread->name ?: "");

    if (trace->processes.count == 1 &&
        !(changes_title(process) && process_title_in(process, window)))
        return own;
    if (process->manifest->threads.count == 1)
        return name_process(process, window);
    return name_of("%s of %s", own.text, name_process(process, window).text);
}

Name name_capitalized(Name name) {
    name.text[0] = (char)toupper((unsigned char)name.text[0]);
    return name;
}
