/* Runs ptgen, and holds decoders to what the program truly did. */
#pragma once

#include "tests/support/support.h"

typedef struct Call {
    uint64_t target;
    uint64_t time_ns;
} Call;

typedef struct Thread {
    pid_t tid;
    ARRAY(Call) calls;
    size_t n_checked;
} Thread;

typedef struct Truth {
    const char *directory;
    ARRAY(Thread) threads;
    size_t n_calls;
    size_t n_overflows;
    size_t n_signals;
} Truth;

typedef struct Decoded {
    size_t n_gaps;
    uint64_t worst_error_ns;
} Decoded;

const char *new_stream_directory(void);
Truth *read_truth(const char *directory);

#define generate(...)                                                                 \
    ({                                                                                \
        const char *directory_ = new_stream_directory();                              \
        ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", directory_, __VA_ARGS__)); \
        read_truth(directory_);                                                       \
    })

/* From a line of --format events. There are too many to build a JSON object of each. */
const char *value_of(const char *line, const char *key);
uint64_t number_of(const char *line, const char *key);

/* Asserts that these events, which it cuts up, hold every true call and no other. */
Decoded assert_true_events(Truth *truth, char *text);

/* Asserts that `perf script` finds as many calls in the perf.data, and no error. */
void assert_perf_agrees(const Truth *truth);
