/* What the user can say about how a source is read. All zero means the defaults. */
#pragma once

#include "common/macro.h"

typedef enum DecoderChoice { DECODER_AUTO, DECODER_LIBIPT } DecoderChoice;

/* The strings must outlive the Trace. */
typedef struct DecodeOptions {
    const char *symfs;    /* Stands for the root directory when looking for binaries. */
    const char *perf_map; /* Names JIT code. */
    DecoderChoice decoder;
    uint32_t jobs;      /* Threads to use; 0 for one for each CPU. */
    bool inline_frames; /* In PT timelines. Sampled stacks always have them. */
} DecodeOptions;
