/* Recordings and Remove, which need the disk and so a job. */
#include "daemon/control/methods.h"
#include "daemon/control/server.h"
#include "daemon/store/listing.h"

typedef struct StoreCall {
    Job job;
    Call *call;
    RemoveRequest remove; /* Or else it is a listing. */
    RemoveReply removed;
    RecordingsRequest which;
    Listing listing;
    int result;
    Error error;
} StoreCall;

static void submit(StoreCall *work);

static void work_run(Job *job) {
    StoreCall *work = CONTAINER_OF(job, StoreCall, job);

    work->result = work->remove.recording
                       ? store_remove(work->listing.store, &work->call->caller,
                                      work->remove.recording, &work->removed.path, &work->error)
                       : listing_step(&work->listing, &work->error);
}

/* A listing goes to the back of the queue after each step, and ends when its client has gone. */
static void work_finish(Job *job) {
    StoreCall *work = CONTAINER_OF(job, StoreCall, job);

    if (work->result > 0 && work->call->connection) {
        submit(work);
        return;
    }
    if (work->result == -ENOENT && work->remove.recording)
        call_fail(work->call, CONTROL_INTERFACE ".NoSuchRecording", work->error.text);
    else if (work->result < 0)
        call_fail_errno(work->call, work->result, &work->error);
    else if (work->remove.recording)
        call_reply(work->call, &remove_reply_schema, &work->removed);
    else
        call_reply(work->call, &recordings_reply_schema, &work->listing.reply);
    remove_request_clear(&work->remove);
    remove_reply_clear(&work->removed);
    recordings_request_clear(&work->which);
    listing_clear(&work->listing);
    free(work);
}

static void submit(StoreCall *work) {
    static const JobType type = {.run = work_run, .finish = work_finish};
    const Call *call = work->call;

    pool_submit(call->server->sessions->worker_pool, call->caller.uid, &work->job, &type);
}

static void work_start(Call *call, RemoveRequest *remove, RecordingsRequest *which) {
    StoreCall *work = malloc(sizeof(*work));

    if (!work) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    *work = (StoreCall){.call = call,
                        TAKE_STRUCT(*remove),
                        .which = TAKE_STRUCT(*which),
                        {call->server->sessions->store, &call->caller, &work->which}};
    submit(work);
}

void method_recordings(Call *call, void *request) {
    work_start(call, &(RemoveRequest){0}, request);
}

void method_remove(Call *call, void *request) {
    work_start(call, request, &(RecordingsRequest){0});
}
