/* The triggers as an observer of sessions. */
#include <utlist.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/session/attach.h"
#include "daemon/session/sideband.h"
#include "daemon/trigger/function.h"
#include "daemon/trigger/standing.h"

static void on_open(SessionObserver *self, Session *session) {
    Triggers *triggers = session_observed(session, self);

    *triggers = (Triggers){CONTAINER_OF(self, TriggerHub, observer), session};
    if (session->tracee.request.on_exit || session->tracee.request.on_crash)
        trigger_prepare_exit(triggers);
}

static void on_close(SessionObserver *self, Session *session) {
    Triggers *triggers = session_observed(session, self);

    ring_close(&triggers->exit_probe);
    ARRAY_CLEAR_WITH(&triggers->retired_probes, manifest_probe_clear);
}

static void on_armed(void *context, _unused_ Session *session, int result, const Strings *notes,
                     const Error *error) {
    Triggers *triggers = context;

    if (result >= 0)
        standing_carry_out(triggers);
    attach_release(TAKE_PTR(triggers->attach), result, notes, error);
}

static void on_begin(SessionObserver *self, Session *session, Attach *attach) {
    Triggers *triggers = session_observed(session, self);
    const AttachRequest *request = &session->tracee.request;
    ArmRequest arm = {&request->functions, !request->at_exec && !request->await_functions};
    bool arms = !function_specs_are_empty(arm.specs);
    Error error;

    triggers->attach = attach;
    attach_hold(attach);
    int r = arms ? triggers_arm(triggers, &arm, on_armed, triggers, &error) : 0;
    if (!arms || r < 0)
        on_armed(triggers, session, r, &(Strings){0}, &error);
}

static void on_end(SessionObserver *self, Session *session) {
    Triggers *triggers = session_observed(session, self);
    FunctionTrigger *trigger, *next;

    triggers->exit_timer = sd_event_source_disable_unref(triggers->exit_timer);
    triggers_clear_stalls(triggers);
    DL_FOREACH_SAFE(triggers->functions, trigger, next)
        function_disarm(trigger, NULL);
    standing_cancel_for_session(CONTAINER_OF(self, TriggerHub, observer)->standing, session);
}

static void on_group_end(SessionObserver *self, uid_t owner, const char *group) {
    standing_cancel_for_group(CONTAINER_OF(self, TriggerHub, observer)->standing, owner, group);
}

static void on_thread(SessionObserver *self, Session *session) {
    trigger_check_request(session_observed(session, self));
}

static void on_stall(SessionObserver *self, Session *session, const HistoryStall *stall) {
    trigger_fire_stall(session_observed(session, self), stall);
}

static FunctionTrigger *functions_of(const SessionObserver *self, Session *session) {
    return ((Triggers *)session_observed(session, self))->functions;
}

static void on_new_code(SessionObserver *self, Session *session) {
    FunctionTrigger *trigger;

    DL_FOREACH(functions_of(self, session), trigger)
        function_update_at(trigger, 0);
}

/* The new program may copy its code as it starts, or be setuid, so the old uprobes go at once. */
static void on_exec(SessionObserver *self, Session *session) {
    FunctionTrigger *trigger;

    DL_FOREACH(functions_of(self, session), trigger) {
        trigger->exec_ns = session->exec_ns;
        function_poll_soon(trigger);
    }
}

/*
 * Usually the whole process is ending. If it is still there a moment later, a thread that the
 * session never saw may have exec'd, and the probes went with the main thread.
 */
static void on_main_thread_end(SessionObserver *self, Session *session, uint64_t time_ns) {
    FunctionTrigger *trigger;

    DL_FOREACH(functions_of(self, session), trigger) {
        trigger->main_thread_end_ns = time_ns;
        function_update_at(trigger, time_ns + NS_PER_S);
    }
}

/* A large process takes long to be torn down, which is no part of the call. */
static uint64_t end_of_thread(const Session *session, pid_t tid) {
    ARRAY_FOREACH(thread, &session->threads.open)
        if ((*thread)->tid == tid && (*thread)->end_ns)
            return (*thread)->end_ns;
    return session->last_thread_end_ns ?: session->exit_ns;
}

