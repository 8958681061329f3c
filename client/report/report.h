/*
 * One pass over the timeline feeds up to three sinks: a Profile of totals, a CallTree, and for a
 * triggered recording a Focus, which then decodes the offending call once more. The results are
 * plain data. One pass over the history, if there is one, gives its Coverage and its LongWaits.
 * The Verdict comes from the history too.
 * report-text.c and report-json.c only lay them out, and diff.c compares two profiles.
 */
#pragma once

#include "client/report/focus.h"
#include "client/report/long-waits.h"
#include "client/report/profile.h"
#include "client/report/screen.h"
#include "client/verdict/verdict.h"

typedef struct Report {
    SliceSink sink; /* Feeds the three below. */
    Trace *trace;
    Profile profile;
    CallTree tree; /* Empty unless `with_tree`. */
    bool with_tree;
    Focus focus;
    Coverage coverage;
    LongWaits long_waits;
    Verdict verdict;
} Report;

/* Rows of a tree that have less of its time are left out. */
enum { TREE_LEAST_PERCENT = 1 };

void report_init(Report *report, Trace *trace, bool with_tree);
void report_clear(Report *report);

int report_build(Report *report, Error *error);

/* Shows at most `top` rows of each table. Write errors are left in the stream. */
void report_print(const Report *report, size_t top, Screen *screen);

/* NULL without memory. */
json_object *report_to_json(const Report *report);
