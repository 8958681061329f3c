#include "daemon/trigger/trigger.h"

#include <utlist.h>

#include "daemon/session/sideband.h"
#include "daemon/session/snapshot.h"
#include "daemon/trigger/function.h"
#include "daemon/trigger/standing.h"

#define DEFAULT_MIN_INTERVAL_NS (10 * NS_PER_S)

enum { MAX_UNDER_WAY = 16, MAX_RETIRED_PROBES = 256 };

uint64_t trigger_allowed_from(const Session *session) {
    const Triggers *triggers = &session->triggers;
    const AttachRequest *request = &session->request;

    if (request->max_snapshots && triggers->fired + triggers->under_way >= request->max_snapshots)
        return UINT64_MAX;
    return triggers->fired_ns
               ? triggers->fired_ns + (request->min_interval_ns ?: DEFAULT_MIN_INTERVAL_NS)
               : 0;
}

bool trigger_admit(Session *session) {
    bool admitted = session->phase != PHASE_ENDED && session->triggers.under_way < MAX_UNDER_WAY &&
                    clock_ns(RECORDING_CLOCK) >= trigger_allowed_from(session);

    session->triggers.suppressed += !admitted;
    return admitted;
}

static void on_snapshot(_unused_ void *context, Session *session, int result,
                        _unused_ const RecordingInfo *recording, const Error *error) {
    session->triggers.under_way--;
    session->triggers.fired += result >= 0;
    if (result < 0 && !session->revoked)
        session_notice(session, "a trigger's snapshot failed: %s", error->text);
}

void trigger_fire(Session *session, const SnapshotCause *cause) {
    Triggers *triggers = &session->triggers;
    SnapshotCause counted = *cause;

    counted.trigger.suppressed = triggers->suppressed - triggers->suppressed_before;
    if (snapshot_start(session, &counted, on_snapshot, NULL) < 0) {
        triggers->suppressed++;
        return;
    }
    triggers->under_way++;
    triggers->fired_ns = clock_ns(RECORDING_CLOCK);
    triggers->suppressed_before = triggers->suppressed;
}

void triggers_on_new_code(Session *session) {
    FunctionTrigger *trigger;

    DL_FOREACH(session->triggers.functions, trigger)
        function_update_at(trigger, 0);
}

/* The hits from before it still count. */
static void poll_all(Session *session) {
    FunctionTrigger *trigger, *next;

    DL_FOREACH_SAFE(session->triggers.functions, trigger, next)
        if (trigger->hits_source)
            function_poll(trigger);
}

/* The new program may copy its code as it starts, or be setuid, so the old uprobes go at once. */
void triggers_on_exec(Session *session) {
    FunctionTrigger *trigger;

    DL_FOREACH(session->triggers.functions, trigger) {
        trigger->execed |= trigger->probing && trigger->probing->began_ns < session->exec_ns;
        function_poll_soon(trigger);
    }
}

/* Not at once, since it is usually the whole process that is ending. */
void triggers_on_main_thread_end(Session *session) {
    FunctionTrigger *trigger;

    DL_FOREACH(session->triggers.functions, trigger)
        function_update_at(trigger, clock_ns(RECORDING_CLOCK) + NS_PER_S);
}

/* A large process takes long to be torn down, which is no part of the call. */
static uint64_t end_of_thread(const Session *session, pid_t tid) {
    ARRAY_FOREACH(thread, &session->threads)
        if ((*thread)->tid == tid && (*thread)->end_ns)
            return (*thread)->end_ns;
    return session->exit_ns;
}

void triggers_on_exit(Session *session) {
    FunctionTrigger *trigger, *next;

    sideband_drain_all(session);
    poll_all(session);
    trigger_check_request(session);
    DL_FOREACH_SAFE(session->triggers.functions, trigger, next) {
        const OpenCall *call = calls_oldest(&trigger->calls);
        uint64_t end_ns = call ? end_of_thread(session, call->entry.tid) : 0;

        if (call && calls_is_slow(&trigger->calls, call, end_ns))
            function_fire(trigger, &call->entry, end_ns, true);
        function_disarm(trigger, NULL);
    }
    if (session->request.on_exit)
        trigger_fire_exit(session);
}

void triggers_on_end(Session *session) {
    Triggers *triggers = &session->triggers;
    FunctionTrigger *trigger, *next;

    triggers->exit_timer = sd_event_source_disable_unref(triggers->exit_timer);
    DL_FOREACH_SAFE(triggers->functions, trigger, next)
        function_disarm(trigger, NULL);
    standing_on_session_end(session);
}

static void manifest_probes_clear(ManifestProbes *probes) {
    ARRAY_FOREACH(probe, probes)
        free(probe->path);
    array_clear(probes);
}

void triggers_clear(Triggers *triggers) {
    ring_close(&triggers->exit_probe);
    manifest_probes_clear(&triggers->retired_probes);
}

void triggers_retire_probes(Session *session, ManifestProbes *probes, uint64_t to_ns) {
    ManifestProbes *retired = &session->triggers.retired_probes;

    ARRAY_FOREACH(probe, probes) {
        if (retired->count == MAX_RETIRED_PROBES) {
            free(retired->items[0].path);
            ARRAY_REMOVE(retired, 0, 1);
        }
        probe->to_ns = to_ns;
        if (ARRAY_PUSH(retired, *probe) >= 0)
            probe->path = NULL;
    }
    manifest_probes_clear(probes);
}

static int append_probes(ManifestProbes *to, const ManifestProbes *from) {
    ARRAY_FOREACH(probe, from)
        if (ARRAY_PUSH(to, *probe) < 0)
            return -ENOMEM;
    return 0;
}

int triggers_list_probes(const Session *session, ManifestProbes *probes) {
    const FunctionTrigger *trigger;
    const Probing *probing;

    DL_FOREACH(session->triggers.functions, trigger)
        DL_FOREACH(trigger->probings, probing)
            if (append_probes(probes, &probing->uprobes) < 0)
                return -ENOMEM;
    return append_probes(probes, &session->triggers.retired_probes);
}

static int describe(const Session *session, const char *name, TriggerState state, const char *why,
                    SessionInfo *info) {
    bool used_up = trigger_allowed_from(session) == UINT64_MAX;
    TriggerInfo borrowed = {(char *)name, used_up ? TRIGGER_PAUSED : state,
                            used_up ? "--max-snapshots is reached"
                            : *why  ? (char *)why
                                    : NULL};

    if ((state <= TRIGGER_WAITING && strings_add(&info->triggers, "%s", name) < 0) ||
        ARRAY_PUSH(&info->trigger_states, (TriggerInfo){0}) < 0)
        return -ENOMEM;
    return schema_copy(&trigger_info_schema, &borrowed,
                       &info->trigger_states.items[info->trigger_states.count - 1]);
}

int triggers_describe(const Session *session, SessionInfo *info) {
    const FunctionTrigger *trigger;

    DL_FOREACH(session->triggers.functions, trigger)
        if (!trigger->disarmed && describe(session, trigger_spec_describe(&trigger->spec).text,
                                           trigger->state, trigger->why.text, info) < 0)
            return -ENOMEM;
    if (!session->request.on_exit || session->exit_ns)
        return 0;
    return describe(session, "--on-exit", TRIGGER_ARMED, "", info);
}
