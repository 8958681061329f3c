/* The parts of the report as text. */
#pragma once

#include "client/report/report.h"
#include "common/quantity.h"

/* Of a column of times or counts, with the space before it. */
enum { CELL_COLUMNS = 9 };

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

/* With its file and line, if there is room. */
void put_function(Screen *screen, Style style, const Symbol *symbol);

void print_functions(Screen *screen, const Trace *trace, const EngineTotals *engine, size_t top);
void print_slowest(Screen *screen, const Trace *trace, const EngineTotals *engine);
void print_waits(Screen *screen, const EngineTotals *engine);

/* text-waits.c */

void print_long_waits(Screen *screen, const Report *report);

/* text-path.c */

/*
 * "f < caller < its caller", in a few lines at most; "<<" stands where frames are left out.
 * `path` ends at a NULL or at `count`, which is at most PATH_FRAMES.
 */
void put_path(Screen *screen, const Symbol *const *path, size_t count, bool has_more);

/* text-trees.c */

void print_tree(Screen *screen, const Trace *trace, const TreeRoot *root);
void print_focus(Screen *screen, const Focus *focus, const Profile *profile);
