#include "daemon/session/inspect.h"

#include "daemon/session/follow.h"
#include "daemon/session/sideband.h"

/* Each inspection costs a process, and a program that starts maps many files. */
enum { SPACING_US = 50000 };

typedef struct Inspection {
    Session *session;
    Visit visit;
    CodeNews news;
    Tids looks;
    bool need_tuning;
} Inspection;

CodeNews inspect_take_news(Session *session) {
    session->inspector.news.taken_ns = clock_ns(RECORDING_CLOCK);
    sideband_drain_all(session);
    return TAKE_STRUCT(session->inspector.news);
}

static int look_at(Tracee *tracee, const Tids *tids, Error *error) {
    int r = history_look_at(tracee->history, tids, error);

    tracee->revoked |= r == -EACCES;
    return r;
}

int inspect_for_history(const Visit *visit, uint64_t known_ns, const Tids *tids, Error *error) {
    History *history = visit->tracee->history;

    code_map_keep_files(&visit->code->map, visit->worker);
    return history_update_code(history, &visit->code->map, known_ns, error)
               ?: look_at(visit->tracee, tids, error);
}

static void inspection_prepare(void *state) {
    Inspection *inspection = state;
    Session *session = inspection->session;

    inspection->news = inspect_take_news(session);
    session->inspector.queued = false;
    session->inspector.last_us = clock_ns(CLOCK_MONOTONIC) / NS_PER_US;
    ARRAY_FOREACH(thread, &session->threads.open)
        if (TAKE((*thread)->wants_look, false))
            (void)ARRAY_PUSH(&inspection->looks, (*thread)->tid);
}

static int inspection_run(void *state, Error *error) {
    Inspection *inspection = state;
    Visit *visit = &inspection->visit;

    int r = visit_update_code(visit, &inspection->news, error);
    if (r < 0)
        return r;

    ENGINES_WITH(on_new_code, engine, visit->tracee)
        inspection->need_tuning |= visit->alive && engine->type->on_new_code(engine, visit);
    if (!ARRAY_FIND(engine, &visit->tracee->engines, !(*engine)->type->in_history))
        visit_release_code(visit, history_status(visit->tracee->history).whole_from_ns);
    return inspect_for_history(visit, inspection->news.taken_ns, &inspection->looks, error);
}

static void inspection_finish(void *state, int result, const Error *error) {
    Inspection *inspection = state;
    Session *session = inspection->session;

    session->threads.need_tuning |= inspection->need_tuning;
    if (inspection->need_tuning || follow_has_lost_track(session))
        follow_soon(session);
    if (result < 0)
        session_take_failure(session, "", error);

    array_clear(&inspection->looks);
    visit_clear(&inspection->visit);
    session_unref(session);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {sizeof(Inspection), inspection_prepare, inspection_run,
                                 inspection_finish, "inspection"};
    Session *session = context;

    if (session->phase != PHASE_ENDED)
        lane_submit(&session->inspector.lane, &type,
                    &(Inspection){session_ref(session), session_visit(session)});
    return 0;
}

void inspect_soon(Session *session, uint64_t unseen_from_ns) {
    Inspector *inspector = &session->inspector;

    if (unseen_from_ns)
        inspector->news.unseen_from_ns =
            MIN(inspector->news.unseen_from_ns ?: UINT64_MAX, unseen_from_ns);
    if (inspector->queued || session->phase == PHASE_ENDED)
        return;

    inspector->timer = sd_event_source_disable_unref(inspector->timer);
    inspector->queued =
        sd_event_add_time(session->sessions->event, &inspector->timer, CLOCK_MONOTONIC,
                          inspector->last_us + SPACING_US, 1, on_timer, session) >= 0;
}

typedef struct Glance {
    Session *session;
    Tids tids;
} Glance;

static void glance_prepare(void *state) {
    Glance *glance = state;

    glance->tids = TAKE_STRUCT(glance->session->inspector.silent);
}

static int glance_run(void *state, Error *error) {
    const Glance *glance = state;

    return look_at(&glance->session->tracee, &glance->tids, error);
}

/* A worker that has failed is replaced, and asks again. */
static void glance_finish(void *state, int result, const Error *error) {
    Glance *glance = state;

    if (result == -EACCES)
        session_take_failure(glance->session, "", error);
    array_clear(&glance->tids);
    session_unref(glance->session);
}

void inspect_silent_threads(Session *session, const Tids *tids) {
    enum { MAX_WAITING = 65536 };
    static const JobType type = {sizeof(Glance), glance_prepare, glance_run, glance_finish};
    Tids *silent = &session->inspector.silent;
    bool is_queued = silent->count > 0;

    if (session->phase != PHASE_RECORDING)
        return;
    ARRAY_FOREACH(tid, tids)
        if (silent->count < MAX_WAITING)
            (void)ARRAY_PUSH(silent, *tid);
    if (!is_queued)
        lane_submit(&session->inspector.lane, &type, &(Glance){session_ref(session)});
}
