/*
 * Workers are forked from one small process, the spawner. Forking the daemon itself would copy its
 * descriptors, of which it has several for each thread that it records, and then need an exec.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "daemon/access/quota.h"

typedef struct Spawner Spawner;

/* Runs pttrace-worker, from beside this program. `timeout_ns` bounds the sending of a message. */
int spawner_new(uint64_t timeout_ns, Spawner **ret, Error *error);
void spawner_free(Spawner *spawner);

typedef struct WorkerProcess {
    int socket_fd;
    int pidfd;
    Charge charge;
} WorkerProcess;

/* These block. Any thread may call them. */

/* A new worker, which is still root and waits to be told whose rights to take. */
int spawner_start(Spawner *spawner, uint64_t deadline_ns, WorkerProcess *process);

/* One that `may_be_stuck` in the kernel, where no kill reaches it, stays charged until it dies. */
void spawner_end(Spawner *spawner, WorkerProcess *process, bool may_be_stuck);
void spawner_release_dead(Spawner *spawner);

/* A few idle workers are kept, one of which the next job with the same rights can take. */
void spawner_keep(Spawner *spawner, const Credentials *rights, WorkerProcess *process);
bool spawner_take_kept(Spawner *spawner, const Credentials *rights, WorkerProcess *process);
void spawner_end_kept(Spawner *spawner, uid_t uid);
