#include "daemon/process/visit.h"

enum { ENTER_ATTEMPTS = 8 };

void code_clear(Code *code) {
    code_map_clear(&code->map);
    closep(&code->perf_map_home.fd);
    closep(&code->root_fd);
}

void visit_clear(Visit *visit) {
    mappings_clear(&visit->mapped);
}

static int enter_thread(Visit *visit, int thread_fd, Error *error) {
    const Tracee *tracee = visit->tracee;
    int root_fd = -1;
    Error recheck;

    int r = target_check_thread(&tracee->target, thread_fd, &tracee->owner, error);
    if (r >= 0)
        r = worker_enter(visit->worker, thread_fd, &root_fd, error);

    /* The kernel also refuses a thread that is just exiting. */
    if (r == -EACCES &&
        target_check_thread(&tracee->target, thread_fd, &tracee->owner, &recheck) == -ESRCH)
        return -ESRCH;
    if (r < 0)
        return r;

    closep(&visit->code->root_fd);
    visit->code->root_fd = root_fd;
    return 0;
}

/* -ESRCH if the process has exited. */
static int enter(Visit *visit, Error *error) {
    for (int attempt = 0; attempt < ENTER_ATTEMPTS; attempt++) {
        _cleanup_close_ int thread_fd = target_open_live_thread(&visit->tracee->target);
        if (thread_fd < 0)
            return error_set_errno(error, thread_fd, "cannot open the process");

        int r = enter_thread(visit, thread_fd, error);
        if (r != -ESRCH)
            return r;
    }
    return error_set(error, -EAGAIN, "the process's threads exit faster than they can be checked");
}

int visit_authorise(Visit *visit, Error *error) {
    Tracee *tracee = visit->tracee;

    if (tracee->revoked)
        return error_set(error, -EACCES, "you may no longer record process %d", tracee->target.pid);

    int r = target_check_host(&tracee->owner, error);
    if (r >= 0 && !visit->worker)
        r = worker_start(&tracee->employer, WORKER_OWNER, &visit->worker, error);
    if (r >= 0)
        r = enter(visit, error);

    visit->alive = r >= 0;
    if (r == -EACCES)
        tracee->revoked = true;
    if (r != -ESRCH)
        return r;
    if (visit->code->root_fd < 0)
        return error_set(error, r, "process %d has exited", tracee->target.pid);
    return worker_use_root(visit->worker, visit->code->root_fd, error);
}

int visit_start_parser(Visit *visit, Error *error) {
    if (visit->parser)
        return 0;

    int r = worker_start(&visit->tracee->employer, WORKER_PARSER, &visit->parser, error);
    return r < 0 ? r : worker_use_root(visit->parser, visit->code->root_fd, error);
}

/* A live process has mappings, so none means that the thread we entered has just exited. */
static int list_mappings(Visit *visit, Error *error) {
    mappings_clear(&visit->mapped);
    for (int attempt = 0; visit->alive && attempt < ENTER_ATTEMPTS; attempt++) {
        int r = worker_list_mappings(visit->worker, &visit->mapped, error);
        if (r >= 0 ? visit->mapped.count > 0 : r != -ESRCH && r != -EACCES)
            return r;

        r = visit_authorise(visit, error);
        if (r < 0)
            return r;
    }
    visit->alive = false;
    return 0;
}

/* The rest of the user's share is for recordings, and for code that is still loaded. */
void visit_release_code(const Visit *visit, uint64_t kept_from_ns) {
    if (kept_from_ns)
        code_map_forget_before(&visit->code->map, kept_from_ns);
    code_map_release_files(&visit->code->map,
                           account_limit(visit->tracee->employer.account, RESOURCE_STORE) / 4);
}

int visit_update_code(Visit *visit, CodeNews *news, Error *error) {
    Code *code = visit->code;

    int r = code_map_add_recorded(&code->map, &news->mappings) < 0 ? error_oom(error) : 0;
    mappings_clear(&news->mappings);
    charge_release(&news->memory);
    if (r >= 0)
        r = visit_authorise(visit, error);
    if (r >= 0)
        r = list_mappings(visit, error);
    if (r >= 0 && visit->alive)
        r = perf_map_pin_home(&code->perf_map_home, visit->worker, error);
    if (r < 0)
        return r;

    uint64_t guess_ns = news->unseen_from_ns ?: clock_ns(RECORDING_CLOCK);
    if (code_map_add_scanned(&code->map, &visit->mapped, guess_ns) < 0)
        return error_oom(error);
    r = code_map_pin_files(&code->map, code->images, visit->tracee->owner.uid, visit->worker,
                           error);
    visit_release_code(visit, 0);
    return r;
}
