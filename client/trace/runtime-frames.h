/* Names and lines for the words that stand for a runtime's frames in a history's stacks. */
#pragma once

#include "client/trace/trace.h"

/* Fills the process's `named_words` from its history's tables, which must still have their links.
 */
int runtime_frames_read(Trace *trace, TraceProcess *process);

/* NULL if the process's recording does not name it. */
const NamedWord *runtime_frames_find(const TraceProcess *process, uint64_t word);

/* The line of a frame, whether it is a runtime's or native. It has no file if that is not known. */
SourceLine process_frame_line(const TraceProcess *process, uint64_t word, uint64_t time_ns);

void runtime_functions_free(RuntimeFunction *functions);
