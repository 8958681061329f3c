/* Runs a program under QEMU and the plugin, and holds what came of it. */
#pragma once

#include "common/error.h"
#include "tests/rigs/ptgen/ptgen.h"
#include "tests/rigs/ptgen/spool.h"

/* ns = tsc * TIME_MULT >> TIME_SHIFT, as perf would say of the imaginary CPU. */
enum { TIME_SHIFT = 31, TIME_MULT = (UINT64_C(10) << TIME_SHIFT) / CPU_BUS_RATIO };

/* The bits of intel_pt's attr.config. */
enum {
    CONFIG_PT = 1 << 0,
    CONFIG_CYC = 1 << 1,
    CONFIG_MTC = 1 << 9,
    CONFIG_TSC = 1 << 10,
    CONFIG_NORETCOMP = 1 << 11,
    CONFIG_BRANCH = 1 << 13,
    CONFIG_MTC_PERIOD_SHIFT = 14,
    CONFIG_PSB_PERIOD_SHIFT = 24,
};

typedef struct RunThread {
    pid_t tid;
    uint64_t first_tsc;
    Spool *stream_spool;
    Spool *truth_spool;
    Bytes stream;
    const Truth *truths;
    size_t n_truths;
    uint64_t cut; /* bytes dropped from the stream's start */
} RunThread;

typedef struct Run {
    Settings settings;
    char name[16];
    pid_t pid;
    int status; /* as from waitpid() */
    uint64_t last_tsc;
    Spool *notes;
    Spool *code;
    ARRAY(RunThread) threads; /* in the order they began */
    ARRAY(const ProcessNote *) mappings;
} Run;

/* Set run->settings first. Keeps its files in `directory`, and removes them. */
int run_program(Run *run, const char *directory, char **argv, Error *error);
void run_clear(Run *run);

/* Keeps the last `size` bytes of each stream, and the truth from the first PSB among them. */
void run_cut_to_ring(Run *run, size_t size);

uint64_t run_config(const Run *run);

static inline uint64_t run_ns(uint64_t tsc) {
    return (unsigned __int128)tsc * TIME_MULT >> TIME_SHIFT;
}
