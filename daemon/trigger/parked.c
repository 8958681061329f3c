/*
 * A goroutine that waits leaves its thread, so no history shows where. By the end of its call, when
 * the snapshot is taken, it is too late to ask. So from half of the threshold on, the history
 * worker looks at the goroutines of the open calls at even intervals. Once a call is sure to fire,
 * it also lists all others, as one of them may be what the call waits for.
 */
#include "daemon/trigger/function.h"

#define LEAST_SPACING_NS (25 * NS_PER_MS)

typedef struct ParkedLook {
    FunctionTrigger *trigger;
    GoroutineLook look;
} ParkedLook;

uint64_t function_look_spacing_ns(const FunctionTrigger *trigger) {
    return MAX(trigger->spec.threshold_ns / 4, LEAST_SPACING_NS);
}

static int look_run(void *state, Error *error) {
    const ParkedLook *job = state;
    Tracee *tracee = &job->trigger->session->tracee;

    int r = history_look_at_goroutines(tracee->history, job->look, error);
    tracee->revoked |= r == -EACCES;
    return r;
}

/* Any other failure costs only this look. */
static void look_finish(void *state, int result, const Error *error) {
    FunctionTrigger *trigger = ((ParkedLook *)state)->trigger;

    trigger->is_looking = false;
    trigger->next_look_ns = clock_ns(RECORDING_CLOCK) + function_look_spacing_ns(trigger);
    if (result == -EACCES)
        session_take_failure(trigger->session, "", error);
    function_poll_soon(trigger);
    function_unref(trigger);
}

static uint64_t worth_a_look_from(const FunctionTrigger *trigger, const OpenCall *call) {
    return call->entry.time_ns + trigger->spec.threshold_ns / 2;
}

static GoroutineLook plan_look(FunctionTrigger *trigger, const OpenCall *oldest, uint64_t now) {
    GoroutineLook look = {.listing = SIGHTING_OF_CALL};
    size_t count = 0;

    for (const OpenCall *call = oldest;
         call && count < ELEMENTSOF(look.calls) && worth_a_look_from(trigger, call) <= now;
         call = call->hh.next) {
        bool is_known = call->settled || !call->entry.goroutine;

        for (size_t i = 0; i < count; i++)
            is_known |= look.calls[i] == call->entry.goroutine;
        if (!is_known)
            look.calls[count++] = call->entry.goroutine;
    }
    if (calls_is_slow(&trigger->calls, oldest, now) && trigger->listed_ns < oldest->entry.time_ns &&
        now >= trigger_allowed_from(trigger->triggers)) {
        look.listing = SIGHTING_DURING_CALL;
        trigger->listed_ns = now;
    }
    return look;
}

uint64_t function_look_if_due(FunctionTrigger *trigger, uint64_t now) {
    static const JobType type = {sizeof(ParkedLook), .run = look_run, look_finish};
    const OpenCall *oldest = calls_oldest(&trigger->calls);
    uint64_t allowed_ns = trigger_allowed_from(trigger->triggers);
    Session *session = trigger->session;

    if (!oldest || !oldest->entry.goroutine || trigger->is_looking || allowed_ns == UINT64_MAX ||
        session->phase != PHASE_RECORDING)
        return UINT64_MAX;

    /* A call that is open long before the next snapshot is allowed cannot be the one to fire. */
    uint64_t useful_ns = allowed_ns - MIN(allowed_ns, function_overdue_after_ns(trigger));
    uint64_t due_ns = MAX(worth_a_look_from(trigger, oldest), trigger->next_look_ns);
    if (now < due_ns || now < useful_ns)
        return MAX(due_ns, useful_ns);

    trigger->is_looking = true;
    lane_submit(&session->inspector.lane, &type,
                &(ParkedLook){function_ref(trigger), plan_look(trigger, oldest, now)});
    return UINT64_MAX;
}
