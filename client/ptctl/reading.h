/* What the commands that read a source have in common. */
#pragma once

#include "client/export/export.h"
#include "client/ptctl/sources.h"

#define SOURCE_HELP                                                                            \
    "SOURCE is a recording (its path, its name, or 'latest'), a PTTRAIL_FILE, or a trace of\n" \
    "perf, magic-trace or camtrail."

#define SOURCES_HELP                                                          \
    SOURCE_HELP " Several recordings of one host make one timeline, and an\n" \
                "incident's ID or 'latest-incident' stands for all of its recordings."

OptionParser option_threads; /* ThreadChoice: adds "12", "12,13" or "12 13" */
OptionParser option_moment;  /* Moment: "1.5ms", "-2ms", "@422896530300" or "@422.9s" */

/* For settings that begin with a DecodeOptions. */
extern const Option decode_options[];

/* Tells the user on stderr what the trace lacks. Decoding may add to that, so call it after. */
void print_trace_warnings(const Trace *trace);

/* Has a long decode show its progress, if stderr is a terminal. */
void show_progress(Trace *trace);

Packing gzip_packing(const DecodeOptions *options);

/* Writes the whole timeline through an exporter, and commits the output. */
int export_timeline(Trace *trace, ExporterNew *exporter_new, Output *output, Error *error);

/* Has a closed pipe or a limit on file size fail the write, rather than kill the process. */
void survive_failed_writes(void);

/* The exit code for a command that printed to stdout and got `r`. Prints any error. */
int conclude(int r, Error *error);
