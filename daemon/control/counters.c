/* Counters, for monitoring. */
#include <utlist.h>

#include "daemon/control/methods.h"
#include "daemon/control/server.h"

static void count_session(Session *session, CountersReply *sum) {
    _cleanup_(session_info_clear) SessionInfo info = {0};

    sum->sessions++;
    session_describe_state(session, &info);
    sum->memory_bytes += info.memory_bytes;
    sum->history_ns += info.history_ns;
    sum->lost_events += info.lost_events;
    ARRAY_FOREACH(trigger, &info.trigger_states)
        sum->triggers[trigger->state]++;
}

static CountersReply add_up(const Sessions *sessions, const Credentials *reach) {
    CountersReply sum = {.store_bytes = ledger_bytes(sessions->store->ledger, reach)};
    Session *session;
    const Totals *totals;

    LL_FOREACH(sessions->totals, totals)
    if (credentials_cover(reach, totals->owner)) {
        sum.snapshots += totals->snapshots;
        sum.failures += totals->failures;
        sum.suppressed += totals->suppressed;
        sum.losses += totals->losses;
        sum.lost_events += totals->lost_events;
    }
    DL_FOREACH(sessions->list, session)
        if (session->phase != PHASE_ATTACHING &&
            credentials_cover(reach, session->tracee.owner.uid))
            count_session(session, &sum);
    return sum;
}

void method_counters(Call *call, _unused_ void *request) {
    CountersReply sum = add_up(call->server->sessions, role_reach(call->role, &call->caller));

    call_reply(call, &counters_reply_schema, &sum);
}
