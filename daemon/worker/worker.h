/*
 * The daemon's handle on a worker: a process with one user's rights, which does all that touches
 * that user's files and memory. The kernel thereby decides what the user may see, and a file that
 * is hostile or hangs takes only the worker with it. Replies are not trusted.
 *
 * Every call blocks, and belongs in a job. The job's deadline covers all of them together, with an
 * allowance for each file and each MiB. A worker is given back when its job's `run` returns.
 */
#pragma once

#include "daemon/worker/spawner.h"
#include "proto/worker.h"

typedef struct Worker Worker;

/* Who starts a worker, and pays for it. */
typedef struct Employer {
    Spawner *spawner;
    Account *account;
    const Credentials *credentials;
} Employer;

typedef enum WorkerKind {
    WORKER_OWNER,   /* With the employer's rights. */
    WORKER_PARSER,  /* The same, but never root's. It is handed descriptors. */
    WORKER_WARM,    /* A parser that is kept between jobs, to be quick, and is never refused. */
    WORKER_LASTING, /* A parser that outlasts its job, until worker_end(). */
} WorkerKind;

int worker_start(const Employer *employer, WorkerKind kind, Worker **ret, Error *error);

/* For a job that goes on without it. */
void worker_give_back(Worker *worker);

void worker_end(Worker *worker);

/* call_NAME() for each operation. `out` is for its bytes or its descriptor, and may be NULL. */
int worker_call(Worker *worker, Operation operation, const void *request, Attachment in,
                void *reply, Attachment *out, Error *error);

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define DEFINE_CALL(name, Request, Reply, files)                                         \
    static inline int call_##name(Worker *worker, const Request *request, Attachment in, \
                                  Reply *reply, Attachment *out, Error *error) {         \
        return worker_call(worker, OPERATION_##name, request, in, reply, out, error);    \
    }
// NOLINTEND(bugprone-macro-parentheses)
WORKER_OPERATIONS(DEFINE_CALL)

/* For an operation that gives a descriptor. `fd` goes with the request, and may be -1. */
int call_for_fd(Worker *worker, Operation operation, const void *request, int fd, void *reply,
                int *ret_fd, Error *error);

/* For what a job gathers from it, on the account of whoever pays for it. */
Charge worker_memory_charge(const Worker *worker);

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

/* The same, for the kernel to match mappings against. -EXDEV on overlayfs and FUSE. */
int worker_open_mapped_inode(Worker *worker, const Mapping *mapping, int *ret_fd, Error *error);

/* Whether `found` has the mapped file's inode number, but lies in another subvolume or layer. */
bool worker_has_found_twin(const Worker *worker, const Mapping *mapping, const FileIdentity *found);

/* As worker_open_image(), for a file to probe. It is readable, unless that could stall. */
int worker_open_for_probes(Worker *worker, const Mapping *mapping, int *ret_fd, ImageReply *ret,
                           Error *error);

/* The next piece of the file, from `offset`. -ESTALE if it no longer has this identity. */
int worker_read_image(Worker *worker, int fd, const FileIdentity *identity, uint64_t offset,
                      Buffer *ret, Error *error);

/* `name` and `version` may be NULL. */
FunctionQuery function_query(const char *path, const char *name, const char *version, bool exits);

/* Unless `*caveat` is set already, sets it if the sites will miss some calls. */
int worker_find_probes(Worker *worker, int fd, const FunctionQuery *query, ProbeSites *ret,
                       char **caveat, Error *error);

/* `ret` gets a verdict for each site. */
int worker_check_sites(Worker *worker, int fd, const ProbeSites *sites, SiteVerdict *ret,
                       Error *error);

/* Adds the file's functions to `near`, if their names are nearer. */
int worker_find_near_names(Worker *worker, int fd, const FunctionQuery *query, NearNames *near,
                           Error *error);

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

/* Fails unless the command exits with 0 in time. */
int worker_run_command(Worker *worker, const Strings *arguments, const Strings *environment,
                       uint64_t timeout_ns, Error *error);
