#include "daemon/session/inspect.h"

#include "daemon/session/filter.h"
#include "daemon/session/follow.h"
#include "daemon/session/sideband.h"

enum {
    SPACING_US = 50000, /* Each costs a process, and a program that starts maps many files. */
    ENTER_ATTEMPTS = 8,
};

void inspection_prepare(Inspection *inspection) {
    Session *session = inspection->session;

    sideband_drain_all(session);
    inspection->recorded = TAKE_STRUCT(session->recorded);
    inspection->unseen_from_ns = TAKE(session->unseen_from_ns, 0);
}

int inspection_add_sleeper(Inspection *inspection, pid_t tid, uint64_t switches) {
    if (!engines_read_sleepers(&inspection->session->engines))
        return 0;
    return ARRAY_PUSH(&inspection->sleepers, (Sleeper){tid, switches});
}

const Buffer *inspection_sleeper(const Inspection *inspection, pid_t tid) {
    ARRAY_FOREACH(sleeper, &inspection->sleepers)
        if (sleeper->tid == tid)
            return &sleeper->record;
    return NULL;
}

static int enter_thread(Inspection *inspection, int thread_fd, Error *error) {
    Session *session = inspection->session;
    int root_fd = -1;
    Error recheck;

    int r = target_check_thread(&session->target, thread_fd, &session->owner, error);
    if (r >= 0)
        r = worker_enter(inspection->worker, thread_fd, &root_fd, error);

    /* The kernel also refuses a thread that is just exiting. */
    if (r == -EACCES &&
        target_check_thread(&session->target, thread_fd, &session->owner, &recheck) == -ESRCH)
        return -ESRCH;
    if (r < 0)
        return r;

    closep(&session->root_fd);
    session->root_fd = root_fd;
    return 0;
}

/* -ESRCH if the process has exited. */
static int enter(Inspection *inspection, Error *error) {
    for (int attempt = 0; attempt < ENTER_ATTEMPTS; attempt++) {
        _cleanup_close_ int thread_fd = target_open_live_thread(&inspection->session->target);
        if (thread_fd < 0)
            return error_set_errno(error, thread_fd, "cannot open the process");

        int r = enter_thread(inspection, thread_fd, error);
        if (r != -ESRCH)
            return r;
    }
    return error_set(error, -EAGAIN, "the process's threads exit faster than they can be checked");
}

int inspection_authorise(Inspection *inspection, Error *error) {
    Session *session = inspection->session;

    if (session->revoked)
        return error_set(error, -EACCES, "you may no longer record process %d",
                         session->target.pid);

    int r = target_check_host(&session->owner, error);
    if (r >= 0 && !inspection->worker)
        r = worker_start(session->sessions->spawner, session->account, &session->owner,
                         &inspection->worker, error);
    if (r >= 0)
        r = enter(inspection, error);

    inspection->alive = r >= 0;
    if (r == -EACCES)
        session->revoked = true;
    if (r != -ESRCH)
        return r;
    if (session->root_fd < 0)
        return error_set(error, r, "process %d has exited", session->target.pid);
    return worker_use_root(inspection->worker, session->root_fd, error);
}

/* A live process has mappings, so none means that the thread we entered has just exited. */
static int scan(Inspection *inspection, Mappings *scanned, Error *error) {
    for (int attempt = 0; inspection->alive && attempt < ENTER_ATTEMPTS; attempt++) {
        int r = worker_list_mappings(inspection->worker, scanned, error);
        if (r >= 0 ? scanned->count > 0 : r != -ESRCH && r != -EACCES)
            return r;

        r = inspection_authorise(inspection, error);
        if (r < 0)
            return r;
    }
    inspection->alive = false;
    return 0;
}

static int update_code(Inspection *inspection, Error *error) {
    Session *session = inspection->session;
    Mappings *scanned = &inspection->scanned;

    mappings_clear(scanned);
    int r = scan(inspection, scanned, error);
    if (r >= 0 && inspection->alive)
        r = perf_map_pin_home(&session->perf_map_home, inspection->worker, error);
    if (r < 0)
        return r;

    uint64_t guess_ns = inspection->unseen_from_ns ?: clock_ns(RECORDING_CLOCK);
    if (code_map_add_scanned(&session->code, scanned, guess_ns) < 0)
        return error_oom(error);

    r = code_map_pin_files(&session->code, session->sessions->images, session->owner.uid,
                           inspection->worker, error);
    if (r >= 0 && inspection->wants_filter)
        inspection->filter_result = filter_resolve(session, scanned, inspection->worker,
                                                   &inspection->filter, &inspection->filter_error);
    return r;
}

