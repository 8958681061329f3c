#include "daemon/worker/worker.h"

#include <fcntl.h>

#include "common/clock.h"
#include "common/quantity.h"
#include "proto/perf-record.h"

struct Worker {
    Spawner *spawner;
    WorkerProcess process;
};

void worker_free(Worker *worker) {
    if (worker)
        spawner_end(worker->spawner, &worker->process, false);
    free(worker);
}

bool worker_is_lost(const Worker *worker) {
    return worker->process.socket_fd < 0;
}

static int call(Worker *worker, const Message *request, Message *reply, Error *error) {
    enum { MAX_ERRNO = 4095 };
    uint64_t timeout_ns = spawner_timeout_ns(worker->spawner) +
                          (request->operation == OPERATION_RUN_COMMAND ? request->size : 0);

    int r = message_send(worker->process.socket_fd, request);
    if (r >= 0)
        r = message_receive(worker->process.socket_fd, clock_ns(CLOCK_MONOTONIC) + timeout_ns,
                            reply);
    if (r >= 0 && (reply->code > 0 || reply->code < -MAX_ERRNO ||
                   (reply->has_fd && !(request->flag && reply->flag) &&
                    !(fcntl(reply->fd, F_GETFL) & O_PATH))))
        r = -EBADMSG;
    if (r >= 0)
        return reply->code < 0 ? error_set(error, reply->code, "%s", reply->text ?: "failed") : 0;

    spawner_end(worker->spawner, &worker->process, r == -ETIMEDOUT);
    if (r == -ETIMEDOUT)
        return error_set(error, r,
                         "no answer within %s (worker-timeout); is a file system stalled?",
                         format_duration(timeout_ns).text);
    if (r == -EPIPE || r == -ECONNRESET)
        return error_set(error, -EPIPE, "a worker process died");
    return error_set_errno(error, r, "cannot talk to a worker process");
}

/* The kernel drops a descriptor that the daemon has no room for. */
static int take_fd(Message *reply, int *ret_fd, Error *error) {
    if (!reply->has_fd)
        return error_set_errno(error, -EMFILE, "cannot take a descriptor from a worker");
    *ret_fd = TAKE_FD(reply->fd);
    return 0;
}

int worker_start(Spawner *spawner, Account *account, const Credentials *credentials, Worker **ret,
                 Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    _cleanup_(worker_freep) Worker *worker = malloc(sizeof(*worker));

    if (!worker)
        return error_oom(error);
    *worker = (Worker){spawner, {-1, -1}};

    int r = spawner_start(spawner, account, &worker->process, error);
    if (r >= 0)
        r = call(worker, &(Message){OPERATION_ASSUME, .credentials = *credentials}, &reply, error);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(worker);
    return 0;
}

int worker_enter(Worker *worker, int thread_fd, int *ret_root_fd, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r =
        call(worker, &(Message){OPERATION_ENTER, .has_fd = true, .fd = thread_fd}, &reply, error);
    return r < 0 ? r : take_fd(&reply, ret_root_fd, error);
}

int worker_use_root(Worker *worker, int root_fd, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    return call(worker, &(Message){OPERATION_USE_ROOT, .has_fd = true, .fd = root_fd}, &reply,
                error);
}

int worker_list_mappings(Worker *worker, Mappings *ret, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_LIST_MAPPINGS}, &reply, error);
    if (r < 0)
        return r;

    *ret = TAKE_STRUCT(reply.mappings);
    return 0;
}

int worker_open_image(Worker *worker, const Mapping *mapping, int *ret_fd,
                      FileIdentity *ret_identity, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_OPEN_IMAGE, .mapping = *mapping}, &reply, error);
    if (r < 0)
        return r;

    *ret_identity = reply.identity;
    return take_fd(&reply, ret_fd, error);
}

int worker_read_image(Worker *worker, int fd, const FileIdentity *identity, uint64_t offset,
                      Buffer *ret, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = {
        OPERATION_READ_IMAGE, .identity = *identity, .offset = offset, .has_fd = true, .fd = fd,
    };

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;
    if (reply.payload.count == 0 || reply.payload.count > identity->size - offset)
        return error_set(error, -ESTALE, "the file is not as long as it claims");

    *ret = TAKE_STRUCT(reply.payload);
    return 0;
}

int worker_read_sleeper(Worker *worker, pid_t pid, pid_t tid, Buffer *records, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    PerfOrigin origin = {pid, tid, clock_ns(RECORDING_CLOCK)};

    int r = call(worker, &(Message){OPERATION_READ_SLEEPER, .tid = tid}, &reply, error);
    if (r < 0)
        return r;

    PerfAsleep asleep = {origin, reply.ip, reply.sp, buffer_bytes(&reply.payload)};
    return perf_record_append_asleep(records, &asleep) < 0 ? error_oom(error) : 0;
}

static Message query_for(Operation operation, int fd, const ProbeQuery *query) {
    return (Message){operation,
                     .text = (char *)query->name,
                     .mapping.path = (char *)query->path,
                     .version = (char *)query->version,
                     .flag = query->exits,
                     .has_fd = true,
                     .fd = fd};
}

