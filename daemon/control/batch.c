/* Snapshot, Stop and Arm, which act on several sessions at once and reply when the last is done. */
#include "common/text.h"
#include "daemon/control/selection.h"
#include "daemon/control/server.h"
#include "daemon/session/snapshot.h"
#include "daemon/trigger/standing.h"

typedef struct Batch Batch;

/* Begins the work on one session, which ends in a batch_step(). */
typedef void BatchAction(Batch *batch, Session *session, const BatchRequest *request);

struct Batch {
    Call *call;
    BatchRequest request;
    BatchAction *act;
    const Schema *reply_schema;
    size_t pending;
    size_t succeeded;
    BatchReply reply;
    int first_result;
    Error first_error;
    Incident *incident; /* While its snapshots are being started. */
    Strings pinned;     /* Its new recordings, so that none is evicted for another. */
};

static void batch_free(Batch *batch) {
    stop_reply_clear(&batch->reply);
    arm_request_clear(&batch->request);
    free(batch);
}

static void batch_reply(void *context) {
    Batch *batch = context;

    ARRAY_FOREACH(path, &batch->pinned)
        store_unpin(batch->call->server->sessions->store, *path);
    strings_clear(&batch->pinned);

    if (batch->succeeded == 0 && batch->reply.failures.count <= 1 && batch->first_result < 0)
        call_fail_errno(batch->call, batch->first_result, &batch->first_error);
    else
        call_reply(batch->call, batch->reply_schema, &batch->reply);
    batch_free(batch);
}

/* Stop also lists earlier recordings, which may have been evicted or moved since. */
static int check_run(void *batch, _unused_ Error *error) {
    store_drop_missing(&((Batch *)batch)->reply.recordings);
    return 0;
}

static void check_finish(void *batch, _unused_ int result, _unused_ const Error *error) {
    batch_reply(batch);
}

static void batch_step(Batch *batch) {
    static const JobType check = {.run = check_run, .finish = check_finish};
    const Server *server = batch->call->server;

    if (--batch->pending > 0)
        return;
    if (batch->succeeded > 0 && !function_specs_are_empty(&batch->request.functions))
        standing_save(server->triggers->standing, batch_reply, batch);
    else if (batch->reply_schema == &stop_reply_schema && batch->reply.recordings.count > 0)
        job_submit(server->sessions->jobs, POOL_RINGS, batch->call->caller.uid, &check, batch);
    else
        batch_reply(batch);
}

static void pin(Batch *batch, const RecordingInfo *recording) {
    if (strings_add(&batch->pinned, "%s", recording->path) >= 0)
        store_pin(batch->call->server->sessions->store, recording->path);
}

static void add_failure(Batch *batch, Session *session, int result, const Error *error) {
    static const Error withheld = {"it failed, and pttraced's log says why"};

    /* The cause may name the process's files, or functions like the one that was asked for. */
    if (!role_has(batch->call->role, RIGHT_RECORD)) {
        session_notice(session, "an alert came to nothing: %s", error->text);
        error = &withheld;
    }

    Failure failure = {strdup(session->tracee.request.name), strdup(error->text)};

    if (batch->first_result == 0) {
        batch->first_result = result;
        error_format(&batch->first_error, 0, "%s: %s", session->tracee.request.name, error->text);
    }
    if (ARRAY_PUSH(&batch->reply.failures, failure) < 0) {
        free(failure.session);
        free(failure.message);
    }
}

static void add_recording(Batch *batch, const RecordingInfo *recording) {
    RecordingInfos *recordings = &batch->reply.recordings;
    RecordingInfo shown = *recording, copy = {0};

    if (!role_has(batch->call->role, RIGHT_RECORD))
        shown = (RecordingInfo){recording->path,
                                recording->session,
                                recording->reason,
                                recording->time,
                                recording->pid,
                                .process = "",
                                .incident = recording->incident,
                                recording->incident_size};
    if (ARRAY_RESERVE(recordings, 1) >= 0 &&
        schema_copy(&recording_info_schema, &shown, &copy) >= 0)
        recordings->items[recordings->count++] = copy;
}

