/* Recordings and Remove, which need the disk and so a job. */
#include "daemon/control/methods.h"
#include "daemon/control/server.h"

typedef struct Errand {
    Job job;
    Call *call;
    RemoveRequest remove; /* Or else it is a listing. */
    RemoveReply removed;
    RecordingsReply listing;
    int result;
    Error error;
} Errand;

static void errand_run(Job *job) {
    Errand *errand = CONTAINER_OF(job, Errand, job);
    const Store *store = errand->call->server->sessions->store;
    const Credentials *caller = &errand->call->caller;

    errand->result = errand->remove.recording
                         ? store_remove(store, caller, errand->remove.recording,
                                        &errand->removed.path, &errand->error)
                         : store_list(store, caller, &errand->listing.recordings, &errand->error);
}

static void errand_finish(Job *job) {
    _cleanup_free_ Errand *errand = CONTAINER_OF(job, Errand, job);

    if (errand->result == -ENOENT && errand->remove.recording)
        call_fail(errand->call, CONTROL_INTERFACE ".NoSuchRecording", errand->error.text);
    else if (errand->result < 0)
        call_fail_errno(errand->call, errand->result, &errand->error);
    else if (errand->remove.recording)
        call_reply(errand->call, &remove_reply_schema, &errand->removed);
    else
        call_reply(errand->call, &recordings_reply_schema, &errand->listing);
    remove_request_clear(&errand->remove);
    remove_reply_clear(&errand->removed);
    recordings_reply_clear(&errand->listing);
}

static void errand_start(Call *call, RemoveRequest *remove) {
    static const JobType type = {.run = errand_run, .finish = errand_finish};
    Errand *errand = malloc(sizeof(*errand));

    if (!errand) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    *errand = (Errand){.call = call, TAKE_STRUCT(*remove)};
    pool_submit(call->server->sessions->worker_pool, call->caller.uid, &errand->job, &type);
}

void method_recordings(Call *call, _unused_ void *request) {
    errand_start(call, &(RemoveRequest){0});
}

void method_remove(Call *call, void *request) {
    errand_start(call, request);
}
