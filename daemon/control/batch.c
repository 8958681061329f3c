/* Snapshot, Stop and Arm, which act on several sessions at once and reply when the last is done. */
#include "common/text.h"
#include "daemon/control/methods.h"
#include "daemon/control/server.h"
#include "daemon/group/units.h"
#include "daemon/session/snapshot.h"
#include "daemon/trigger/standing.h"
#include "proto/varlink.h"

typedef struct Batch Batch;

/* Begins the work on one session, which ends in a batch_step(). */
typedef void BatchAction(Batch *batch, Session *session, const BatchRequest *request);

struct Batch {
    Call *call;
    const Schema *reply_schema;
    size_t pending;
    size_t succeeded;
    BatchReply reply;
    int first_result;
    Error first_error;
    Incident *incident; /* While its snapshots are being started. */
    BatchRequest arm;   /* Arm's request, for the orders that it leaves. */
    Strings pinned;     /* Its new recordings, so that none is evicted for another. */
};

static void batch_reply(void *context) {
    Batch *batch = context;

    ARRAY_FOREACH(path, &batch->pinned)
        store_unpin(batch->call->server->sessions->store, *path);
    strings_clear(&batch->pinned);

    if (batch->succeeded == 0 && batch->reply.failures.count <= 1 && batch->first_result < 0)
        call_fail_errno(batch->call, batch->first_result, &batch->first_error);
    else
        call_reply(batch->call, batch->reply_schema, &batch->reply);
    stop_reply_clear(&batch->reply);
    arm_request_clear(&batch->arm);
    free(batch);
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
    if (batch->succeeded > 0 && !function_specs_are_empty(&batch->arm.functions))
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

/* A selector means a session's whole group, unless it gives the session's pid or own name. */
static bool means_group(const Selector *which, const Session *session) {
    return session->group.name && !which->pid &&
           (!which->session || session_is_in_group(session, which->session));
}

static void on_armed(void *context, Session *session, int result, const Strings *notes,
                     const Error *error) {
    Batch *batch = context;
    Standing *standing = batch->call->server->triggers->standing;
    ArmRequest arm = arm_request_of(&batch->arm);

    if (result < 0) {
        add_failure(batch, session, result, error);
        batch_step(batch);
        return;
    }
    batch->succeeded++;
    strings_add(&batch->reply.sessions, "%s", session->tracee.request.name);
    if (means_group(&batch->arm.which, session))
        standing_add_for_group(standing, session->tracee.owner.uid, session->group.name, &arm);
    else
        standing_add_for_session(standing, session, &arm);
    ARRAY_FOREACH(note, notes)
        if (role_has(batch->call->role, RIGHT_RECORD))
            strings_add(&batch->reply.notes, "%s: %s", session->tracee.request.name, *note);
    batch_step(batch);
}

static void refuse_selection(Call *call, const Selector *which) {
    Error error;

    if (which->session)
        error_format(&error, 0, "there is no session named '%s'", which->session);
    else if (which->pid)
        error_format(&error, 0, "no session records process %d", which->pid);
    else if (which->unit)
        error_format(&error, 0, "no session records the unit %s", which->unit);
    else
        error_format(&error, 0, "no session has these labels");
    error_format(&error, 0, "%s; 'ptctl list' shows yours", error.text);
    call_fail(call, CONTROL_INTERFACE ".NoSuchSession", error.text);
}

/* What a selector picks. Snapshot does not look for unit watches. */
typedef struct Selection {
    SessionList sessions;
    WatchList watches;
} Selection;

static void selection_clear(Selection *selection) {
    array_clear(&selection->sessions);
    array_clear(&selection->watches);
}

static uid_t owner_at(const Selection *selection, size_t i) {
    size_t sessions = selection->sessions.count;

    return i < sessions ? selection->sessions.items[i]->tracee.owner.uid
                        : selection->watches.items[i - sessions]->plan.owner.uid;
}

/* Each user has names of their own. To root, a name means root's own sessions if there are any. */
static bool narrow_to_one_owner(Selection *selection, uid_t caller) {
    size_t sessions = selection->sessions.count, count = sessions + selection->watches.count;
    bool has_own = false, one_owner = true;

    for (size_t i = 0; i < count; i++) {
        has_own |= owner_at(selection, i) == caller;
        one_owner &= owner_at(selection, i) == owner_at(selection, 0);
    }
    for (size_t i = count; has_own && i-- > 0;) {
        if (owner_at(selection, i) == caller)
            continue;
        if (i < sessions)
            ARRAY_REMOVE(&selection->sessions, i, 1);
        else
            ARRAY_REMOVE(&selection->watches, i - sessions, 1);
    }
    return has_own || one_owner;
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
    if (session->exit_ns && means_group(&request->which, session)) {
        batch_step(batch);
        return;
    }

    int r = triggers_arm(triggers_of(batch->call->server->triggers, session), &arm, on_armed, batch,
                         &error);
    if (r < 0)
        on_armed(batch, session, r, NULL, &error);
}

/* A unit that is between two processes has no session in which to try the trigger. */
static void arm_watch(Batch *batch, const UnitWatch *watch) {
    _cleanup_(array_clear) SessionList sessions = {0};
    ArmRequest arm = arm_request_of(&batch->arm);
    const WatchPlan *plan = &watch->plan;

    unit_watch_list_sessions(watch, &sessions);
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

static void batch_start(Call *call, const BatchRequest *request, BatchAction *act,
                        const Schema *reply_schema) {
    const Selector *which = &request->which;
    const Credentials *reach = role_reach(call->role, &call->caller);
    Sessions *sessions = call->server->sessions;
    _cleanup_(incident_unrefp) Incident *incident = incident_new(sessions);
    _cleanup_(selection_clear) Selection selection = {0};
    _cleanup_free_ Batch *batch = malloc(sizeof(*batch));

    if (which->all == (which->session || which->pid || which->unit || which->labels.count > 0)) {
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", "session",
                    "give either all, or some of session, pid, unit and labels");
        return;
    }
    if (alert_bytes(&request->alert) > MAX_ALERT_BYTES) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption", "the alert has over 16 KiB of text");
        return;
    }
    if (!batch || !incident || sessions_select(sessions, reach, which, &selection.sessions) < 0 ||
        (act != snapshot_one &&
         units_select(call->server->units, reach, which, &selection.watches) < 0)) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    if (selection.sessions.count + selection.watches.count == 0 && !which->all) {
        refuse_selection(call, which);
        return;
    }

    if (which->session && !narrow_to_one_owner(&selection, reach->uid)) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption",
                  "several users have a session of that name; give its pid");
        return;
    }

    *batch =
        (Batch){call, reply_schema, .pending = selection.sessions.count + 1, .incident = incident};
    if (act == arm_one && schema_copy(&arm_request_schema, request, &batch->arm) < 0) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    ARRAY_FOREACH(watch, &selection.watches) {
        if (act == arm_one) {
            arm_watch(batch, *watch);
            continue;
        }
        if (selection.sessions.count == 0)
            strings_add(&batch->reply.sessions, "%s", (*watch)->plan.request.name);
        unit_watch_end(*watch);
    }
    ARRAY_FOREACH(session, &selection.sessions)
        act(batch, *session, request);
    batch_step(TAKE_PTR(batch));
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
