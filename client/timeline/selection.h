/* Carries out --thread, --from, --to and --min-duration. Those that are not given cost nothing. */
#pragma once

#include "client/timeline/slice.h"

typedef struct Selection {
    SliceSink *sink; /* Where to write: the first filter, or else the caller's sink itself. */
    SliceSink *window;
    SliceSink *duration;
} Selection;

/* Takes the unwanted threads out of the trace, and puts filters in front of `sink`. */
int selection_init(Selection *selection, Trace *trace, SliceSink *sink, Error *error);
void selection_clear(Selection *selection);
