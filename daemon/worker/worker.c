#include "daemon/worker/worker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/cursor.h"
#include "common/quantity.h"
#include "daemon/job/job.h"

#define NS_PER_FILE (50 * NS_PER_MS)
#define NS_PER_MIB (250 * NS_PER_MS)

struct Worker {
    Spawner *spawner;
    Account *account;
    const Credentials *rights;
    bool warm;
    WorkerProcess process;
    int thread_fd; /* The one that it has entered, or -1. */
};

#define DESCRIBE(name, Request, Reply, files) {sizeof(Request), sizeof(Reply), files},

static const struct {
    size_t request_bytes, reply_bytes;
    unsigned files;
} operations[] = {WORKER_OPERATIONS(DESCRIBE)};

Charge worker_memory_charge(const Worker *worker) {
    return charge_of(worker->account, RESOURCE_SNAPSHOT_MEMORY);
}

bool worker_is_lost(const Worker *worker) {
    return worker->process.socket_fd < 0;
}

void worker_give_back(Worker *worker) {
    Error ignored;

    if (worker->warm && !worker_is_lost(worker) &&
        call_let_go(worker, NULL, NO_ATTACHMENT, NULL, NULL, &ignored) >= 0)
        spawner_keep(worker->spawner, worker->rights, &worker->process);
    spawner_end(worker->spawner, &worker->process, false);
}

void worker_end(Worker *worker) {
    if (!worker)
        return;
    worker_give_back(worker);
    closep(&worker->thread_fd);
    free(worker);
}

static void at_end_of_job(void *worker) {
    worker_end(worker);
}

/* Closing any descriptor but an O_PATH one can wait on a FUSE server. */
static bool is_well_formed(Operation operation, const Message *reply) {
    enum { MAX_ERRNO = 4095 };

    if (reply->code != 0)
        return reply->code < 0 && reply->code >= -MAX_ERRNO && reply->body.count == sizeof(Error);
    if (reply->body.count != operations[operation].reply_bytes)
        return false;
    return reply->with.fd < 0 || fcntl(reply->with.fd, F_GETFL) & O_PATH ||
           (operation == OPERATION_open_image && ((ImageReply *)reply->body.items)->readable);
}

static int lose(Worker *worker, int code, const Deadline *deadline, Error *error) {
    spawner_end(worker->spawner, &worker->process, code == -ETIMEDOUT);
    if (code == -ETIMEDOUT)
        return error_set(error, code,
                         "no answer within %s (worker-timeout); is a file system stalled?",
                         format_duration(deadline->timeout_ns).text);
    if (code == -EPIPE || code == -ECONNRESET)
        return error_set(error, -EPIPE, "a worker process died");
    return error_set_errno(error, code, "cannot talk to a worker process");
}

int worker_call(Worker *worker, Operation operation, const void *request, Attachment in,
                void *reply, Attachment *out, Error *error) {
    _cleanup_(message_clear) Message answer = {.with = NO_ATTACHMENT};
    Deadline *deadline = job_deadline();
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

    deadline->left_ns += operations[operation].files * NS_PER_FILE;
    int r = message_send(worker->process.socket_fd, (int32_t)operation,
                         (Bytes){request, operations[operation].request_bytes}, &in);
    if (r >= 0)
        r = message_receive(worker->process.socket_fd,
                            began_ns + MIN(deadline->left_ns, deadline->timeout_ns), &answer);

    uint64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
    deadline->left_ns -= MIN(deadline->left_ns, waited_ns);
    deadline->left_ns += answer.with.bytes.count * NS_PER_MIB / MIB;
    if (r < 0 || !is_well_formed(operation, &answer))
        return lose(worker, r < 0 ? r : -EBADMSG, deadline, error);
    if (answer.code < 0)
        return error_set(error, answer.code, "%.*s", (int)answer.body.count, answer.body.items);

    if (operation == OPERATION_enter) {
        closep(&worker->thread_fd);
        worker->thread_fd = fcntl(in.fd, F_DUPFD_CLOEXEC, 0);
    }
    if (reply)
        bytes_read_versioned(buffer_bytes(&answer.body), reply, answer.body.count);
    if (out)
        *out = TAKE(answer.with, NO_ATTACHMENT);
    return 0;
}

/* Only root may follow map_files. That takes no path of the user's, and asks no file system. */
bool worker_has_found_twin(const Worker *worker, const Mapping *mapping,
                           const FileIdentity *found) {
    struct statx mapped;
    char path[64];

    snprintf(path, sizeof(path), "../../map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
    return statx(worker->thread_fd, path, AT_STATX_DONT_SYNC, STATX_INO, &mapped) == 0 &&
           mapped.stx_ino == found->inode &&
           makedev(mapped.stx_dev_major, mapped.stx_dev_minor) != found->device;
}

static int begin(Worker *worker, Error *error) {
    const Credentials *rights = worker->rights;
    Buffer groups = {(uint8_t *)rights->groups.items, rights->groups.count * sizeof(gid_t)};

    int r = spawner_start(worker->spawner, clock_ns(CLOCK_MONOTONIC) + job_deadline()->timeout_ns,
                          &worker->process);
    if (r < 0)
        return error_set_errno(error, r, "cannot start a worker");
    return call_assume(worker, &(Identity){rights->uid, rights->gid}, (Attachment){-1, groups},
                       NULL, NULL, error);
}

int worker_start(const Employer *employer, WorkerKind kind, Worker **ret, Error *error) {
    Worker *worker = malloc(sizeof(*worker));

    if (!worker || (kind != WORKER_LASTING && job_defer(at_end_of_job, worker) < 0)) {
        free(worker);
        return error_oom(error);
    }
    *worker = (Worker){
        .spawner = employer->spawner,
        .account = employer->account,
        .rights = kind == WORKER_OWNER ? employer->credentials
                                       : credentials_for_parsing(employer->credentials),
        .warm = kind == WORKER_WARM,
        .process = {-1, -1, charge_of(employer->account, RESOURCE_WORKERS)},
        .thread_fd = -1,
    };

    spawner_release_dead(worker->spawner);
    if (worker->warm)
        charge_set(&worker->process.charge, 1);
    else if (kind != WORKER_LASTING && charge_add(&worker->process.charge, 1, error) < 0)
        return error_set(error, -EDQUOT, "cannot start a worker: %s", error->text);

    int r = worker->warm && spawner_take_kept(worker->spawner, worker->rights, &worker->process)
                ? 0
                : begin(worker, error);
    if (r < 0 && kind == WORKER_LASTING)
        worker_end(worker);
    else if (r < 0)
        spawner_end(worker->spawner, &worker->process, false);
    else
        *ret = worker;
    return r;
}
