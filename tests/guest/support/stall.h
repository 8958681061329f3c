/* A file that keeps whoever opens it waiting, as one on a stalled FUSE mount would. */
#pragma once

#include "tests/guest/support/puppet.h"

typedef struct Stall {
    int fd;
    Child *client; /* Whose snapshot waits for the file. */
    pid_t worker;
} Stall;

/* Gives Alice's puppet such a perf map, asks for a snapshot, and returns once a worker waits. */
Stall *stall_snapshot(const Puppet *puppet, const char *session);

/* Lets the worker go on, if it still lives. */
void stall_end(Stall *stall);

/* Whether the worker is dead or dying. */
bool stall_worker_is_killed(const Stall *stall);
