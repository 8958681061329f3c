/* The trigger by which a program asks for its own recording: pttrail_snapshot(). */
#include "daemon/trigger/trigger.h"

typedef struct RequestCheck {
    Triggers *triggers;
    Engine *engine;
    ProgramRequest request;
    pid_t tid;
} RequestCheck;

static void check_prepare(void *state) {
    ((RequestCheck *)state)->triggers->request_check_queued = false;
}

static int check_run(void *state, _unused_ Error *error) {
    RequestCheck *check = state;

    if (!check->engine->type->take_request(check->engine, &check->request))
        return false;
    check->tid = target_outer_tid(&check->engine->tracee->target, check->request.inner_tid);
    return true;
}

static void fire(Triggers *triggers, ProgramRequest *request, pid_t tid) {
    const Session *session = triggers->session;
    ClockReading now = clock_read_all();
    TscConversion conversion = tsc_conversion_between(&session->tracee.started, &now);
    ManifestTrigger hit = {
        .kind = TRIGGER_PROGRAM,
        .tid = tid,
        .time_ns =
            tsc_to_ns(&conversion, MIN(MAX(request->tsc, session->tracee.started.tsc), now.tsc)),
    };

    /* Those that came while one was waiting. */
    uint32_t more = request->total - TAKE(triggers->requests_seen, request->total);
    trigger_suppress(triggers, more > 0 ? more - 1 : 0);
    if (trigger_admit(triggers))
        trigger_fire(
            triggers,
            &(SnapshotCause){
                {*request->reason.text ? request->reason.text : "asked for by the program"}, hit});
}

static void check_finish(void *state, int found, _unused_ const Error *error) {
    RequestCheck *check = state;

    if (found > 0)
        fire(check->triggers, &check->request, check->tid);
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
