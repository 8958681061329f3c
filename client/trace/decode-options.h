/* What the user can say about how a source is read. All zero means the defaults. */
#pragma once

#include <sched.h>

#include "client/trace/wall-clock.h"

typedef enum DecoderChoice { DECODER_AUTO, DECODER_LIBIPT } DecoderChoice;

enum { MAX_CHOSEN_THREADS = 256, MAX_CHOSEN_NAMES = 16, CHOSEN_NAME_BYTES = 64 };

typedef struct ThreadChoice {
    pid_t tids[MAX_CHOSEN_THREADS];
    size_t count;
    char names[MAX_CHOSEN_NAMES][CHOSEN_NAME_BYTES];
    size_t name_count;
} ThreadChoice;

static inline bool chooses_threads(const ThreadChoice *choice) {
    return choice->count + choice->name_count > 0;
}

typedef struct Moment {
    enum { NOT_GIVEN, AFTER_START, BEFORE_END, ON_CLOCK, ON_WALL_CLOCK } anchor;
    uint64_t ns;
    WallTime wall_time; /* In place of that, for ON_WALL_CLOCK. */
} Moment;

/* The strings must outlive the Trace. */
typedef struct DecodeOptions {
    const char *symfs;    /* Stands for the root directory when looking for binaries. */
    const char *perf_map; /* Names JIT code. */
    DecoderChoice decoder;
    uint32_t jobs;      /* Threads to use; 0 for one for each CPU. */
    bool inline_frames; /* In PT timelines. Sampled stacks always have them. */

    /* Leaves process titles and a trigger's argument registers out of the Trace altogether. */
    bool withholds_program_data;

    const char *engine; /* NULL for all. */
    ThreadChoice threads;
    Moment from;
    Moment to;
    uint64_t min_duration_ns;

    FILE *progress; /* A terminal to show it on. */
} DecodeOptions;

static inline uint32_t decode_options_jobs(const DecodeOptions *options) {
    cpu_set_t cpus;

    if (options->jobs > 0)
        return options->jobs;
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (uint32_t)CPU_COUNT(&cpus) : 1;
}
