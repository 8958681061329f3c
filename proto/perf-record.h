/*
 * The kernel's perf records, as they stand in rings and in a recording's files. Our events ask for
 * PERF_SAMPLE_TID and PERF_SAMPLE_TIME, so every record but a sample ends with those two.
 */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "common/cursor.h"

/* Our own record type: where a thread was found asleep. See PerfAsleep. */
enum { RECORD_ASLEEP = 0x5054 };

typedef struct PerfRecord {
    uint32_t type;
    uint16_t misc;
    Bytes whole; /* With the header. */
    Bytes body;  /* Without it. */
} PerfRecord;

/* Returns 1 with a record, 0 at the end, or -EBADMSG if what is left is no whole record. */
int perf_record_next(Cursor *cursor, PerfRecord *ret);

typedef struct PerfOrigin {
    pid_t pid;
    pid_t tid;
    uint64_t time;
} PerfOrigin;

/* The parsers below return 0 or -EBADMSG. What they give points into the record. */

/* Who made a record of one of our events, and when. Works on every type. */
int perf_record_origin(const PerfRecord *record, PerfOrigin *ret);

/* PERF_RECORD_MMAP and PERF_RECORD_MMAP2 */
typedef struct PerfMmap {
    pid_t pid;
    pid_t tid;
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    dev_t device; /* These three are 0 where the record does not tell. */
    uint64_t inode;
    uint64_t generation;
    Bytes build_id; /* Stands in their place in some. */
    bool executable;
    bool shared;
    const char *path;
} PerfMmap;

int perf_record_mmap(const PerfRecord *record, PerfMmap *ret);

typedef struct PerfComm {
    pid_t pid;
    pid_t tid;
    bool exec;
    const char *name;
} PerfComm;

int perf_record_comm(const PerfRecord *record, PerfComm *ret);

/* PERF_RECORD_FORK and PERF_RECORD_EXIT */
typedef struct PerfTask {
    pid_t pid;
    pid_t parent_pid;
    pid_t tid;
    pid_t parent_tid;
    uint64_t time;
} PerfTask;

int perf_record_task(const PerfRecord *record, PerfTask *ret);

/* PERF_RECORD_LOST */
int perf_record_lost(const PerfRecord *record, uint64_t *ret_count);

/* PERF_RECORD_SAMPLE, for a sample_type of TID, TIME and any of CALLCHAIN, REGS_USER, STACK_USER */
typedef struct PerfSample {
    PerfOrigin origin;
    Bytes callchain; /* 64-bit addresses, innermost first, with PERF_CONTEXT_* marks among them */
    uint64_t abi;    /* PERF_SAMPLE_REGS_ABI_* */
    Bytes registers; /* 64-bit values in the order of the mask's bits; empty without an ABI */
    Bytes stack;     /* From the stack pointer up, as far as it could be read */
} PerfSample;

int perf_record_sample(const PerfRecord *record, uint64_t sample_type, uint64_t register_mask,
                       PerfSample *ret);

/*
 * RECORD_ASLEEP, in format version 1: the place of a thread that slept through a whole session, and
 * so caused no sample. It is from /proc, which tells these two registers and no others.
 */
typedef struct PerfAsleep {
    PerfOrigin origin;
    uint64_t ip;
    uint64_t sp;
    Bytes stack;
} PerfAsleep;

int perf_record_asleep(const PerfRecord *record, PerfAsleep *ret);
