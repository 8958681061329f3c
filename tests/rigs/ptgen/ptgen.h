/*
 * ptgen makes Intel PT streams without the hardware. A plugin watches a program run under
 * qemu-x86_64, writes the packets that a CPU would, and notes what truly happened. The driver
 * starts QEMU and packs the result. This header is what the two agree on.
 *
 * They meet in a work directory:
 *
 *   settings   a spool of one Settings, from the driver
 *   process    a spool of ProcessNote
 *   code       a spool of the pages of anonymous code, as each was when it last ran anew
 *   TID.pt     a spool of packets
 *   TID.truth  a spool of Truth
 */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* The imaginary CPU: 2.6 GHz with a 24 MHz crystal, like the guest's stand-in device. */
enum {
    CPU_BUS_RATIO = 26,
    CPU_CRYSTAL_NUMERATOR = 216,
    CPU_CRYSTAL_DENOMINATOR = 2,
    CPU_TICKS_PER_CRYSTAL = CPU_CRYSTAL_NUMERATOR / CPU_CRYSTAL_DENOMINATOR,
};

/* Each level adds to the one before. */
typedef enum Timing { TIMING_NONE, TIMING_TSC, TIMING_MTC, TIMING_CYC } Timing;

typedef struct Settings {
    Timing timing;
    bool no_return_compression;
    bool long_tnt;
    bool deferred_tips;
    bool always_switch;
    bool awkward;
    bool skylake;
    bool kernel;
    uint64_t mtc_period;      /* an MTC every 2^n crystal ticks */
    uint64_t psb_period;      /* a PSB about every 2^(n + 11) bytes */
    uint64_t interrupt_every; /* mean distance in instructions; 0 for none */
    uint64_t overflow_every;  /* likewise */
    uint64_t limit;           /* the run ends when one stream has this many bytes */
    uint64_t filter_start;
    uint64_t filter_end; /* exclusive */
    uint64_t first_tsc;
    uint64_t seed;
} Settings;

typedef enum TruthKind {
    TRUTH_CALL,
    TRUTH_RETURN,
    TRUTH_SYSCALL,
    TRUTH_INTERRUPT,
    TRUTH_SIGNAL,
    TRUTH_SIGRETURN,
    TRUTH_OVERFLOW,
    TRUTH_PSB,
} TruthKind;

typedef struct Truth {
    uint64_t from;
    uint64_t to;
    uint64_t tsc;
    uint32_t offset; /* bytes in the stream so far */
    TruthKind kind;
} Truth;

typedef enum ProcessNoteKind { NOTE_THREAD, NOTE_MAPPING } ProcessNoteKind;

/* The path of a mapping whose offset is a place in the spool of code. */
#define ANONYMOUS_PATH "//anon"

typedef struct ProcessNote {
    ProcessNoteKind kind;
    pid_t tid;
    uint64_t tsc; /* 0 for the mappings that the program starts with */
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    char path[PATH_MAX];
} ProcessNote;
