/* Snapshot and Stop, which act on several sessions at once and reply when the last is done. */
#include "common/text.h"
#include "daemon/control/methods.h"
#include "daemon/control/server.h"
#include "daemon/session/snapshot.h"
#include "proto/varlink.h"

typedef struct Batch {
    Call *call;
    bool stops;
    size_t pending;
    size_t succeeded;
    BatchReply reply;
    int first_result;
    Error first_error;
} Batch;

static void batch_step(Batch *batch) {
    if (--batch->pending > 0)
        return;

    if (batch->succeeded == 0 && batch->reply.failures.count <= 1 && batch->first_result < 0)
        call_fail_errno(batch->call, batch->first_result, &batch->first_error);
    else
        call_reply(batch->call, batch->stops ? &stop_reply_schema : &snapshot_reply_schema,
                   &batch->reply);
    stop_reply_clear(&batch->reply);
    free(batch);
}

static void add_failure(Batch *batch, const Session *session, int result, const Error *error) {
    Failure failure = {strdup(session->request.name), strdup(error->text)};

    if (batch->first_result == 0) {
        batch->first_result = result;
        error_format(&batch->first_error, 0, "%s: %s", session->request.name, error->text);
    }
    if (ARRAY_PUSH(&batch->reply.failures, failure) < 0) {
        free(failure.session);
        free(failure.message);
    }
}

static void add_recording(Batch *batch, const RecordingInfo *recording) {
    RecordingInfos *recordings = &batch->reply.recordings;
    RecordingInfo copy = {0};

    if (ARRAY_RESERVE(recordings, 1) >= 0 &&
        schema_copy(&recording_info_schema, recording, &copy) >= 0)
        recordings->items[recordings->count++] = copy;
}

static void on_ended(void *context, const Session *session) {
    Batch *batch = context;

    batch->succeeded++;
    strings_add(&batch->reply.sessions, "%s", session->request.name);
    ARRAY_FOREACH(recording, &session->recordings)
        add_recording(batch, recording);
    batch_step(batch);
}

/* A session whose last snapshot failed goes on, so that its history is not lost. */
static void on_snapshot(void *context, Session *session, int result, const RecordingInfo *recording,
                        const Error *error) {
    Batch *batch = context;

    if (result >= 0 && batch->stops) {
        session_end(session, "stopped", on_ended, batch);
        return;
    }
    if (result >= 0) {
        batch->succeeded++;
        add_recording(batch, recording);
    } else {
        add_failure(batch, session, result, error);
    }
    batch_step(batch);
}

static void refuse_selection(Call *call, const Selector *which) {
    Error error;

    if (which->session)
        error_format(&error, 0, "there is no session named '%s'", which->session);
    else if (which->pid)
        error_format(&error, 0, "no session records process %d", which->pid);
    else
        error_format(&error, 0, "no session has these labels");
    error_format(&error, 0, "%s; 'ptctl list' shows yours", error.text);
    call_fail(call, CONTROL_INTERFACE ".NoSuchSession", error.text);
}

/* Each user has names of their own. To root, a name means root's own session if there is one. */
static bool narrow_to_one(SessionList *sessions, uid_t caller) {
    ARRAY_FOREACH(session, sessions)
        if ((*session)->owner.uid == caller) {
            sessions->items[0] = *session;
            sessions->count = 1;
        }
    return sessions->count == 1;
}

static void start_one(Batch *batch, Session *session, const BatchRequest *request) {
    const char *reason = request->reason ?: batch->stops ? "stop" : "manual";
    Error error;

    batch->pending++;
    if (batch->stops && !request->snapshot)
        session_end(session, "stopped", on_ended, batch);
    else if (snapshot_start(session, &(SnapshotCause){(char *)reason}, on_snapshot, batch) < 0)
        on_snapshot(batch, session, error_oom(&error), NULL, &error);
}

static void batch_start(Call *call, const BatchRequest *request, bool stops) {
    const Selector *which = &request->which;
    _cleanup_(array_clear) SessionList sessions = {0};
    _cleanup_free_ Batch *batch = malloc(sizeof(*batch));

    if (which->all == (which->session || which->pid || which->labels.count > 0)) {
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", "session",
                    "give either all, or some of session, pid and labels");
        return;
    }
    if (!batch || sessions_select(call->server->sessions, &call->caller, which, &sessions) < 0) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    if (sessions.count == 0 && !which->all) {
        refuse_selection(call, which);
        return;
    }

    if (which->session && !narrow_to_one(&sessions, call->caller.uid)) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption",
                  "several users have a session of that name; give its pid");
        return;
    }

    *batch = (Batch){call, stops, .pending = 1};
    ARRAY_FOREACH(session, &sessions)
        start_one(batch, *session, request);
    batch_step(TAKE_PTR(batch));
}

void method_snapshot(Call *call, void *request) {
    batch_start(call, request, false);
}

void method_stop(Call *call, void *request) {
    batch_start(call, request, true);
}
