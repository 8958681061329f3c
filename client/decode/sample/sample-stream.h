/* Reads SAMPLES_FILE or WAITS_FILE, giving both of their kinds of stack record one form. */
#pragma once

#include "client/decode/sample/machine.h"
#include "common/cursor.h"
#include "proto/manifest.h"

typedef struct Sample {
    uint64_t time_ns;
    bool found_asleep; /* Read from /proc, and not taken by the kernel. */
    Machine machine;   /* Knows no register if the thread had no user state, as when it exits. */
    Bytes callchain; /* The return addresses along the frame pointers, if the kernel walked them. */
} Sample;

typedef struct SampleStream {
    const SampleSettings *settings;
    Cursor cursor;
    const char *loss; /* Why samples are missing before the one just read, or the end; else NULL. */
} SampleStream;

static inline SampleStream sample_stream_over(Bytes bytes, const SampleSettings *settings) {
    return (SampleStream){settings, cursor_over(bytes)};
}

bool sample_stream_next(SampleStream *stream, Sample *ret);
