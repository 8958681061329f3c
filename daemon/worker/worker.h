/*
 * The daemon's handle on a worker: a short-lived process with one user's rights, which does all
 * that touches that user's files and memory. The kernel thereby decides what the user may see, and
 * a file that is hostile or hangs takes only the worker with it. Replies are not trusted.
 *
 * Every call blocks, for at most the timeout, so they belong in jobs.
 */
#pragma once

#include "common/near-names.h"
#include "daemon/worker/message.h"
#include "daemon/worker/probe-site.h"
#include "daemon/worker/spawner.h"

typedef struct Worker Worker;

int worker_start(Spawner *spawner, Account *account, const Credentials *credentials, Worker **ret,
                 Error *error);
void worker_free(Worker *worker);
DEFINE_CLEANUP(Worker *, worker_free)

/* After a timeout or a crash. Other failures are the operation's own, and leave it usable. */
bool worker_is_lost(const Worker *worker);

/*
 * Turns the worker to the process of a live thread, and pins that process's root directory.
 * -EACCES if the kernel does not let the user inspect it; -ESRCH if the thread has exited.
 */
int worker_enter(Worker *worker, int thread_fd, int *ret_root_fd, Error *error);

/* For a process that has exited: looks for its files below a root that was pinned earlier. */
int worker_use_root(Worker *worker, int root_fd, Error *error);

int worker_list_mappings(Worker *worker, Mappings *ret, Error *error);

/*
 * Finds the very file that is mapped, if the user may read it. The result is an O_PATH descriptor:
 * closing any other kind can wait on a FUSE server, and every exec of a worker closes them all.
 */
int worker_open_image(Worker *worker, const Mapping *mapping, int *ret_fd,
                      FileIdentity *ret_identity, Error *error);

/* The same for a file that is to be probed. It is open for reading, unless it `may_stall`. */
int worker_open_for_probes(Worker *worker, const Mapping *mapping, int *ret_fd,
                           bool *ret_is_program, bool *ret_may_stall, Error *error);

/* The next piece of the file, from `offset`. -ESTALE if it no longer has this identity. */
int worker_read_image(Worker *worker, int fd, const FileIdentity *identity, uint64_t offset,
                      Buffer *ret, Error *error);

/* Appends a RECORD_ASLEEP for a thread that is blocked now, without disturbing it. */
int worker_read_sleeper(Worker *worker, pid_t pid, pid_t tid, Buffer *records, Error *error);

/* A function to look for in a file that the process knows as `path`. */
typedef struct ProbeQuery {
    const char *path;
    const char *name;    /* NULL for none. */
    const char *version; /* NULL for any. */
    bool exits;          /* Also find how calls can end. */
} ProbeQuery;

/* Where a function's code is in the file. -ENOENT if it has none. */
int worker_find_function(Worker *worker, int fd, const ProbeQuery *query, uint64_t *ret_offset,
                         uint64_t *ret_size, Error *error);

/* Unless `*caveat` is set already, sets it if the sites will miss some calls. */
int worker_find_probes(Worker *worker, int fd, const ProbeQuery *query, ProbeSites *ret,
                       char **caveat, Error *error);

/* `ret` gets a verdict for each site. */
int worker_check_sites(Worker *worker, int fd, const ProbeSites *sites, SiteVerdict *ret,
                       Error *error);

/* Adds the file's functions to `near`, if their names are nearer. */
int worker_find_near_names(Worker *worker, int fd, const ProbeQuery *query, NearNames *near,
                           Error *error);

/* Whether some thread of the process is asleep until input comes. */
bool worker_sees_wait_for_input(Worker *worker);

/* -EFAULT if the process has no memory there. */
int worker_read_word(Worker *worker, uint64_t address, uint64_t *ret, Error *error);

/* These two give O_PATH descriptors, and follow no symbolic link. The map must be `owner`'s. */
int worker_open_tmp(Worker *worker, int *ret_fd, Error *error);
int worker_open_perf_map(Worker *worker, int tmp_fd, pid_t pid, uid_t owner, int *ret_fd,
                         uint64_t *ret_size, Error *error);

/* Appends the next piece of the map to `text`. Returns 0 at its end, and otherwise 1. */
int worker_read_perf_map(Worker *worker, int fd, Buffer *text, Error *error);

/*
 * Reads the first pages in a range of the process's memory that are in use, and touches no others.
 * If there are none, `*ret_start` is the range's end.
 */
int worker_read_pages(Worker *worker, uint64_t start, uint64_t size, uint64_t *ret_start,
                      Buffer *ret, Error *error);

/* An O_PATH descriptor of what the process offers as its trail area. -EOPNOTSUPP if it has none. */
int worker_open_trail(Worker *worker, int *ret_fd, Error *error);

/* Fails unless the command exits with 0 in time. */
int worker_run_command(Worker *worker, const Strings *arguments, const Strings *environment,
                       uint64_t timeout_ns, Error *error);
