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

/* Each session costs the loop a microsecond, so the sums of many are used for a second. */
static void refresh_live_totals(Sessions *sessions) {
    enum { MANY_SESSIONS = 100 };
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    size_t count = 0;
    Session *session;
    Totals *totals;

    if (now_ns < sessions->live_totals_expire_ns)
        return;

    LL_FOREACH(sessions->totals, totals)
        totals->live = (CountersReply){0};
    DL_FOREACH(sessions->list, session)
        if (session->phase != PHASE_ATTACHING) {
            count_session(session, &session->totals->live);
            count++;
        }
    sessions->live_totals_expire_ns = count >= MANY_SESSIONS ? now_ns + NS_PER_S : 0;
}

static void add_totals(const Totals *totals, CountersReply *sum) {
    sum->snapshots += totals->snapshots;
    sum->failures += totals->failures;
    sum->suppressed += totals->suppressed;
    sum->losses += totals->losses;
    sum->lost_events += totals->lost_events + totals->live.lost_events;
    sum->sessions += totals->live.sessions;
    sum->memory_bytes += totals->live.memory_bytes;
    sum->history_ns += totals->live.history_ns;
    for (size_t state = 0; state < TRIGGER_STATES; state++)
        sum->triggers[state] += totals->live.triggers[state];
}

void method_counters(Call *call, _unused_ void *request) {
    Sessions *sessions = call->server->sessions;
    const Credentials *reach = role_reach(call->role, &call->caller);
    CountersReply sum = {.store_bytes = ledger_bytes(sessions->store->ledger, reach)};
    const Totals *totals;

    refresh_live_totals(sessions);
    LL_FOREACH(sessions->totals, totals)
        if (credentials_cover(reach, totals->owner))
            add_totals(totals, &sum);
    call_reply(call, &counters_reply_schema, &sum);
}
