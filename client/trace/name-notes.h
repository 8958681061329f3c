/* Tells why names, lines or callers are missing, and how to get them. */
#pragma once

#include "client/trace/trace.h"

/* Call it after decoding: it goes by what was looked up. Without memory, notes are left out. */
void name_notes_list(const Trace *trace, Strings *notes);
