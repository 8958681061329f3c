/* What a Perfetto timeline has beside its slices: wake-ups, process titles and the trigger. */
#pragma once

#include "client/export/perfetto-stream.h"

/* `sequences` has that of each thread's own track, or 0 for a thread that has none. */
int perfetto_write_marks(PerfettoStream *stream, const uint32_t *sequences, Error *error);