int worker_find_function(Worker *worker, int fd, const ProbeQuery *query, uint64_t *ret_offset,
                         uint64_t *ret_size, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = query_for(OPERATION_FIND_FUNCTION, fd, query);

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;

    *ret_offset = reply.offset;
    *ret_size = reply.size;
    return 0;
}

int worker_open_tmp(Worker *worker, int *ret_fd, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_OPEN_TMP}, &reply, error);
    return r < 0 ? r : take_fd(&reply, ret_fd, error);
}

int worker_open_perf_map(Worker *worker, int tmp_fd, pid_t pid, uid_t owner, int *ret_fd,
                         uint64_t *ret_size, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = {
        OPERATION_OPEN_PERF_MAP, .tid = pid, .uid = owner, .has_fd = true, .fd = tmp_fd,
    };

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;

    *ret_size = reply.size;
    return take_fd(&reply, ret_fd, error);
}

int worker_read_perf_map(Worker *worker, int fd, Buffer *text, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = {OPERATION_READ_PERF_MAP, .offset = text->count, .has_fd = true, .fd = fd};

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;
    if (buffer_append(text, reply.payload.items, reply.payload.count) < 0)
        return error_oom(error);
    return reply.payload.count > 0;
}

int worker_read_pages(Worker *worker, uint64_t start, uint64_t size, uint64_t *ret_start,
                      Buffer *ret, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_READ_PAGES, .offset = start, .size = size}, &reply,
                 error);
    if (r < 0)
        return r;

    uint64_t skipped = reply.offset - start;
    if (skipped > size || reply.payload.count > size - skipped)
        return error_set(error, -EBADMSG, "a worker process read other pages than it was asked to");

    *ret_start = reply.offset;
    *ret = TAKE_STRUCT(reply.payload);
    return 0;
}

int worker_open_trail(Worker *worker, int *ret_fd, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_OPEN_TRAIL}, &reply, error);
    return r < 0 ? r : take_fd(&reply, ret_fd, error);
}

int worker_open_for_probes(Worker *worker, const Mapping *mapping, int *ret_fd,
                           bool *ret_is_program, bool *ret_may_stall, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_OPEN_IMAGE, .mapping = *mapping, .flag = true},
                 &reply, error);
    *ret_is_program = reply.is_program;
    *ret_may_stall = !reply.flag;
    return r < 0 ? r : take_fd(&reply, ret_fd, error);
}

int worker_find_probes(Worker *worker, int fd, const ProbeQuery *query, ProbeSites *ret,
                       char **caveat, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = query_for(OPERATION_FIND_PROBES, fd, query);

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;
    if (!*caveat)
        *caveat = TAKE_PTR(reply.text);

    for (Cursor cursor = cursor_over(buffer_bytes(&reply.payload)); cursor.left > 0;) {
        ProbeSite site;

        cursor_read(&cursor, &site, sizeof(site));
        if (cursor.failed || site.role >= PROBE_ROLES || ret->count == MAX_PROBE_SITES)
            return error_set(error, -EBADMSG, "a worker process named places that make no sense");
        if (ARRAY_PUSH(ret, site) < 0)
            return error_oom(error);
    }
    return 0;
}

int worker_find_near_names(Worker *worker, int fd, const ProbeQuery *query, NearNames *near,
                           Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = query_for(OPERATION_FIND_NEAR_NAMES, fd, query);
    NearNames found;

    int r = call(worker, &request, &reply, error);
    if (r < 0)
        return r;

    Cursor cursor = cursor_over(buffer_bytes(&reply.payload));
    cursor_read(&cursor, &found, sizeof(found));
    for (size_t i = 0; i < MAX_NEAR_NAMES && *found.items[i].text; i++) {
        found.items[i].text[sizeof(found.items[i].text) - 1] = '\0';
        near_names_add(near, found.items[i].distance, found.items[i].text);
    }
    return 0;
}

int worker_check_sites(Worker *worker, int fd, const ProbeSites *sites, SiteVerdict *ret,
                       Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = {OPERATION_CHECK_SITES, .has_fd = true, .fd = fd,
                       .payload = {(uint8_t *)sites->items, sites->count * sizeof(ProbeSite)}};

    int r = call(worker, &request, &reply, error);
    bytes_read_versioned(buffer_bytes(&reply.payload), ret, sites->count * sizeof(*ret));
    return r;
}

bool worker_sees_wait_for_input(Worker *worker) {
    _cleanup_(message_clear) Message reply = {0};
    Error ignored;

    return call(worker, &(Message){OPERATION_SEE_WAIT}, &reply, &ignored) >= 0 && reply.flag;
}

int worker_read_word(Worker *worker, uint64_t address, uint64_t *ret, Error *error) {
    _cleanup_(message_clear) Message reply = {0};

    int r = call(worker, &(Message){OPERATION_READ_WORD, .offset = address}, &reply, error);
    *ret = reply.offset;
    return r;
}

int worker_run_command(Worker *worker, const Strings *arguments, const Strings *environment,
                       uint64_t timeout_ns, Error *error) {
    _cleanup_(message_clear) Message reply = {0};
    Message request = {OPERATION_RUN_COMMAND, .size = timeout_ns, .arguments = *arguments,
                       .environment = *environment};

    return call(worker, &request, &reply, error);
}
