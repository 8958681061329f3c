/* Counters. The loop adds up what it holds, and a job measures the store. */
#include <utlist.h>

#include "daemon/control/methods.h"
#include "daemon/control/server.h"

typedef struct Counting {
    Job job;
    Call *call;
    CountersReply reply;
    int result;
    Error error;
} Counting;

static CountersReply add_up(const Sessions *sessions, const Credentials *reach) {
    CountersReply sum = {0};
    const Session *session;
    const Totals *totals;

    LL_FOREACH(sessions->totals, totals)
    if (credentials_cover(reach, totals->owner)) {
        sum.snapshots += totals->snapshots;
        sum.failures += totals->failures;
        sum.suppressed += totals->suppressed;
        sum.losses += totals->losses;
    }
    DL_FOREACH(sessions->list, session)
        if (credentials_cover(reach, session->owner.uid)) {
            sum.sessions += session->phase != PHASE_ATTACHING;
            sum.suppressed += session->triggers.suppressed;
        }
    return sum;
}

static void counting_run(Job *job) {
    Counting *counting = CONTAINER_OF(job, Counting, job);
    const Call *call = counting->call;

    counting->result =
        store_measure(call->server->sessions->store, role_reach(call->role, &call->caller),
                      &counting->reply.store_bytes, &counting->error);
}

static void counting_finish(Job *job) {
    _cleanup_free_ Counting *counting = CONTAINER_OF(job, Counting, job);

    if (counting->result < 0)
        call_fail_errno(counting->call, counting->result, &counting->error);
    else
        call_reply(counting->call, &counters_reply_schema, &counting->reply);
}

void method_counters(Call *call, _unused_ void *request) {
    static const JobType type = {.run = counting_run, .finish = counting_finish};
    const Sessions *sessions = call->server->sessions;
    Counting *counting = calloc(1, sizeof(*counting));

    if (!counting) {
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
        return;
    }
    counting->call = call;
    counting->reply = add_up(sessions, role_reach(call->role, &call->caller));
    pool_submit(sessions->worker_pool, call->caller.uid, &counting->job, &type);
}
