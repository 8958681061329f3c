/*
 * Workers are forked from one small process. Forking the daemon itself would copy its descriptors,
 * of which it has several for each thread that it records, and then need an exec.
 */
#pragma once

#include "daemon/access/quota.h"

/* The daemon starts that process by running itself with this argument and a socket as descriptor 3.
 */
#define SPAWNER_ARGUMENT "--worker"
enum { WORKER_SOCKET_FD = 3 }; /* A worker has its own socket there too. */

typedef struct Spawner Spawner;

int spawner_new(uint64_t timeout_ns, Spawner **ret);
void spawner_free(Spawner *spawner);

uint64_t spawner_timeout_ns(const Spawner *spawner);

/* A worker that is still root, and waits to be told whose rights to take. */
typedef struct WorkerProcess {
    int socket_fd;
    int pidfd;
    Charge charge;
} WorkerProcess;

/* Blocks. Any thread may call these. */
int spawner_start(Spawner *spawner, Account *account, WorkerProcess *ret, Error *error);

/* One that `may_be_stuck` in the kernel, where a kill cannot reach it, stays charged until it dies.
 */
void spawner_end(Spawner *spawner, WorkerProcess *process, bool may_be_stuck);

/* That process's main(). */
int spawner_serve(void);
