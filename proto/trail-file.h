/*
 * The file that libpttrail writes under PTTRAIL_FILE: chunks, each appended by a single write, so
 * that a process's children can share it. A reader skips the kinds that it does not know.
 */
#pragma once

#include "proto/trail.h"

#define TRAIL_FILE_MAGIC UINT64_C(0x016c696172747089) /* "\x89ptrail", and the format's version */

typedef enum TrailChunkKind {
    TRAIL_CHUNK_START,  /* The run that this one was forked from, or 0, as a uint64_t. */
    TRAIL_CHUNK_MODULE, /* A TrailModule. */
    TRAIL_CHUNK_NAMES,  /* The run's next names. */
    TRAIL_CHUNK_EVENTS, /* The thread's next TrailEvents. */
} TrailChunkKind;

typedef struct TrailChunk {
    uint64_t magic;
    uint32_t kind; /* TrailChunkKind */
    uint32_t size; /* Of what follows. */
    uint64_t run;  /* A number for this process, until it execs. */
    uint32_t pid;
    uint32_t tid;
    char thread_name[16];
    uint64_t tsc; /* These three are one moment. */
    uint64_t ns;  /* CLOCK_MONOTONIC_RAW */
    uint64_t realtime_ns;
} TrailChunk;

/* A piece of code that is mapped from now on. */
typedef struct TrailModule {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint8_t build_id_size;
    uint8_t build_id[31];
    char path[]; /* Ends in NUL. */
} TrailModule;
