/*
 * Writes a perf.data with one Intel PT event: begin, build-ids, the PT settings, records about
 * tasks, chunks of trace, and finish, in that order.
 */
#pragma once

#include <linux/perf_event.h>

#include "client/source/perf-layout.h"
#include "common/array.h"

#define BYTES_OF(value) ((Bytes){(const uint8_t *)&(value), sizeof(value)})

typedef struct PerfWriter {
    FILE *file;
    bool pipe; /* The form that needs no seeking. */
    struct perf_event_attr attr;
    Buffer build_ids;
    ARRAY(PerfSection) index; /* Of the AUXTRACE records. */
    int result;
} PerfWriter;

/* Who a record is about, and when. */
typedef struct PerfStamp {
    uint32_t pid, tid;
    uint64_t time, cpu;
} PerfStamp;

typedef struct PerfChunk {
    uint64_t offset;    /* Among all that its buffer has taken. */
    uint64_t reference; /* A TSC from about then. */
    uint32_t buffer, tid, cpu;
} PerfChunk;

void perf_writer_begin(PerfWriter *writer, FILE *file, bool pipe, uint64_t config, bool switches);

/* Does nothing if `elf` has none. */
void perf_write_build_id(PerfWriter *writer, const char *path, Bytes elf);

/* Fills in the kind, the PMU and which bit of the config means what. */
void perf_write_pt_info(PerfWriter *writer, PtInfo info);

/* The name may be NULL. */
void perf_write_record(PerfWriter *writer, uint32_t type, uint16_t misc, Bytes body,
                       const char *name, PerfStamp stamp);
void perf_write_comm(PerfWriter *writer, uint16_t misc, const char *name, PerfStamp stamp);
void perf_write_mapping(PerfWriter *writer, uint64_t start, uint64_t size, uint64_t offset,
                        const char *path, PerfStamp stamp);
void perf_write_chunk(PerfWriter *writer, PerfChunk chunk, Bytes bytes);

/* Flushes, frees what the writer holds, and returns the first failure of any step. */
int perf_writer_finish(PerfWriter *writer);
