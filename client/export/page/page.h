/*
 * --format html: one page that needs nothing else. The build makes page.html, page.css and script/
 * into a template (embed.sh), and page.c fills in its slots:
 *
 *     report -> prose.c: the facts, the verdict and the notes, as HTML that needs no script
 *            -> data-tables.c: JSON for the tables
 *            -> highlights.c -> sketch.c, on a second decoding -> data-timeline.c: JSON to draw
 *
 * A recording's text enters only through markup.h, and the scripts only ever set it as text.
 */
#pragma once

#include "client/export/output.h"
#include "client/trace/trace.h"

/* Commits the output. Program data stays out only if the trace's options withhold it. */
int page_export(Trace *trace, Output *output, Error *error);
