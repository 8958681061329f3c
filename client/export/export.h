/*
 * An exporter is a SliceSink that turns a timeline into one format, a track at a time. It appends
 * to an Output, which compresses, and replaces the file only once it is whole. Exporters may use
 * the report's analyses. ptctl/decode.c has the table of formats, and docs/exporting.md their use.
 * The HTML page is in page/.
 */
#pragma once

#include "client/export/output.h"
#include "client/timeline/slice.h"

/* Makes a sink that writes to `output`. What it has to leave out, it adds to trace->warnings. */
typedef int ExporterNew(Trace *trace, Output *output, SliceSink **ret);

ExporterNew perfetto_exporter_new;
ExporterNew events_exporter_new;
ExporterNew folded_exporter_new;
ExporterNew pprof_exporter_new;
ExporterNew svg_exporter_new;

/* Needs no timeline, as it copies packets. Commits the output, and fills a directory beside it. */
int perf_export(Trace *trace, Output *output, Error *error);
