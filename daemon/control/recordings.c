/* Recordings and Remove, which need the disk and so a job. */
#include "daemon/control/methods.h"
#include "daemon/control/server.h"

typedef struct Listing {
    Call *call;
    RecordingsReply reply;
} Listing;

static int listing_run(void *state, Error *error) {
    Listing *listing = state;
    const Call *call = listing->call;

    return store_list(call->server->sessions->store, &call->caller, &listing->reply.recordings,
                      error);
}

static void listing_finish(void *state, int result, const Error *error) {
    Listing *listing = state;

    if (result < 0)
        call_fail_errno(listing->call, result, error);
    else
        call_reply(listing->call, &recordings_reply_schema, &listing->reply);
    recordings_reply_clear(&listing->reply);
}

void method_recordings(Call *call, _unused_ void *request) {
    static const JobType type = {sizeof(Listing), .run = listing_run, listing_finish};

    job_submit(call->server->sessions->jobs, POOL_FILES, call->caller.uid, &type, &(Listing){call});
}

typedef struct Removal {
    Call *call;
    RemoveRequest request;
    RemoveReply reply;
} Removal;

static int removal_run(void *state, Error *error) {
    Removal *removal = state;
    const Call *call = removal->call;

    return store_remove(call->server->sessions->store, &call->caller, removal->request.recording,
                        &removal->reply.path, error);
}

static void removal_finish(void *state, int result, const Error *error) {
    Removal *removal = state;

    if (result == -ENOENT)
        call_fail(removal->call, CONTROL_INTERFACE ".NoSuchRecording", error->text);
    else if (result < 0)
        call_fail_errno(removal->call, result, error);
    else
        call_reply(removal->call, &remove_reply_schema, &removal->reply);
    remove_request_clear(&removal->request);
    remove_reply_clear(&removal->reply);
}

void method_remove(Call *call, void *request) {
    static const JobType type = {sizeof(Removal), .run = removal_run, removal_finish};

    job_submit(call->server->sessions->jobs, POOL_FILES, call->caller.uid, &type,
               &(Removal){call, TAKE_STRUCT(*(RemoveRequest *)request)});
}
