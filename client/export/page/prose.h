/* The parts of the page that are words. Each writes HTML, and returns 0 or -ENOMEM. */
#pragma once

#include "client/export/page/sketch.h"
#include "client/report/report.h"

typedef int ProseWriter(FILE *out, const Report *report, const Sketch *sketch);

ProseWriter prose_title;
ProseWriter prose_facts; /* When, where and why it was recorded. */
ProseWriter prose_verdict;
ProseWriter prose_alert;
ProseWriter prose_coarsening; /* What the timeline has given up to stay small. */
ProseWriter prose_notes;      /* What the recording lacks, and what the page withholds. */
ProseWriter prose_report;     /* All that `ptctl report` prints. */
