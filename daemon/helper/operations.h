/*
 * pttrace-worker does all that touches a user's files or memory, so that pttraced need not.
 *
 * pttraced starts it once, as the spawner, which forks a worker for each socket that it is sent. A
 * worker first takes one user's rights for good, and then serves the operations of proto/worker.h
 * until the daemon hangs up. Each operation is defined by a SERVE() in this folder.
 */
#pragma once

#include "daemon/helper/trail-area.h"

/* The most of a file or of memory that one reply carries. */
#define PIECE_BYTES MIB

/* What lasts from one operation to the next, and what is attached to the current one. */
typedef struct Context {
    int thread_fd; /* /proc/PID/task/TID of the process that the worker is turned to, or -1. */
    int root_fd;
    TrailAccess trail;
    Attachment in, out;
    struct HistoryWorker *history; /* Once it has become one. */
    struct SiteSwitcher *switcher; /* Likewise. */
} Context;

/* Declares the parameters `context`, `request`, `reply` and `error`. */
// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define SERVE(name, Request, Reply)                                                            \
    int serve_##name(Context *context, _unused_ const Request *request, _unused_ Reply *reply, \
                     _unused_ Error *error)
// NOLINTEND(bugprone-macro-parentheses)
#define DECLARE_OPERATION(name, Request, Reply, files) SERVE(name, Request, Reply);
WORKER_OPERATIONS(DECLARE_OPERATION)

/* Leaves the process as a stop would have, if this is a switcher whose daemon has been killed. */
void switcher_outlive_daemon(Context *context);

/* The executable ones in a maps file of /proc. */
int list_mappings(int dir_fd, const char *path, Mappings *ret, Error *error);