static void on_ended(void *context, const Session *session) {
    Batch *batch = context;

    batch->succeeded++;
    strings_add(&batch->reply.sessions, "%s", session->tracee.request.name);
    ARRAY_FOREACH(recording, &session->recordings)
        add_recording(batch, recording);
    batch_step(batch);
}

/* A session whose last snapshot failed goes on, so that its history is not lost. */
static void on_last_snapshot(void *batch, Session *session, int result,
                             const RecordingInfo *recording, const Error *error) {
    if (result >= 0) {
        pin(batch, recording);
        session_end(session, "stopped", on_ended, batch);
        return;
    }
    add_failure(batch, session, result, error);
    batch_step(batch);
}

static void on_snapshot(void *context, Session *session, int result, const RecordingInfo *recording,
                        const Error *error) {
    Batch *batch = context;

    if (result >= 0) {
        batch->succeeded++;
        pin(batch, recording);
        add_recording(batch, recording);
    } else {
        add_failure(batch, session, result, error);
    }
    batch_step(batch);
}

static Occasion occasion_of(const BatchRequest *request, const char *usual_reason) {
    return (Occasion){request->reason ?: (char *)usual_reason, request->recording_labels,
                      request->alert};
}

static ArmRequest arm_request_of(const BatchRequest *request) {
    return (ArmRequest){&request->functions, true, request->duration_ns,
                        occasion_of(request, NULL)};
}

static bool means_group(const Batch *batch, const Session *session) {
    return groups_select_whole(batch->call->server->groups, session, &batch->request.which);
}

static void on_armed(void *context, Session *session, int result, const Strings *notes,
                     const Error *error) {
    Batch *batch = context;
    Standing *standing = batch->call->server->triggers->standing;
    ArmRequest arm = arm_request_of(&batch->request);

    if (result < 0) {
        add_failure(batch, session, result, error);
        batch_step(batch);
        return;
    }
    batch->succeeded++;
    strings_add(&batch->reply.sessions, "%s", session->tracee.request.name);
    if (means_group(batch, session))
        standing_add_for_group(standing, session->tracee.owner.uid, session->group.name, &arm);
    else
        standing_add_for_session(standing, session, &arm);
    ARRAY_FOREACH(note, notes)
        if (role_has(batch->call->role, RIGHT_RECORD))
            strings_add(&batch->reply.notes, "%s: %s", session->tracee.request.name, *note);
    batch_step(batch);
}

static void take_snapshot(Batch *batch, Session *session, const BatchRequest *request,
                          const char *reason, SnapshotDone *done) {
    SnapshotCause cause = {occasion_of(request, reason)};
    Error error;

    if (snapshot_start(session, batch->incident, &cause, done, batch) < 0)
        done(batch, session, error_oom(&error), NULL, &error);
}

static void snapshot_one(Batch *batch, Session *session, const BatchRequest *request) {
    if (request->skip_saved && session->snapshots_since_exit > 0)
        batch_step(batch);
    else
        take_snapshot(batch, session, request, "manual", on_snapshot);
}

static void stop_one(Batch *batch, Session *session, const BatchRequest *request) {
    if (request->snapshot)
        take_snapshot(batch, session, request, "stop", on_last_snapshot);
    else
        session_end(session, "stopped", on_ended, batch);
}

static void arm_one(Batch *batch, Session *session, const BatchRequest *request) {
    ArmRequest arm = arm_request_of(request);
    Error error;

    /* The group's next process will have the trigger. */
    if (session->exit_ns && means_group(batch, session)) {
        batch_step(batch);
        return;
    }

    int r = triggers_arm(triggers_of(batch->call->server->triggers, session), &arm, on_armed, batch,
                         &error);
    if (r < 0)
        on_armed(batch, session, r, NULL, &error);
}

/* A group that is between two processes has no session in which to try the trigger. */
static void arm_watch(Batch *batch, const Watch *watch) {
    _cleanup_(array_clear) SessionList sessions = {0};
    ArmRequest arm = arm_request_of(&batch->request);
    const WatchPlan *plan = &watch->plan;

    watch_list_sessions(watch, &sessions);
    ARRAY_FOREACH(session, &sessions)
        if (!(*session)->exit_ns)
            return;
    if (standing_add_for_group(batch->call->server->triggers->standing, plan->owner.uid,
                               plan->request.name, &arm) < 0)
        return;
    batch->succeeded++;
    strings_add(&batch->reply.sessions, "%s", plan->request.name);
    strings_add(&batch->reply.notes, "%s has no process now; its next ones will be armed",
                plan->request.name);
}