static void on_process_exit(SessionObserver *self, Session *session) {
    Triggers *triggers = session_observed(session, self);
    FunctionTrigger *trigger, *next;

    /* The hits from before it still count. */
    sideband_drain_all(session);
    DL_FOREACH_SAFE(triggers->functions, trigger, next)
        if (trigger->hits_source)
            function_poll(trigger);
    trigger_check_request(triggers);
    DL_FOREACH_SAFE(triggers->functions, trigger, next) {
        const OpenCall *call = calls_oldest(&trigger->calls);
        uint64_t end_ns = call ? end_of_thread(session, call->entry.tid) : 0;

        if (call && calls_is_slow(&trigger->calls, call, end_ns))
            function_fire(trigger, &call->entry, end_ns, true);
        function_disarm(trigger, NULL);
    }
    if (session->tracee.request.on_exit || session->tracee.request.on_crash)
        trigger_fire_exit(triggers);
}

static void append_probes(ManifestProbes *to, const ManifestProbes *from, int *result) {
    ARRAY_FOREACH(probe, from)
        if (ARRAY_PUSH(to, (ManifestProbe){NULL, probe->offset, probe->from_ns, probe->to_ns}) <
                0 ||
            text_assign(&to->items[to->count - 1].path, probe->path) < 0)
            *result = -ENOMEM;
}

/* All the probes that the rings may show. */
static void annotate(SessionObserver *self, Session *session, Manifest *manifest, int *result) {
    const Triggers *triggers = session_observed(session, self);
    const FunctionTrigger *trigger;
    const Probing *probing;

    DL_FOREACH(triggers->functions, trigger)
        DL_FOREACH(trigger->probings, probing)
            append_probes(&manifest->probes, &probing->uprobes, result);
    append_probes(&manifest->probes, &triggers->retired_probes, result);
}

static int describe_one(const Triggers *triggers, const char *name, TriggerState state,
                        const char *why, SessionInfo *info) {
    bool used_up = trigger_allowed_from(triggers) == UINT64_MAX;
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

static void describe(SessionObserver *self, Session *session, SessionInfo *info, int *result) {
    const Triggers *triggers = session_observed(session, self);
    const FunctionTrigger *trigger;

    info->suppressed = triggers->suppressed;
    DL_FOREACH(triggers->functions, trigger)
        if (*result >= 0 && !trigger->disarmed)
            *result = describe_one(triggers, trigger_spec_describe(&trigger->spec).text,
                                   trigger->state, trigger->why.text, info);
    if (session->exit_ns)
        return;

    ARRAY_FOREACH(stall, &triggers->stalls) {
        TriggerText name;

        snprintf(name.text, sizeof(name.text), "--on-stall %s",
                 format_duration(stall->length_ns).text);
        *result =
            *result < 0 ? *result : describe_one(triggers, name.text, TRIGGER_ARMED, "", info);
    }
    if (*result >= 0 && session->tracee.request.on_exit)
        *result = describe_one(triggers, "--on-exit", TRIGGER_ARMED, "", info);
    if (*result >= 0 && session->tracee.request.on_crash)
        *result = describe_one(triggers, "--on-crash", TRIGGER_ARMED, "", info);
}

int trigger_hub_init(TriggerHub *hub, Sessions *sessions, Error *error) {
    hub->observer = (SessionObserver){
        .state_bytes = sizeof(Triggers),
        .open = on_open,
        .close = on_close,
        .begin = on_begin,
        .end = on_end,
        .group_end = on_group_end,
        .thread = on_thread,
        .main_thread_end = on_main_thread_end,
        .new_code = on_new_code,
        .exec = on_exec,
        .stall = on_stall,
        .exit = on_process_exit,
        .describe = describe,
        .annotate = annotate,
    };
    sessions_add_observer(sessions, &hub->observer);

    int r = prober_new(sessions->event, sessions->jobs, &hub->prober);
    return r < 0 ? error_set_errno(error, r, "cannot start the event loop")
                 : standing_new(hub, sessions, &hub->standing, error);
}

void trigger_hub_stop(TriggerHub *hub) {
    standing_stop(hub->standing);
    prober_stop(hub->prober);
}

void trigger_hub_clear(TriggerHub *hub) {
    prober_free(hub->prober);
    standing_free(hub->standing);
}
