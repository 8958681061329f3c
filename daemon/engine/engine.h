/*
 * An engine is one way to record what threads do, and a session holds a list of them. Each owns its
 * data, from opening its rings to the files in a recording, and has a folder here and a row in
 * engine.c. The session opens, freezes and copies the perf rings that an engine asks for; whatever
 * else the engine keeps, it copies itself, within the same pause. Waits and samples are in the
 * session's history, which every session has.
 */
#pragma once

#include "daemon/engine/capture.h"
#include "daemon/history/history.h"

typedef struct EngineSetup {
    Visit *visit;          /* Authorised. */
    uint64_t buffer_bytes; /* A size that a ring can have; if `in_history`, as it was asked. */
    Strings *notes;        /* For whatever the user should know of how it will record. */
    HistoryNeeds *history;
    const Histories *histories;
} EngineSetup;

/* An option of the attach request that only one engine heeds. */
typedef struct EngineOption {
    const char *name;
    size_t offset, size;
} EngineOption;

#define ENGINE_OPTION(name, member) \
    { name, offsetof(AttachRequest, member), sizeof(((AttachRequest *)0)->member) }

/* The program's own wish for a snapshot. It can write anything here. */
typedef struct ProgramRequest {
    pid_t inner_tid;
    uint64_t tsc;
    uint32_t total; /* Since attach, with those that found another waiting. */
    Error reason;
} ProgramRequest;

/*
 * Every function may block, and runs in a job. All but `probe`, `create` and `whole_from` are
 * optional. Whatever fails with -EOPNOTSUPP means "not here, or not now", and
 * lets `auto` try the next engine.
 */
typedef struct EngineType {
    const char *name;
    size_t buffer_offset; /* Of its own ring size, within AttachRequest. */
    EngineOption options[4];
    unsigned rings;        /* How many perf rings it opens for each thread. */
    bool in_history;       /* All that it records is there. */
    bool sees_all_threads; /* Also those that end before the daemon has heard of them. */
    ManifestGap pause;     /* With a cause if a snapshot leaves a gap that its data do not show. */

    /* Whether this daemon can use it on this host. `detail` tells what it sees, or why not. */
    int (*probe)(Error *detail);

    /* Whether `auto` should choose it for this process, where it would start but serve badly. */
    int (*suits)(const Tracee *tracee, Error *error);

    /* What it needs of the history for this request. Does not block. */
    int (*plan_history)(const AttachRequest *request, HistoryNeeds *needs, Error *error);

    /* Its life. `start` comes once the rings are enabled, and free() after `stop`. */
    int (*create)(const EngineSetup *setup, Engine **ret, Error *error);
    int (*start)(Engine *engine, Error *error);
    void (*stop)(Engine *engine);

    /* Opens its rings for one thread, disabled. */
    int (*open_thread)(Engine *engine, const RingRequest *request, Ring *rings, Error *error);

    /* The process's code has changed. If this returns true, `tune_thread` follows for each. */
    bool (*on_new_code)(Engine *engine, Visit *visit);
    int (*tune_thread)(Engine *engine, const Ring *rings, Error *error);

    /* The program may have called for the daemon. True if it wants a snapshot. */
    bool (*take_request)(Engine *engine, ProgramRequest *ret);

    /*
     * Copying, in one job. `prepare` gets the memory, and comes after `freeze` only if the rings
     * are overwriting what the snapshot is for. `copy` must resume even if `prepare` has failed.
     */
    int (*prepare)(Engine *engine, Capture *capture, Error *error);
    void (*freeze)(Engine *engine, Capture *capture);
    int (*copy)(Engine *engine, Capture *capture, Error *error);
    int (*finish_copy)(Engine *engine, Capture *capture, Error *error);
    void (*free_copy)(void *own);

    /* Writing, in the next. The code map and the history come first. `complete` may add threads. */
    int (*complete)(Engine *engine, Capture *capture, const Visit *visit, Error *error);
    int (*write_thread)(const Engine *engine, const Capture *capture, const ThreadCopy *copy,
                        ManifestThread *thread, Draft *draft, Error *error);
    int (*write)(Engine *engine, const Capture *capture, const Visit *visit, Draft *draft,
                 Error *error);

    /* Since when nothing of this thread has been overwritten: 0 for ever, UINT64_MAX if unknown. */
    uint64_t (*whole_from)(const Engine *engine, const Capture *capture, const ThreadCopy *copy);

    /* The time of the oldest thing that it has outside the history. Without this, all code is kept.
     */
    uint64_t (*kept_from)(const Engine *engine, const Capture *capture);
} EngineType;

/* The head of each engine's own struct. */
struct Engine {
    const EngineType *type;
    const Tracee *tracee;
    unsigned number;     /* Among its session's. */
    unsigned first_ring; /* Among each thread's. */
};

/* Declares `engine` as each of the tracee's engines that has this function. */
// NOLINTBEGIN(bugprone-macro-parentheses): they are a declarator and a member
#define ENGINES_WITH(function, engine, tracee)                                           \
    for (size_t index_ = 0; index_ < (tracee)->engines.count; index_++)                  \
        for (Engine *engine = (tracee)->engines.items[index_], **once_ = &engine; once_; \
             once_ = NULL)                                                               \
            if (engine->type->function)
// NOLINTEND(bugprone-macro-parentheses)

/* In the order that `auto` tries them, and then NULL. */
extern const EngineType *const engine_types[];

/* -EINVAL, with the names that there are. */
int engine_type_find(const char *name, const EngineType **ret, Error *error);

/* The ring size that `request` asks of this engine, or 0. */
uint64_t engine_requested_buffer(const EngineType *type, const AttachRequest *request);

/* The one that has all of its data in the history, and so serves a process that is gone. */
const EngineType *engine_type_in_history(void);

/* Tells of options that belong to an engine that is not in use. */
void engines_note_unused_options(const Tracee *tracee, Strings *notes);

/* Whether any has a perf ring for each thread. */
bool engines_have_rings(const Engines *engines);

int engines_list_names(const Engines *engines, Strings *names);

/* These three block. The first gives the visit's tracee one more. */
int engines_add(const EngineType *type, const EngineSetup *setup, Error *error);
void engines_clear(Engines *engines);
void capture_clear(Capture *capture, const Tracee *tracee);