static size_t alert_bytes(const ManifestAlert *alert) {
    size_t bytes = strlen(alert->starts_at ?: "") + strlen(alert->fingerprint ?: "") +
                   strlen(alert->generator_url ?: "");

    ARRAY_FOREACH(annotation, &alert->annotations)
        bytes += strlen(annotation->key) + strlen(annotation->value);
    return bytes;
}

static void batch_act(Batch *batch) {
    const BatchRequest *request = &batch->request;
    _cleanup_(selected_clear) Selected selection = {0};
    _cleanup_(incident_unrefp) Incident *incident = incident_new(batch->call->server->sessions);

    if (!incident)
        call_fail(batch->call, CONTROL_INTERFACE ".Failed", "out of memory");
    if (!incident ||
        !selector_apply(batch->call, &request->which, batch->act != snapshot_one, &selection)) {
        batch_free(batch);
        return;
    }

    batch->incident = incident;
    batch->pending = selection.sessions.count + 1;
    ARRAY_FOREACH(watch, &selection.watches) {
        if (batch->act == arm_one) {
            arm_watch(batch, *watch);
            continue;
        }
        if (selection.sessions.count == 0)
            strings_add(&batch->reply.sessions, "%s", (*watch)->plan.request.name);
        watch_end(*watch);
    }
    ARRAY_FOREACH(session, &selection.sessions)
        batch->act(batch, *session, request);
    batch_step(batch);
}

static void on_settled(void *context) {
    Batch *batch = context;

    if (--batch->pending == 0)
        batch_act(batch);
}

/* A snapshot has the newest processes too, so those get their sessions first. */
static void settle_groups(Batch *batch) {
    const Call *call = batch->call;
    const Selector *which = &batch->request.which;
    _cleanup_(array_clear) WatchList watches = {0};

    /* One group, which may be stuck, must not keep other sessions' rings from being frozen. */
    uint64_t patience_ns = which->session || which->unit || which->container || which->cgroup
                               ? call->server->sessions->config->worker_timeout_ns
                               : 250 * NS_PER_MS;

    if (batch->act == snapshot_one || batch->request.snapshot)
        groups_select(call->server->groups, role_reach(call->role, &call->caller), which, &watches);
    batch->pending = watches.count + 1;
    ARRAY_FOREACH(watch, &watches)
        watch_ref(*watch);
    ARRAY_FOREACH(watch, &watches) {
        arrivals_settle(*watch, patience_ns, on_settled, batch);
        watch_unref(*watch);
    }
    on_settled(batch);
}

static void batch_start(Call *call, BatchRequest *request, BatchAction *act,
                        const Schema *reply_schema) {
    if (!selector_check(call, &request->which))
        return;
    if (alert_bytes(&request->alert) > MAX_ALERT_BYTES) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption", "the alert has over 16 KiB of text");
        return;
    }

    Batch *batch = malloc(sizeof(*batch));
    if (!batch) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    *batch = (Batch){call, .act = act, reply_schema};
    batch->request = TAKE_STRUCT(*request);
    settle_groups(batch);
}

void method_snapshot(Call *call, void *request) {
    batch_start(call, request, snapshot_one, &snapshot_reply_schema);
}

void method_stop(Call *call, void *request) {
    batch_start(call, request, stop_one, &stop_reply_schema);
}

void method_arm(Call *call, void *request) {
    const FunctionSpecs *specs = &((const BatchRequest *)request)->functions;
    Error error = {"give onCall or onSlow, or onStallNs"};

    if (function_specs_are_empty(specs) || function_specs_check(specs, &error) < 0)
        call_fail(call, CONTROL_INTERFACE ".InvalidOption", error.text);
    else
        batch_start(call, request, arm_one, &arm_reply_schema);
}
