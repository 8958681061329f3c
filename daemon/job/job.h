/*
 * Whatever can block runs as a job on a pool's threads, so that the event loop never waits.
 *
 * A job has three steps: `prepare` and `finish` on the loop, and `run` on a thread between them.
 * Jobs that touch the same state are submitted to one lane, which runs them one at a time and in
 * order, so that state needs no lock. Each pool gives a user only a share of its threads and keeps
 * one for root: however long some users' jobs hang, root's still run.
 */
#pragma once

#include <sys/types.h>
#include <systemd/sd-event.h>

#include "common/error.h"

typedef enum PoolKind {
    POOL_ADMISSIONS, /* So that no client waits behind snapshots to be let in. */
    POOL_RINGS,      /* So that rings freeze at once, while recordings are being written. */
    POOL_FILES,      /* Workers and the disk. */
    POOL_PROBES,     /* Removing a uprobe takes a tenth of a second. */
    POOL_COMMANDS,
    POOL_COUNT,
} PoolKind;

/* The daemon's own chores have a share apart from every user's. */
#define CHORES_USER ((uid_t)-1)

typedef struct Jobs Jobs;
typedef struct Job Job;

/* `timeout_ns` is how long a job may wait for workers, before allowances. */
int jobs_new(sd_event *event, uint64_t timeout_ns, Jobs **ret);
bool jobs_are_idle(const Jobs *jobs);

/* They must be idle. */
void jobs_free(Jobs *jobs);

typedef struct JobType {
    size_t size; /* The job gets a copy of its state, of this size. With 0, it gets the pointer. */
    void (*prepare)(void *state); /* Once the job is first in its lane. Optional. */
    int (*run)(void *state, Error *error);
    void (*finish)(void *state, int result, const Error *error); /* It must not free the lane. */
    const char *name; /* Its thread has this name during `run`, for `ps -L` to show. Optional. */
} JobType;

typedef struct Lane {
    Jobs *jobs;
    PoolKind pool;
    uid_t user;
    Job *queue; /* The first is with the pool, if `busy`. */
    bool busy;
} Lane;

/* Neither fails. Without memory for the job, `finish` is called at once, with -ENOMEM. */
void lane_submit(Lane *lane, const JobType *type, void *state);
void job_submit(Jobs *jobs, PoolKind pool, uid_t user, const JobType *type, void *state);

/* The rest is for use within `run`. */

/*
 * The job's one deadline, as the time that it may still spend waiting for workers. Only that time
 * counts, so a slow disk of the daemon's own is not taken for a user's stalled file system.
 */
typedef struct Deadline {
    uint64_t timeout_ns; /* No single wait is longer. */
    uint64_t left_ns;
} Deadline;

Deadline *job_deadline(void);

/* Has `release` called on `object` as soon as `run` returns, latest first. */
int job_defer(void (*release)(void *object), void *object);
