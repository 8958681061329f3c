/*
 * An inspection has a worker look at the process with the owner's rights. It checks that the owner
 * may still see it, brings the code map up to date, and reads the stacks of sleeping threads.
 */
#pragma once

#include "daemon/session/session.h"

typedef struct Sleeper {
    pid_t tid;
    uint64_t switches; /* Unless 0, only the sleep after so many context switches will do. */
    Buffer record;     /* A RECORD_ASLEEP, or nothing if the thread was awake. */
} Sleeper;

typedef struct Inspection {
    Session *session;
    Mappings recorded;
    uint64_t unseen_from_ns;
    ARRAY(Sleeper) sleepers;
    bool wants_filter;

    Worker *worker;
    bool alive;
    Mappings scanned; /* What /proc showed, if the process lives. */
    bool sleepers_denied;
    PtFilter filter;
    int filter_result; /* If negative, `filter` is empty and `filter_error` tells why. */
    Error filter_error;
} Inspection;

/* On the loop, just before the job runs: takes what the sideband has told since the last one. */
void inspection_prepare(Inspection *inspection);

int inspection_add_sleeper(Inspection *inspection, pid_t tid, uint64_t switches);
const Buffer *inspection_sleeper(const Inspection *inspection, pid_t tid);

/*
 * These block, and belong to the worker lane. -EACCES means that the owner has no right to the
 * process. Once it has exited there is nobody to ask, and the last answer stands.
 */
int inspection_authorise(Inspection *inspection, Error *error);
int inspection_run(Inspection *inspection, Error *error); /* Authorises too. */

/* On the loop: gives the session's threads the stacks that they were waiting for. */
void inspection_hand_over(const Inspection *inspection);

/* At the end of a job. Jobs that wait for a busy loop to finish them would use up max-workers. */
void inspection_dismiss_worker(Inspection *inspection);

void inspection_clear(Inspection *inspection);

/* Schedules one in the background. `unseen_from_ns` is 0 unless mappings may have been missed. */
void inspect_soon(Session *session, uint64_t unseen_from_ns);
