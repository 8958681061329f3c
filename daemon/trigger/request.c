/* The trigger by which a program asks for its own recording: pttrail_snapshot(). */
#include "daemon/trigger/trigger.h"

typedef struct RequestCheck {
    Triggers *triggers;
    Engine *engine;
    ProgramRequest request;
} RequestCheck;

static void check_prepare(void *state) {
    ((RequestCheck *)state)->triggers->request_check_queued = false;
}

static int check_run(void *state, _unused_ Error *error) {
    RequestCheck *check = state;

    return check->engine->type->take_request(check->engine, &check->request);
}

static pid_t outer_tid(const Session *session, pid_t inner_tid) {
    ARRAY_FOREACH(thread, &session->threads.open)
        if ((*thread)->inner_tid == inner_tid)
            return (*thread)->tid;
    return inner_tid;
}

static void fire(Triggers *triggers, ProgramRequest *request) {
    const Session *session = triggers->session;
    ClockReading now = clock_read_all();
    TscConversion conversion = tsc_conversion_between(&session->tracee.started, &now);
    ManifestTrigger hit = {
        .kind = TRIGGER_PROGRAM,
        .tid = outer_tid(session, request->inner_tid),
        .time_ns =
            tsc_to_ns(&conversion, MIN(MAX(request->tsc, session->tracee.started.tsc), now.tsc)),
    };

    /* Those that came while one was waiting. */
    uint32_t more = request->total - TAKE(triggers->requests_seen, request->total);
    trigger_suppress(triggers, more > 0 ? more - 1 : 0);
    if (trigger_admit(triggers))
        trigger_fire(triggers, &(SnapshotCause){*request->reason.text ? request->reason.text
                                                                      : "asked for by the program",
                                                .trigger = hit});
}

static void check_finish(void *state, int found, _unused_ const Error *error) {
    RequestCheck *check = state;

    if (found > 0)
        fire(check->triggers, &check->request);
    session_unref(check->triggers->session);
}

void trigger_check_request(Triggers *triggers) {
    static const JobType type = {sizeof(RequestCheck), check_prepare, check_run, check_finish};
    Session *session = triggers->session;

    ENGINES_WITH(take_request, engine, &session->tracee)
        if (session->phase != PHASE_ENDED && !TAKE(triggers->request_check_queued, true))
            lane_submit(&session_ref(session)->threads.lane, &type,
                        &(RequestCheck){triggers, engine});
}
