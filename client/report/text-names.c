/* How the verdict names a thread, a process and a moment. */
#include <ctype.h>

#include "client/report/text.h"
#include "common/text.h"

enum { TITLE_COLUMNS = 64 };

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

static Name _printf_(1, 2) name_of(const char *format, ...) {
    Name name;

    FORMAT_ARGUMENTS(name.text, format);
    return name;
}

/* A command line's directories only take room. */
static void drop_directories(char *title) {
    for (char *word = title + strspn(title, " "); *word; word += strspn(word, " ")) {
        const char *slash = memrchr(word, '/', strcspn(word, " ") - 1);

        if (*word == '/' && slash)
            memmove(word, slash + 1, strlen(slash + 1) + 1);
        word += strcspn(word, " ");
    }
}

/* Its title, or else its name. A long one loses its middle, as the state comes last.
 */
static Name title_of(const TraceProcess *process, const char *title) {
    _cleanup_free_ char *text = text_to_printable(title ?: process->manifest->process.name ?: "");
    if (!text)
        return (Name){""};

    drop_directories(text);
    size_t width = text_width(text);
    if (width <= TITLE_COLUMNS)
        return name_of("%s", text);
    return name_of("%.*s..%s", (int)text_fit(text, TITLE_COLUMNS / 2).bytes, text,
                   text + text_fit(text, width - TITLE_COLUMNS / 2).bytes);
}

Name name_process(const TraceProcess *process, const char *title) {
    return name_of("process %d (%s)", process_pid(process), title_of(process, title).text);
}

static bool changes_title(const TraceProcess *process) {
    return ARRAY_FIND(title, &process->titles, !streq(title->text, process->titles.items[0].text));
}

Name name_thread(const Trace *trace, const TraceProcess *process, const ManifestThread *thread,
                 const char *title) {
    Name own = name_of("thread %d (%.64s)", thread->tid, thread->name ?: "");

    if (trace->processes.count == 1 && !(changes_title(process) && title))
        return own;
    if (process->manifest->threads.count == 1)
        return name_process(process, title);
    return name_of("%s of %s", own.text, name_process(process, title).text);
}

Name name_capitalized(Name name) {
    name.text[0] = (char)toupper((unsigned char)name.text[0]);
    return name;
}
