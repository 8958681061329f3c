/* Reads SAMPLES_FILE or WAITS_FILE, giving both of their kinds of stack record one form. */
#pragma once

#include "common/cursor.h"
#include "common/symbols/unwind.h"
#include "proto/manifest.h"

typedef struct SampleStream {
    const SampleSettings *settings;
    Cursor cursor;
    const char *loss; /* Why samples are missing before the one just read, or the end; else NULL. */
} SampleStream;

static inline SampleStream sample_stream_over(Bytes bytes, const SampleSettings *settings) {
    return (SampleStream){settings, cursor_over(bytes)};
}

bool sample_stream_next(SampleStream *stream, Sample *ret);
