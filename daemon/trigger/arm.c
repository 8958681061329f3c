#include "daemon/trigger/arm.h"

#include <utlist.h>

#include "common/text.h"
#include "daemon/trigger/function.h"

#define WARM_UP_NS (100 * NS_PER_MS)

enum { MAX_FUNCTION_TRIGGERS = 16 };

/* One call of triggers_arm(). */
typedef struct Arming {
    Session *session;
    bool must_exist;
    ARRAY(FunctionTrigger *) triggers;
    sd_event_source *warm_up;
    size_t pending;
    ArmDone *done;
    void *context;
    int result;
    Error error;
} Arming;

/* One job that brings a trigger's probes up to date. */
typedef struct Update {
    Job job;
    FunctionTrigger *trigger;
    Arming *arming; /* For the first. */
    Inspection inspection;
    ReturnSites return_sites;
    bool wanted;
    int result;
    Error error;
} Update;

FunctionTrigger *function_ref(FunctionTrigger *trigger) {
    trigger->refs++;
    return trigger;
}

static void closing_run(Job *job) {
    placement_clear(&CONTAINER_OF(job, FunctionTrigger, closing)->placement);
}

static void closing_finish(Job *job) {
    _cleanup_free_ FunctionTrigger *trigger = CONTAINER_OF(job, FunctionTrigger, closing);
    Session *session = trigger->session;

    DL_DELETE(session->triggers.functions, trigger);
    triggers_retire_probes(session, &trigger->probes);
    labels_clear(&trigger->labels);
    array_clear(&trigger->return_sites);
    free(trigger->reason);
    session_unref(session);
}

void function_unref(FunctionTrigger *trigger) {
    static const JobType type = {.run = closing_run, .finish = closing_finish};
    const Session *session = trigger->session;

    if (--trigger->refs == 0)
        pool_submit(session->sessions->probe_pool, session->owner.uid, &trigger->closing, &type);
}

void function_disarm(FunctionTrigger *trigger, const char *why) {
    if (TAKE(trigger->disarmed, true))
        return;
    if (why)
        session_notice(trigger->session, "%s is disarmed: %s",
                       trigger_spec_describe(&trigger->spec).text, why);

    trigger->hits_source = sd_event_source_disable_unref(trigger->hits_source);
    trigger->timer = sd_event_source_disable_unref(trigger->timer);
    calls_forget_all(&trigger->calls);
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
    arming->done(arming->context, arming->session, arming->result, &arming->error);
    session_unref(arming->session);
    sd_event_source_disable_unref(arming->warm_up);
    array_clear(&arming->triggers);
    free(arming);
}

static void update_prepare(Job *job) {
    Update *update = CONTAINER_OF(job, Update, job);
    FunctionTrigger *trigger = update->trigger;

    trigger->update_queued = false;
    update->wanted = !trigger->disarmed;
    if (update->wanted)
        inspection_prepare(&update->inspection);
    while (trigger->return_sites_placed < trigger->return_sites.count)
        (void)ARRAY_PUSH(&update->return_sites,
                         trigger->return_sites.items[trigger->return_sites_placed++]);
}

static void update_run(Job *job) {
    Update *update = CONTAINER_OF(job, Update, job);
    FunctionTrigger *trigger = update->trigger;
    Inspection *inspection = &update->inspection;

    if (!update->wanted)
        return;

    update->result = inspection_run(inspection, &update->error);
    if (update->result >= 0 && !inspection->alive)
        update->result = error_set(&update->error, -ESRCH, "process %d has exited",
                                   trigger->session->target.pid);
    if (update->result < 0)
        return;

    update->result = placement_update(&trigger->placement, &trigger->spec, inspection,
                                      update->arming && update->arming->must_exist, &update->error);
    if (update->result >= 0)
        placement_add_return_sites(&trigger->placement, &update->return_sites, inspection);
}

/* No other job of the lane runs now, so the placement may be read. */
static int take_over(FunctionTrigger *trigger, Error *error) {
    Placement *placement = &trigger->placement;

    trigger->may_leave = placement->may_leave;
    if (ARRAY_RESERVE(&trigger->probes, placement->probes.count) >= 0)
        while (placement->probes.count > 0)
            trigger->probes.items[trigger->probes.count++] =
                placement->probes.items[--placement->probes.count];
    if (trigger->channel || trigger->disarmed)
        return 0;

    if (!placement->found)
        session_notice(trigger->session, "%s waits for a file with that function to be loaded",
                       trigger_spec_describe(&trigger->spec).text);
    trigger->channel = placement->channel;
    int r = function_start(trigger);
    return r < 0 ? error_set_errno(error, r, "cannot watch the probes") : 0;
}

static void take_over_return_sites(FunctionTrigger *trigger, const ReturnSites *sites) {
    ARRAY_FOREACH(site, sites) {
        ReturnSite *known = function_find_return_site(trigger, site->address);

        if (known && site->probed_ns != UINT64_MAX)
            trigger->return_sites_probed_ns = known->probed_ns = site->probed_ns;
    }
    if (sites->count > 0 && !trigger->disarmed)
        function_poll(trigger);
}

