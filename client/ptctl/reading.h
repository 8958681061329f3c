/* What the commands that read a source have in common. */
#pragma once

#include "client/trace/trace.h"
#include "common/options.h"

#define SOURCE_HELP \
    "SOURCE is a recording, a PTTRAIL_FILE, or a trace of perf, magic-trace or camtrail."

/* For settings that begin with a DecodeOptions. */
extern const Option decode_options[];

/* The one operand. Exits with EXIT_USAGE if there is not exactly one. */
const char *source_operand(const Usage *usage, Operands operands);

/* Tells the user on stderr what the trace lacks. Decoding may add to that, so call it after. */
void print_trace_warnings(const Trace *trace);

/* Has a long decode show its progress, if stderr is a terminal. */
void show_progress(Trace *trace);

/* Has a closed pipe or a limit on file size fail the write, rather than kill the process. */
void survive_failed_writes(void);

/* The exit code for a command that printed to stdout and got `r`. Prints any error. */
int conclude(int r, Error *error);
