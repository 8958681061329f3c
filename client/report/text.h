/* The parts of the report as text. */
#pragma once

#include "client/report/report.h"
#include "client/report/short-name.h"
#include "common/quantity.h"

/* Of a column of times or counts, with the space before it. */
enum { CELL_COLUMNS = 9 };

/* The verdict must fit a screen of this size. */
enum { FIRST_SCREEN_LINES = 24, FIRST_SCREEN_COLUMNS = 100 };

/* On a narrower screen, tables leave the time of day out. */
enum { COLUMNS_FOR_MOMENTS = 80 };

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

/* text-tables.c */

/* Without a clock, times only count events, and must not look like times. */
QuantityText format_time(TimeQuality quality, uint64_t time_ns);

/* A dash for 0. */
void put_time(Screen *screen, Style style, TimeQuality quality, uint64_t time_ns);
void put_count(Screen *screen, Style style, uint64_t count);
void put_heading(Screen *screen, const char *heading);

/* With its file and line, if there is room. `rival` is as for name_shorten(). */
void put_function(Screen *screen, Style style, const Symbol *symbol, const char *rival);

void print_functions(Screen *screen, const Trace *trace, const EngineTotals *engine, size_t top);
void print_slowest(Screen *screen, const Report *report, const EngineTotals *engine, size_t top);
void print_waits(Screen *screen, const Report *report, const EngineTotals *engine, size_t top);

/* Says how many of a table's rows are not shown, if any. */
void print_more_rows(Screen *screen, size_t rows, size_t top);

/* text-waits.c */

void print_long_waits(Screen *screen, const Report *report, size_t top);

/* text-path.c */

/*
 * "f < caller < its caller", in a few lines at most; "<<" stands where frames are left out.
 * `path` ends at a NULL or at `count`, which is at most PATH_FRAMES.
 */
void put_path(Screen *screen, const Symbol *const *path, size_t count, bool has_more);

/* The same in at most `lines`, with the source lines of the program's innermost frames. */
void put_call_path(Screen *screen, const CallPath *path, size_t lines);

/* How many frames are left without those by which the C library starts a thread. */
size_t path_end_in_program(const CallPath *path);

/* text-names.c */

/* "14:54:23.180", in UTC. */
TimeText format_moment(const Trace *trace, uint64_t time_ns);

/* The same after `prefix`, or nothing if it is not known. */
void put_moment(Screen *screen, const Trace *trace, const char *prefix, uint64_t time_ns);

/* Of a column of those, each after two spaces. */
void put_moment_heading(Screen *screen, const Trace *trace);

typedef struct Name {
    char text[512];
} Name;

/* "process 7 (postgres: app shop UPDATE)", with its name if the title is NULL. */
Name name_process(const TraceProcess *process, const char *title);

/* "thread 8 (worker)". Among several processes, or if the title tells more, its process too. */
Name name_thread(const Trace *trace, const TraceProcess *process, const ManifestThread *thread,
                 const char *title);

static inline Name name_stalled(const Trace *trace, const ExplainedStall *stall) {
    return name_thread(trace, stall->process, stall->thread, stall_title(stall));
}

Name name_capitalized(Name name);

/* text-header.c */

enum { LABEL_COLUMNS = 9 };

#define put_field(screen, label, style, ...)                          \
    (screen_put(screen, STYLE_HEADING, "%-*s", LABEL_COLUMNS, label), \
     screen_wrap(screen, LABEL_COLUMNS, style, __VA_ARGS__))
#define put_more(screen, ...) screen_wrap(screen, LABEL_COLUMNS, STYLE_PLAIN, __VA_ARGS__)
#define print_field(screen, ...) (put_field(screen, __VA_ARGS__), screen_end_line(screen))

/* What was recorded, when and why. */
void print_header(Screen *screen, const Trace *trace, const Verdict *verdict);

/* text-verdict.c */

/* Returns whether it told of a crash or a stall. */
bool print_verdict(Screen *screen, const Trace *trace, const Verdict *verdict);
void print_other_stalls(Screen *screen, const Trace *trace, const Verdict *verdict, size_t top);
void print_idle_threads(Screen *screen, Trace *trace, const Verdict *verdict);

/* text-causes.c */

void print_chain(Screen *screen, const Trace *trace, const Chain *chain);
void put_root_cause(Screen *screen, const Trace *trace, const Chain *chain);

/* text-goroutines.c */

/* Prints nothing if the slow call is no goroutine's, or stayed on its thread. */
void print_goroutine_call(Screen *screen, const Trace *trace, const Verdict *verdict);
void print_goroutines_at_lock(Screen *screen, const Trace *trace, const Goroutines *goroutines);
void print_goroutines(Screen *screen, const Trace *trace, const Goroutines *goroutines, size_t top);

/* text-crash.c */

void print_ending(Screen *screen, const Trace *trace, const Ending *ending);

/* In one sentence. */
void print_ending_briefly(Screen *screen, const Trace *trace, const Ending *ending);

/* text-trees.c */

void print_tree(Screen *screen, const Trace *trace, const TreeRoot *root);
void print_focus(Screen *screen, const Focus *focus, const Verdict *verdict);
