/*
 * Whatever can block runs as a job on a pool's threads, so that the event loop never waits.
 *
 * Jobs are submitted to lanes. A lane runs one job at a time, in order, so state that only one
 * lane's jobs touch needs no lock. A pool gives each user only a share of its threads: however
 * long one user's jobs hang, other users' still run.
 */
#pragma once

#include <sys/types.h>
#include <systemd/sd-event.h>

#include "common/macro.h"

typedef struct Pool Pool;
typedef struct Job Job;

typedef struct JobType {
    void (*prepare)(Job *job); /* On the loop, once the job is first in its lane. Optional. */
    void (*run)(Job *job);     /* On a thread of the pool. */
    void (*finish)(Job *job);  /* On the loop. It may free the job, but not the lane. */
} JobType;

typedef struct Lane {
    Pool *pool;
    uid_t user;
    Job *jobs; /* The first is with the pool, if `busy`. */
    bool busy;
} Lane;

/* Embed this in the job's own struct. */
struct Job {
    const JobType *type;
    Lane *lane;
    uid_t user;
    Job *lane_prev, *lane_next;
    Job *prev, *next;
};

int pool_new(sd_event *event, unsigned threads, unsigned threads_per_user, Pool **ret);

/* The pool must be idle. */
void pool_free(Pool *pool);

/* Whether every job that was submitted has finished. */
bool pool_is_idle(const Pool *pool);

/* Runs a job that need not wait for any other. */
void pool_submit(Pool *pool, uid_t user, Job *job, const JobType *type);

void lane_submit(Lane *lane, Job *job, const JobType *type);