static void update_finish(Job *job) {
    _cleanup_free_ Update *update = CONTAINER_OF(job, Update, job);
    FunctionTrigger *trigger = update->trigger;
    Arming *arming = update->arming;

    int r = update->result < 0 ? update->result : take_over(trigger, &update->error);
    if (r < 0 && trigger->session->revoked)
        session_revoke(trigger->session, &update->error);

    if (r < 0 && arming && arming->must_exist) {
        if (arming->result >= 0)
            arming->result =
                error_set(&arming->error, r, "%s: %s", trigger_spec_describe(&trigger->spec).text,
                          update->error.text);
    } else if (r < 0 && r != -ESRCH) {
        function_disarm(trigger, update->error.text);
    }
    take_over_return_sites(trigger, &update->return_sites);
    if (arming)
        arming_step(arming);

    inspection_clear(&update->inspection);
    array_clear(&update->return_sites);
    function_unref(trigger);
}

static int submit_update(FunctionTrigger *trigger, Arming *arming) {
    static const JobType type = {update_prepare, update_run, update_finish};
    Update *update = malloc(sizeof(*update));
    if (!update)
        return -ENOMEM;

    *update = (Update){.trigger = function_ref(trigger), arming, {trigger->session}};
    trigger->update_queued = true;
    lane_submit(&trigger->session->worker_lane, &update->job, &type);
    return 0;
}

void function_update_soon(FunctionTrigger *trigger) {
    if (!trigger->update_queued && !trigger->disarmed)
        submit_update(trigger, NULL);
}

static int on_warm(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    Arming *arming = context;

    arming->session->sessions->warming_up--;
    ARRAY_FOREACH(trigger, &arming->triggers) {
        if (submit_update(*trigger, arming) < 0)
            arming->result = error_oom(&arming->error);
        else
            arming->pending++;
    }
    arming_step(arming);
    return 0;
}

static int parse_nth(const FunctionSpecs *specs, size_t n, TriggerSpec *ret, Error *error) {
    bool slow = n >= specs->on_call.count;

    int r = trigger_spec_parse(slow ? specs->on_slow.items[n - specs->on_call.count]
                                    : specs->on_call.items[n],
                               slow, ret, error);
    return r < 0 ? error_set(error, r, "--on-%s: %s", slow ? "slow" : "call", error->text) : 0;
}

int function_specs_check(const FunctionSpecs *specs, Error *error) {
    TriggerSpec spec;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < function_specs_count(specs); i++)
        r = parse_nth(specs, i, &spec, error);
    return r;
}

static int find_or_add(Arming *arming, const TriggerSpec *spec, FunctionTrigger **ret,
                       Error *error) {
    Session *session = arming->session;
    FunctionTrigger *trigger;
    size_t armed = 0;

    DL_FOREACH(session->triggers.functions, trigger) {
        armed += !trigger->disarmed;
        if (!trigger->disarmed && memcmp(&trigger->spec, spec, sizeof(*spec)) == 0) {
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
    *trigger = (FunctionTrigger){session_ref(session), *spec, .refs = 1, .update_queued = true};
    DL_APPEND(session->triggers.functions, trigger);
    *ret = arming->triggers.items[arming->triggers.count++] = function_ref(trigger);
    return 0;
}

static int add_nth(Arming *arming, const ArmRequest *request, size_t n, Error *error) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    FunctionTrigger *trigger;
    TriggerSpec spec;

    int r = parse_nth(request->specs, n, &spec, error);
    if (r >= 0)
        r = find_or_add(arming, &spec, &trigger, error);
    if (r < 0 || (trigger->expires_ns == UINT64_MAX && request->duration_ns))
        return r;

    trigger->expires_ns =
        MAX(trigger->expires_ns, request->duration_ns ? now + request->duration_ns : UINT64_MAX);
    labels_clear(&trigger->labels);
    if (text_assign(&trigger->reason, request->reason) < 0 ||
        (request->labels && labels_set_all(&trigger->labels, request->labels) < 0))
        return error_oom(error);
    return 0;
}

int triggers_arm(Session *session, const ArmRequest *request, ArmDone *done, void *context,
                 Error *error) {
    uint64_t age_ns = clock_ns(RECORDING_CLOCK) - session->started.ns;
    uint64_t wait_ns = session->request.at_exec ? 0 : WARM_UP_NS - MIN(age_ns, WARM_UP_NS);
    _cleanup_free_ Arming *arming = malloc(sizeof(*arming));

    if (!arming)
        return error_oom(error);
    *arming =
        (Arming){session, request->must_exist, .pending = 1, .done = done, .context = context};

    int r = sd_event_add_time_relative(session->sessions->event, &arming->warm_up, CLOCK_MONOTONIC,
                                       wait_ns / NS_PER_US, 1, on_warm, arming);
    if (r < 0)
        return error_set_errno(error, r, "cannot set a timer");

    session_ref(session)->sessions->warming_up++;
    for (size_t i = 0; arming->result >= 0 && i < function_specs_count(request->specs); i++)
        arming->result = add_nth(arming, request, i, &arming->error);
    (void)TAKE_PTR(arming);
    return 0;
}
