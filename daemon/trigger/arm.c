#include "daemon/trigger/arm.h"

#include <utlist.h>

#include "common/text.h"
#include "daemon/trigger/function.h"

#define WARM_UP_NS (100 * NS_PER_MS)

/* One call of triggers_arm(). */
struct Arming {
    Session *session;
    Triggers *owner;
    bool must_exist;
    ARRAY(FunctionTrigger *) triggers;
    sd_event_source *warm_up;
    size_t pending;
    ArmDone *done;
    void *context;
    Strings notes;
    int result;
    Error error;
};

FunctionTrigger *function_ref(FunctionTrigger *trigger) {
    trigger->refs++;
    return trigger;
}

void function_unref(FunctionTrigger *trigger) {
    Session *session = trigger->session;

    if (--trigger->refs > 0)
        return;
    DL_DELETE(trigger->triggers->functions, trigger);
    occasion_clear(&trigger->occasion);
    array_clear(&trigger->return_sites);
    free(trigger);
    session_unref(session);
}

void function_disarm(FunctionTrigger *trigger, const char *why) {
    if (TAKE(trigger->disarmed, true))
        return;
    if (why)
        session_notice(trigger->session, "%s is disarmed: %s",
                       trigger_spec_describe(&trigger->spec).text, why);

    trigger->timer = sd_event_source_disable_unref(trigger->timer);
    function_remove_probes(trigger);
    function_unref(trigger);
}

static void arming_step(Arming *arming) {
    if (--arming->pending > 0)
        return;

    if (arming->result >= 0 && arming->session->phase == PHASE_ENDED)
        arming->result = error_set(&arming->error, -ESRCH, "the session has ended");
    ARRAY_FOREACH(trigger, &arming->triggers) {
        if (arming->result < 0)
            function_disarm(*trigger, NULL);
        function_unref(*trigger);
    }
    if (arming->done)
        arming->done(arming->context, arming->session, arming->result, &arming->notes,
                     &arming->error);
    session_unref(arming->session);
    sd_event_source_disable_unref(arming->warm_up);
    array_clear(&arming->triggers);
    strings_clear(&arming->notes);
    free(arming);
}

bool arming_insists(const Arming *arming) {
    return arming && arming->must_exist;
}

void arming_note(Arming *arming, const FunctionTrigger *trigger) {
    static const char *const verbs[TRIGGER_STATES] = {":", " waits",
                                                      " is disarmed:", " is disarmed:"};

    strings_add(&arming->notes, "%s%s %s", trigger_spec_describe(&trigger->spec).text,
                verbs[trigger->state], trigger->why.text);
}

void arming_report(Arming *arming, const FunctionTrigger *trigger, int result, const Error *error) {
    if (result < 0 && arming->must_exist && arming->result >= 0)
        arming->result = error_set(&arming->error, result, "%s: %s",
                                   trigger_spec_describe(&trigger->spec).text, error->text);
    else if (trigger->state == TRIGGER_FAILED)
        arming_note(arming, trigger);
    arming_step(arming);
}

static int on_warm(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    Arming *arming = context;

    ARRAY_FOREACH(trigger, &arming->triggers) {
        arming->pending++;
        function_update(*trigger, arming);
    }
    arming_step(arming);
    return 0;
}

static int find_or_add(Arming *arming, const TriggerSpec *spec, FunctionTrigger **ret,
                       Error *error) {
    Session *session = arming->session;
    FunctionTrigger *trigger;
    size_t armed = 0;

    DL_FOREACH(arming->owner->functions, trigger) {
        armed += !trigger->disarmed;
        if (!trigger->disarmed && memcmp(&trigger->spec, spec, sizeof(*spec)) == 0) {
            if (trigger->state != TRIGGER_ARMED && *trigger->why.text)
                arming_note(arming, trigger);
            *ret = trigger;
            return 0;
        }
    }
    if (armed == MAX_FUNCTION_TRIGGERS)
        return error_set(error, -EINVAL, "a session can have at most %d function triggers",
                         MAX_FUNCTION_TRIGGERS);

    trigger = ARRAY_RESERVE(&arming->triggers, 1) < 0 ? NULL : malloc(sizeof(*trigger));
    if (!trigger)
        return error_oom(error);

    /* It is not to be updated before the rings are warm. */
    *trigger = (FunctionTrigger){session,
                                 arming->owner,
                                 *spec,
                                 .refs = 1,
                                 .exec_ns = session->exec_ns,
                                 .state = TRIGGER_WAITING,
                                 .update_queued = true};
    int r = function_init(trigger);
    if (r < 0) {
        free(trigger);
        return error_set_errno(error, r, "cannot set a timer");
    }
    session_ref(session);
    DL_APPEND(arming->owner->functions, trigger);
    *ret = arming->triggers.items[arming->triggers.count++] = function_ref(trigger);
    return 0;
}

static int add_nth(Arming *arming, const ArmRequest *request, size_t n, Error *error) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    FunctionTrigger *trigger;
    TriggerSpec spec;

    int r = function_specs_parse(request->specs, n, &spec, error);
    if (r >= 0)
        r = find_or_add(arming, &spec, &trigger, error);
    if (r < 0 || (trigger->expires_ns == UINT64_MAX && request->duration_ns))
        return r;

    trigger->expires_ns =
        MAX(trigger->expires_ns, request->duration_ns ? now + request->duration_ns : UINT64_MAX);
    occasion_clear(&trigger->occasion);
    if (schema_copy(&occasion_schema, &request->occasion, &trigger->occasion) < 0)
        return error_oom(error);
    return 0;
}

int triggers_arm(Triggers *triggers, const ArmRequest *request, ArmDone *done, void *context,
                 Error *error) {
    Session *session = triggers->session;
    uint64_t age_ns = clock_ns(RECORDING_CLOCK) - session->tracee.started.ns;
    uint64_t wait_ns = session->tracee.request.at_exec ? 0 : WARM_UP_NS - MIN(age_ns, WARM_UP_NS);
    _cleanup_free_ Arming *arming = malloc(sizeof(*arming));

    if (!arming)
        return error_oom(error);
    *arming = (Arming){session,      triggers,     request->must_exist,
                       .pending = 1, .done = done, .context = context};

    int r = sd_event_add_time_relative(session->sessions->event, &arming->warm_up, CLOCK_MONOTONIC,
                                       wait_ns / NS_PER_US, 1, on_warm, arming);
    if (r < 0)
        return error_set_errno(error, r, "cannot set a timer");

    session_ref(session);
    if (request->specs->on_stall_ns)
        arming->result = trigger_arm_stall(triggers, request, &arming->error);
    for (size_t i = 0; arming->result >= 0 && i < function_specs_count(request->specs); i++)
        arming->result = add_nth(arming, request, i, &arming->error);
    (void)TAKE_PTR(arming);
    return 0;
}