static int read_sleepers(Inspection *inspection, Error *error) {
    ARRAY_FOREACH(sleeper, &inspection->sleepers) {
        int r = worker_read_sleeper(inspection->worker, inspection->session->target.pid,
                                    sleeper->tid, &sleeper->record, error);

        if (sleeper->switches &&
            sleeper->switches != target_count_switches(&inspection->session->target, sleeper->tid))
            sleeper->record.count = 0;
        inspection->sleepers_denied |= r == -EACCES;
        if (r < 0 && worker_is_lost(inspection->worker))
            return r;
    }
    return 0;
}

int inspection_run(Inspection *inspection, Error *error) {
    if (code_map_add_recorded(&inspection->session->code, &inspection->recorded) < 0)
        return error_oom(error);
    mappings_clear(&inspection->recorded);

    int r = inspection_authorise(inspection, error);
    if (r >= 0 && inspection->alive)
        r = read_sleepers(inspection, error);
    return r < 0 ? r : update_code(inspection, error);
}

void inspection_hand_over(const Inspection *inspection) {
    ARRAY_FOREACH(thread, &inspection->session->threads) {
        const Buffer *record = inspection_sleeper(inspection, (*thread)->tid);

        if (record && (*thread)->asleep.count == 0)
            buffer_append(&(*thread)->asleep, record->items, record->count);
    }
}

void inspection_dismiss_worker(Inspection *inspection) {
    worker_free(TAKE_PTR(inspection->worker));
}

void inspection_clear(Inspection *inspection) {
    ARRAY_FOREACH(sleeper, &inspection->sleepers)
        array_clear(&sleeper->record);
    array_clear(&inspection->sleepers);
    mappings_clear(&inspection->recorded);
    mappings_clear(&inspection->scanned);
    inspection_dismiss_worker(inspection);
}

typedef struct Background {
    Job job;
    Inspection inspection;
    int result;
    Error error;
} Background;

static void background_prepare(Job *job) {
    Inspection *inspection = &CONTAINER_OF(job, Background, job)->inspection;
    Session *session = inspection->session;

    inspection_prepare(inspection);
    inspection->wants_filter = filter_applies(session);
    session->inspection_queued = false;
    session->inspected_us = clock_ns(CLOCK_MONOTONIC) / NS_PER_US;
    ARRAY_FOREACH(thread, &session->threads)
        if (TAKE((*thread)->wants_sleeper, false))
            inspection_add_sleeper(inspection, (*thread)->tid, 0);
}

static void background_run(Job *job) {
    Background *background = CONTAINER_OF(job, Background, job);
    Inspection *inspection = &background->inspection;

    background->result = inspection_run(inspection, &background->error);
    if (background->result >= 0)
        code_map_keep_files(&inspection->session->code, inspection->worker);
    inspection_dismiss_worker(inspection);
}

static void background_finish(Job *job) {
    Background *background = CONTAINER_OF(job, Background, job);
    Inspection *inspection = &background->inspection;
    Session *session = inspection->session;

    inspection_hand_over(inspection);
    if (follow_has_lost_track(session))
        follow_soon(session);
    if (background->result == -EACCES) {
        session_revoke(session, &background->error);
    } else if (background->result < 0) {
        log_about(&session->subject, LOG_WARNING, "%s", background->error.text);
    } else if (inspection->wants_filter && inspection->alive &&
               memcmp(&inspection->filter, &session->filter, sizeof(PtFilter)) != 0) {
        session->filter = inspection->filter;
        session->filter_changed = true;
        follow_soon(session);
    }
    inspection_clear(inspection);
    free(background);
    session_unref(session);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {background_prepare, background_run, background_finish};
    Session *session = context;

    Background *background = session->phase == PHASE_ENDED ? NULL : calloc(1, sizeof(*background));
    if (background) {
        background->inspection.session = session_ref(session);
        lane_submit(&session->worker_lane, &background->job, &type);
    } else {
        session->inspection_queued = false;
    }
    return 0;
}

void inspect_soon(Session *session, uint64_t unseen_from_ns) {
    if (unseen_from_ns)
        session->unseen_from_ns = MIN(session->unseen_from_ns ?: UINT64_MAX, unseen_from_ns);
    if (session->inspection_queued || session->phase == PHASE_ENDED)
        return;

    session->inspection_timer = sd_event_source_disable_unref(session->inspection_timer);
    session->inspection_queued =
        sd_event_add_time(session->sessions->event, &session->inspection_timer, CLOCK_MONOTONIC,
                          session->inspected_us + SPACING_US, 1, on_timer, session) >= 0;
}
