/* The trigger by which a program asks for its own recording: pttrail_snapshot(). */
#include "daemon/session/snapshot.h"

typedef struct RequestCheck {
    Job job;
    Session *session;
    bool found;
    TrailRequest request;
} RequestCheck;

static void check_prepare(Job *job) {
    CONTAINER_OF(job, RequestCheck, job)->session->triggers.request_check_queued = false;
}

static void check_run(Job *job) {
    RequestCheck *check = CONTAINER_OF(job, RequestCheck, job);

    check->found =
        trail_area_take_request(engines_trail_area(&check->session->engines), &check->request);
}

static pid_t outer_tid(const Session *session, pid_t inner_tid) {
    ARRAY_FOREACH(thread, &session->threads)
        if ((*thread)->inner_tid == inner_tid)
            return (*thread)->tid;
    return inner_tid;
}

static void fire(Session *session, const TrailRequest *request) {
    Triggers *triggers = &session->triggers;
    ClockReading now = clock_read_all();
    TscConversion conversion = tsc_conversion_between(&session->started, &now);
    ManifestTrigger hit = {
        .kind = TRIGGER_PROGRAM,
        .tid = outer_tid(session, (pid_t)(request->tid & INT32_MAX)),
        .time_ns = tsc_to_ns(&conversion, MIN(MAX(request->tsc, session->started.tsc), now.tsc)),
    };

    /* Those that came while one was waiting. */
    uint32_t more = request->total - TAKE(triggers->requests_seen, request->total);
    triggers->suppressed += more > 0 ? more - 1 : 0;
    if (trigger_admit(session))
        trigger_fire(session, &(SnapshotCause){*request->reason ? (char *)request->reason
                                                                : "asked for by the program",
                                               .trigger = hit});
}

static void check_finish(Job *job) {
    _cleanup_free_ RequestCheck *check = CONTAINER_OF(job, RequestCheck, job);

    if (check->found)
        fire(check->session, &check->request);
    session_unref(check->session);
}

void trigger_check_request(Session *session) {
    static const JobType type = {check_prepare, check_run, check_finish};

    if (session->triggers.request_check_queued || session->phase == PHASE_ENDED ||
        !engines_trail_area(&session->engines))
        return;

    RequestCheck *check = calloc(1, sizeof(*check));
    if (!check)
        return;

    check->session = session_ref(session);
    session->triggers.request_check_queued = true;
    lane_submit(&session->ring_lane, &check->job, &type);
}
