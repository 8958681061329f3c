/* Recordings and Remove, which need the disk and so a job. */
#include "daemon/control/methods.h"
#include "daemon/control/server.h"
#include "daemon/session/incident.h"
#include "daemon/store/listing.h"

typedef struct ListingCall {
    Call *call;
    RecordingsRequest request;
    Listing listing;
} ListingCall;

static int listing_run(void *state, Error *error) {
    return listing_step(&((ListingCall *)state)->listing, error);
}

static void submit_listing(void *state);

/* A listing goes to the back of the queue after each step, and ends when its client has gone. */
static void listing_finish(void *state, int result, const Error *error) {
    ListingCall *self = state;

    if (result > 0 && self->call->connection) {
        submit_listing(self);
        return;
    }
    if (result < 0)
        call_fail_errno(self->call, result, error);
    else
        call_reply(self->call, &recordings_reply_schema, &self->listing.reply);
    recordings_request_clear(&self->request);
    listing_clear(&self->listing);
    free(self);
}

static void submit_listing(void *state) {
    static const JobType type = {.run = listing_run, listing_finish};
    const Call *call = ((ListingCall *)state)->call;

    job_submit(call->server->sessions->jobs, POOL_FILES, call->caller.uid, &type, state);
}

void method_recordings(Call *call, void *request) {
    Sessions *sessions = call->server->sessions;
    ListingCall *self = malloc(sizeof(*self));
    if (!self) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }

    *self = (ListingCall){call,
                          TAKE_STRUCT(*(RecordingsRequest *)request),
                          {sessions->store, &call->caller, &self->request}};
    if (!(self->request.latest || self->request.incident) ||
        incidents_await(sessions, &call->caller, submit_listing, self) < 0)
        submit_listing(self);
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
