/* An engine is one way to record what threads do. A session holds a list of them. */
#pragma once

#include "daemon/access/target.h"
#include "daemon/engine/ring.h"
#include "daemon/worker/worker.h"
#include "proto/control.h"

/* The rings that a thread can have. Each engine opens its own. */
typedef enum Stream {
    STREAM_SWITCHES, /* Context switches, whatever the engines. */
    STREAM_PT,
    STREAM_SAMPLES,
    STREAM_WAITS,
    STREAM_COUNT,
} Stream;

typedef struct EngineSetup {
    const AttachRequest *request;
    const Target *target;
    Worker *worker;        /* Turned to the target. */
    uint64_t buffer_bytes; /* A size that a ring can have. */
    Strings *notes;        /* For whatever the user should know of how it will record. */
} EngineSetup;

typedef struct Engine Engine;

/* Whatever fails with -EOPNOTSUPP means "not here, or not now", and lets `auto` try the next. */
typedef struct EngineType {
    const char *name;
    size_t buffer_offset; /* Of its own ring size, within AttachRequest. */
    bool reads_sleepers;  /* It wants the stacks of threads that are found asleep. */

    /* Whether this daemon can use it on this host. `detail` tells what it sees, or why not. */
    int (*probe)(Error *detail);

    /* The engine is freed with free(). */
    int (*create)(const EngineSetup *setup, Engine **ret, Error *error);

    /* Opens the engine's rings for one thread, disabled. Optional, as are the next two. */
    int (*open_thread)(const Engine *engine, const RingRequest *request, Ring rings[STREAM_COUNT],
                       Error *error);

    /* For an engine that records the process as a whole. Both block. */
    void (*start)(const Engine *engine);
    void (*stop)(Engine *engine);

    /* Writes its settings into a manifest. */
    void (*describe)(const Engine *engine, Manifest *manifest);
} EngineType;

/* The head of each engine's own struct. Engines do not change once created. */
struct Engine {
    const EngineType *type;
};

typedef ARRAY(Engine *) Engines;

extern const EngineType pt_engine, trail_engine, sample_engine;

/* In the order that `auto` tries them, and then NULL. */
extern const EngineType *const engine_types[];

const EngineType *engine_type_find(const char *name);

/* The ring size that `request` asks of this engine, or 0. */
uint64_t engine_requested_buffer(const EngineType *type, const AttachRequest *request);

bool engines_include(const Engines *engines, const EngineType *type);
bool engines_read_sleepers(const Engines *engines);
int engines_list_names(const Engines *engines, Strings *names);

/* These two block. */
void engines_start(const Engines *engines);
void engines_clear(Engines *engines);
