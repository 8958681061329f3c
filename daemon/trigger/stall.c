/* --on-stall. The history worker finds the stalls, from the shortest length that is armed. */
#include <utlist.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/trigger/arm.h"

static void stall_trigger_clear(StallTrigger *trigger) {
    occasion_clear(&trigger->occasion);
}

void triggers_clear_stalls(Triggers *triggers) {
    triggers->stall_timer = sd_event_source_disable_unref(triggers->stall_timer);
    ARRAY_CLEAR_WITH(&triggers->stalls, stall_trigger_clear);
}

static int on_expiry(sd_event_source *source, uint64_t now, void *context);

/* Drops those that have expired, and tells the worker what is left. */
static int refresh(Triggers *triggers) {
    Session *session = triggers->session;
    uint64_t now_ns = clock_ns(RECORDING_CLOCK), shortest_ns = 0, next_ns = UINT64_MAX;
    size_t count = TAKE(triggers->stalls.count, 0);

    for (StallTrigger *trigger = triggers->stalls.items; count > 0; trigger++, count--) {
        if (trigger->expires_ns <= now_ns) {
            session_notice(session, "--on-stall %s is disarmed: its time is over",
                           format_duration(trigger->length_ns).text);
            stall_trigger_clear(trigger);
            continue;
        }
        shortest_ns = MIN(shortest_ns ?: UINT64_MAX, trigger->length_ns);
        next_ns = MIN(next_ns, trigger->expires_ns);
        triggers->stalls.items[triggers->stalls.count++] = *trigger;
    }
    history_watch_stalls(session->tracee.history, shortest_ns);

    triggers->stall_timer = sd_event_source_disable_unref(triggers->stall_timer);
    return next_ns == UINT64_MAX
               ? 0
               : sd_event_add_time_relative(session->sessions->event, &triggers->stall_timer,
                                            CLOCK_MONOTONIC, (next_ns - now_ns) / NS_PER_US + 1, 1,
                                            on_expiry, triggers);
}

static int on_expiry(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    return refresh(context);
}

int trigger_arm_stall(Triggers *triggers, const ArmRequest *request, Error *error) {
    uint64_t length_ns = request->specs->on_stall_ns;
    StallTrigger *trigger = ARRAY_FIND(each, &triggers->stalls, each->length_ns == length_ns);

    if (triggers->session->phase == PHASE_ENDED)
        return error_set(error, -ESRCH, "the session has ended");
    if (!trigger && triggers->stalls.count == MAX_FUNCTION_TRIGGERS)
        return error_set(error, -EINVAL, "a session can have at most %d triggers on stalls",
                         MAX_FUNCTION_TRIGGERS);
    if (!trigger && ARRAY_PUSH(&triggers->stalls, (StallTrigger){length_ns}) < 0)
        return error_oom(error);

    /* One that is for good stays as it is when an alert asks for it for a time. */
    trigger = trigger ?: &triggers->stalls.items[triggers->stalls.count - 1];
    if (trigger->expires_ns == UINT64_MAX && request->duration_ns)
        return 0;

    trigger->expires_ns =
        MAX(trigger->expires_ns,
            request->duration_ns ? clock_ns(RECORDING_CLOCK) + request->duration_ns : UINT64_MAX);
    occasion_clear(&trigger->occasion);
    if (schema_copy(&occasion_schema, &request->occasion, &trigger->occasion) < 0)
        return error_oom(error);

    int r = refresh(triggers);
    return r < 0 ? error_set_errno(error, r, "cannot set a timer") : 0;
}

/* The worker's word counts only for the sessions of the same group. */
static void list_causes(const Session *stalled, const HistoryStall *stall, SessionList *ret) {
    Session *session;

    DL_FOREACH(stalled->sessions->list, session)
        for (size_t i = 0; i < ELEMENTSOF(stall->wakers); i++)
            if (stall->wakers[i] == session->tracee.target.pid && session != stalled &&
                session->phase != PHASE_ATTACHING && sessions_share_group(session, stalled)) {
                (void)ARRAY_PUSH(ret, session);
                break;
            }
}

static void bring_in(const Triggers *triggers, const SessionList *causes, Incident *incident,
                     Occasion occasion) {
    _cleanup_free_ char *reason =
        text_format("on the chain of causes of %s: %s", triggers->session->tracee.request.name,
                    occasion.reason);

    occasion.reason = reason ?: occasion.reason;
    ARRAY_FOREACH(session, causes)
        trigger_bring_in(triggers_of(triggers->hub, *session), incident, &occasion);
}

/* Only its end shows which process a stall was waiting for. That is the same hit, and is due at
 * once. */
static bool admit_sequel(Triggers *triggers, const SessionList *causes) {
    return TAKE(triggers->awaits_sequel, false) && causes->count > 0 &&
           triggers->session->phase != PHASE_ENDED && trigger_allowed_from(triggers) != UINT64_MAX;
}

/* The one that was armed last has the most to say, as for an alert. */
void trigger_fire_stall(Triggers *triggers, const HistoryStall *stall) {
    uint64_t length_ns = stall->to_ns - stall->from_ns;
    const StallTrigger *trigger = NULL;
    _cleanup_(array_clear) SessionList causes = {0};

    ARRAY_FOREACH(each, &triggers->stalls)
        trigger = each->length_ns <= length_ns ? each : trigger;
    list_causes(triggers->session, stall, &causes);
    if (!trigger || !(stall->is_sequel ? admit_sequel(triggers, &causes) : trigger_admit(triggers)))
        return;

    _cleanup_(incident_unrefp) Incident *incident = incident_new(triggers->session->sessions);
    SnapshotCause cause = {trigger->occasion,
                           {TRIGGER_STALL, stall->tid, stall->to_ns, .start_ns = stall->from_ns,
                            length_ns, trigger->length_ns, stall->is_unfinished}};
    const char *asked = trigger->occasion.reason;
    _cleanup_free_ char *reason = text_format(
        "%s%sthread %d %s for %s", asked ?: "", asked ? ": " : "", stall->tid,
        stall->is_unfinished ? "has been stalled" : "stalled", format_duration(length_ns).text);

    cause.occasion.reason = reason ?: "a stall";
    trigger_fire_in(triggers, incident, &cause);
    bring_in(triggers, &causes, incident, cause.occasion);
    triggers->awaits_sequel = stall->is_unfinished && !stall->is_sequel;
}
