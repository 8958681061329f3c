/* The container of perf.data, in file or pipe form: finds its records and what describes them. */
#pragma once

#include "client/source/perf-layout.h"
#include "client/trace/trace.h"
#include "proto/perf-record.h"

/* The CPU that a PT buffer belongs to if the file is per-CPU, and else the thread. */
typedef int32_t BufferId;

/* A record about tasks or buffers, with what its trailer says. */
typedef struct Sideband {
    PerfRecord record;
    PerfOrigin origin; /* Zeros for what the trailer leaves out. */
    int32_t cpu;
} Sideband;

/* The payload of an AUXTRACE record. */
typedef struct AuxChunk {
    BufferId buffer;
    pid_t tid;
    uint64_t offset; /* Among all that the buffer has taken. */
    Bytes bytes;     /* Filled up to a multiple of 8 with zeros. */
} AuxChunk;

/* A place at which a buffer was full, or the like. */
typedef struct AuxLoss {
    BufferId buffer;
    uint64_t offset;
} AuxLoss;

typedef struct NamedBuildId {
    const char *path;
    Bytes build_id;
} NamedBuildId;

/* Points into the input. */
typedef struct PerfFile {
    bool incomplete; /* Any buffer may have gone on beyond its last chunk. */
    bool per_cpu;
    bool snapshots;      /* Chunks may overlap. */
    bool starts_at_exec; /* Nothing was traced before the first exec. */
    bool has_kernel;     /* The kernel was traced too. */
    bool timed;          /* Packets and records have times on one clock. */
    uint64_t end_ns;
    ARRAY(Sideband) sideband;      /* In time order. */
    ARRAY(AuxChunk) chunks;        /* By buffer, and then oldest first. */
    ARRAY(AuxLoss) losses;         /* By buffer and offset. */
    ARRAY(NamedBuildId) build_ids; /* By path. */
} PerfFile;

/* Also fills in the manifest's host, clock and PT settings, and warns of damage. */
int perf_file_parse(PerfFile *file, Bytes input, Trace *trace, Error *error);
void perf_file_clear(PerfFile *file);

/* Empty if none was recorded. */
Bytes perf_file_build_id(const PerfFile *file, const char *path);
