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
    TRAIL_CHUNK_RING,   /* A TrailRingTaken. */
    TRAIL_CHUNK_FINISH, /* Empty. The run has written out all its rings, to exit or exec. */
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

/*
 * Events wait in rings until they are written. So that a crash loses none, each ring is a mapped
 * file: PATH.rings/RUN-SLOT, with the run in 16 hexadecimal digits and the slot in 4. A run that
 * finishes removes its own.
 */
#define TRAIL_RINGS_SUFFIX ".rings"

enum {
    FILE_RING_ORDER = 16,
    FILE_RING_EVENTS = 1 << FILE_RING_ORDER,
    FILE_RING_BYTES = FILE_RING_EVENTS * sizeof(TrailEvent),
    FILE_BUFFER_EVENTS = FILE_RING_EVENTS / 4, /* A ring has up to two that are unwritten. */
};

/* The thread's events go to this ring, from this index on. */
typedef struct TrailRingTaken {
    uint64_t slot;
    uint64_t first;
} TrailRingTaken;

typedef struct TrailRingName {
    char text[sizeof("0123456789abcdef-0123")];
} TrailRingName;

static inline TrailRingName trail_ring_name(uint64_t run, uint64_t slot) {
    static const char digits[] = "0123456789abcdef";
    TrailRingName name = {.text[16] = '-'};

    for (int i = 15; i >= 0; i--, run /= 16)
        name.text[i] = digits[run % 16];
    for (int i = 20; i > 16; i--, slot /= 16)
        name.text[i] = digits[slot % 16];
    return name;
}

/* A piece of code that is mapped from now on. */
typedef struct TrailModule {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint8_t build_id_size;
    uint8_t build_id[31];
    char path[]; /* Ends in NUL. */
} TrailModule;
