/* Keeps a trigger's probes in step with its process, and its state true. */
#include <utlist.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/session/inspect.h"
#include "daemon/trigger/function.h"

#define RETRY_NS NS_PER_S
#define LONGEST_WAIT_NS (60 * NS_PER_S)

typedef struct Update {
    FunctionTrigger *trigger;
    Arming *arming; /* For the first. */
    uint64_t began_ns;
    Visit visit;
    CodeNews news;
    Probing *probing; /* NULL if there is nothing to do, or for want of this: */
    int unprepared;
    ReturnSites return_sites;
    int result, returns_result;
    Error error, returns_error;
} Update;

/* Uprobes that linger for a debugger have no end that a recording could state. */
static void on_removed(void *context, bool gone) {
    _cleanup_free_ Probing *probing = context;
    FunctionTrigger *trigger = probing->trigger;

    triggers_retire_probes(trigger->triggers, &probing->uprobes,
                           gone ? clock_ns(RECORDING_CLOCK) : 0);
    if (!gone)
        session_notice(
            trigger->session,
            "%s: its probes stay in the process, and cost it time, until its debugger has left",
            trigger_spec_describe(&trigger->spec).text);
    placement_clear(&probing->placement);
    DL_DELETE(trigger->probings, probing);

    /* Whoever has waited for a lease gets time to finish writing. */
    if (trigger->state == TRIGGER_PAUSED)
        trigger->resume_ns = MAX(trigger->resume_ns, clock_ns(RECORDING_CLOCK) + RETRY_NS);
    function_poll_soon(trigger);
    function_unref(trigger);
}

static void probing_unref(Probing *probing) {
    if (probing && --probing->refs == 0)
        probe_set_remove(probing->placement.probes, on_removed, probing);
}

void function_remove_probes(FunctionTrigger *trigger) {
    trigger->hits_source = sd_event_source_disable_unref(trigger->hits_source);
    trigger->entries_this_second = trigger->hits_this_second = 0;
    trigger->return_sites.count = 0;
    trigger->may_leave = trigger->file_wanted = false;
    calls_forget_all(&trigger->calls);
    probing_unref(TAKE_PTR(trigger->probing));
}

/* They are placed anew at once, and until then the trigger is not armed. */
static void renew_probes(FunctionTrigger *trigger) {
    function_remove_probes(trigger);
    function_update_at(trigger, 0);
    if (trigger->state == TRIGGER_ARMED) {
        trigger->state = TRIGGER_WAITING;
        trigger->why = (Error){""};
    }
}

static bool has_probes_from_before(const FunctionTrigger *trigger, uint64_t time_ns) {
    return trigger->probing && trigger->probing->began_ns < time_ns;
}

void function_update_at(FunctionTrigger *trigger, uint64_t time_ns) {
    trigger->update_ns = MIN(trigger->update_ns, time_ns);
    function_poll_soon(trigger);
}

static void on_file_wanted(void *context) {
    const Probing *probing = context;

    probing->trigger->file_wanted |= probing == probing->trigger->probing;
    function_poll_soon(probing->trigger);
}

static int probing_begin(FunctionTrigger *trigger) {
    const Tracee *tracee = &trigger->session->tracee;
    uint64_t exec_ns = MAX(trigger->exec_ns, trigger->main_thread_end_ns);
    _cleanup_free_ Probing *probing = malloc(sizeof(*probing));
    if (!probing)
        return -ENOMEM;

    *probing = (Probing){trigger, .refs = 1, clock_ns(RECORDING_CLOCK)};
    probing->placement.starting_until_ns = exec_ns ? exec_ns + START_UP_NS : 0;
    ProbeOwner owner = {&tracee->target, tracee->employer, on_file_wanted, probing};
    int r = probe_set_new(trigger->triggers->hub->prober, &owner, &probing->placement.probes);
    if (r < 0)
        return r;

    function_ref(trigger);
    DL_APPEND(trigger->probings, probing);
    trigger->probing = TAKE_PTR(probing);
    return 0;
}

/* Those who watch hear of each change, except that a trigger has been armed without a hitch. */
static void set_state(FunctionTrigger *trigger, TriggerState state, const char *why) {
    TriggerText name = trigger_spec_describe(&trigger->spec);
    bool had_trouble = trigger->state != TRIGGER_ARMED && *trigger->why.text;

    if (state == trigger->state && streq(why, trigger->why.text))
        return;
    if (state == TRIGGER_ARMED && had_trouble)
        session_notice(trigger->session, "%s is armed", name.text);
    else if (state != TRIGGER_ARMED)
        session_notice(trigger->session, "%s %s %s", name.text,
                       state == TRIGGER_WAITING ? "waits" : "is disarmed:", why);
    trigger->state = state;
    error_format(&trigger->why, 0, "%s", why);
}

void function_back_off(FunctionTrigger *trigger, TriggerState state, uint64_t first_wait_ns,
                       const char *why) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    Error text;

    if (now > trigger->resume_ns + LONGEST_WAIT_NS)
        trigger->setbacks = 0;

    uint64_t wait_ns = MIN(first_wait_ns << trigger->setbacks, LONGEST_WAIT_NS);
    trigger->setbacks += wait_ns < LONGEST_WAIT_NS;
    trigger->resume_ns = now + wait_ns;
    error_format(&text, 0, "%s; it is tried again after %s", why, format_duration(wait_ns).text);
    set_state(trigger, state, text.text);
    function_remove_probes(trigger);
    function_update_at(trigger, trigger->resume_ns);
}

static void update_prepare(void *state) {
    Update *update = state;
    FunctionTrigger *trigger = update->trigger;

    trigger->update_queued = false;
    function_poll_soon(trigger);
    if (trigger->disarmed || clock_ns(RECORDING_CLOCK) < trigger->resume_ns)
        return;

    /* First, so that any exec that has happened is known to be older than these probes. */
    update->news = inspect_take_news(trigger->session);
    if (has_probes_from_before(trigger, MAX(trigger->exec_ns, trigger->main_thread_end_ns)))
        renew_probes(trigger);
    update->unprepared = trigger->probing ? 0 : probing_begin(trigger);
    if (update->unprepared < 0)
        return;
    update->probing = trigger->probing;
    update->probing->refs++;
    ARRAY_FOREACH(site, &trigger->return_sites)
        (void)ARRAY_PUSH(&update->return_sites, *site);
}

static int update_run(void *state, Error *error) {
    Update *update = state;
    Visit *visit = &update->visit;

    if (!update->probing)
        return error_set_errno(error, update->unprepared, "cannot hold the process for its probes");

    Placement *placement = &update->probing->placement;
    int r = visit_update_code(visit, &update->news, error);
    if (r >= 0 && !visit->alive)
        return error_set(error, -ESRCH, "process %d has exited", visit->tracee->target.pid);
    if (r >= 0)
        r = placement_update(placement, &update->trigger->spec, visit,
                             arming_insists(update->arming), error);
    if (r >= 0 || r == -EAGAIN)
        update->returns_result = placement_add_return_sites(placement, &update->return_sites, visit,
                                                            &update->returns_error);
    return r;
}

static void take_over_return_sites(FunctionTrigger *trigger, const ReturnSites *sites) {
    ARRAY_FOREACH(site, sites) {
        ReturnSite *known = function_find_return_site(trigger, site->address);

        if (known && known->probed_ns != site->probed_ns)
            trigger->return_sites_probed_ns = known->probed_ns = site->probed_ns;
    }
}

static void describe_armed(const Update *update, Error *why) {
    const Placement *placement = &update->probing->placement;
    const char *hardware = probe_set_why_hardware(placement->probes);

    if (update->returns_result < 0)
        error_format(why, 0, "the end of a call from some callers is not seen: %s",
                     update->returns_error.text);
    else if (placement->caveat)
        error_format(why, 0, "%s", placement->caveat);
    else if (hardware)
        error_format(why, 0, "by hardware breakpoints, as %s", hardware);
}

static void tell_state(const Update *update) {
    FunctionTrigger *trigger = update->trigger;
    const Placement *placement = &update->probing->placement;
    bool waits = update->result == -EAGAIN || !placement->found;
    Error why = {""};

    if (update->result == -EAGAIN)
        error_format(&why, 0, "%sfor up to %s, as %s",
                     probe_set_why_hardware(placement->probes) ? "with some of its code " : "",
                     format_duration(START_UP_NS).text, update->error.text);
    else if (waits && *trigger->spec.library && !placement->has_library)
        error_format(&why, 0, "for a file with that function to be loaded; none is called %s yet",
                     trigger->spec.library);
    else if (waits)
        error_format(&why, 0, "for a file with that function to be loaded; none has it yet");
    else
        describe_armed(update, &why);

    bool has_caveat = !waits && (placement->caveat || update->returns_result < 0);
    if (has_caveat && !streq(why.text, trigger->why.text))
        session_notice(trigger->session, "%s: %s", trigger_spec_describe(&trigger->spec).text,
                       why.text);
    set_state(trigger, waits ? TRIGGER_WAITING : TRIGGER_ARMED, why.text);
    if (update->arming && (waits || has_caveat))
        arming_note(update->arming, trigger);
}

/* No other update of this trigger runs now, so the placement may be read. */
static int take_over(Update *update) {
    FunctionTrigger *trigger = update->trigger;
    const Placement *placement = &update->probing->placement;

    int r = trigger->hits_source ? 0 : function_watch_hits(trigger);
    if (r < 0)
        return error_set_errno(&update->error, r, "cannot watch the probes");

    trigger->may_leave = placement->may_leave;
    take_over_return_sites(trigger, &update->return_sites);
    tell_state(update);
    if (update->began_ns < placement->starting_until_ns)
        function_update_at(trigger, placement->starting_until_ns);
    else if (update->returns_result < 0)
        function_update_at(trigger, clock_ns(RECORDING_CLOCK) + LONGEST_WAIT_NS);
    function_poll_soon(trigger);
    return 0;
}

/* Probes that are in place stay there: a new library that cannot be searched does not undo them. */
static void take_failure(FunctionTrigger *trigger, int code, const Error *error) {
    Error why;

    if (code == -EINVAL || code == -EOPNOTSUPP || code == -ESTALE || !trigger->hits_source ||
        trigger->state != TRIGGER_ARMED) {
        function_back_off(trigger, TRIGGER_FAILED, RETRY_NS, error->text);
        return;
    }
    error_format(&why, 0, "new code is not probed yet: %s", error->text);
    if (!streq(why.text, trigger->why.text))
        session_notice(trigger->session, "%s: %s", trigger_spec_describe(&trigger->spec).text,
                       why.text);
    set_state(trigger, TRIGGER_ARMED, why.text);
    function_update_at(trigger, clock_ns(RECORDING_CLOCK) + RETRY_NS);
}

static void update_finish(void *state, int result, const Error *error) {
    Update *update = state;
    FunctionTrigger *trigger = update->trigger;
    Probing *probing = update->probing;
    bool current = !trigger->disarmed && probing == trigger->probing;
    int r = update->result = result;

    update->error = *error;
    if (probing)
        probe_set_take_uprobes(probing->placement.probes, &probing->uprobes);
    if (probing && current && (r >= 0 || (r == -EAGAIN && probing->placement.found)))
        r = take_over(update);

    if (r == -EINTR)
        trigger->exec_ns = clock_ns(RECORDING_CLOCK);
    if (r < 0 && trigger->session->tracee.revoked)
        session_take_failure(trigger->session, "", &update->error);
    else if ((r == -EINTR || r == -EIDRM) && current)
        renew_probes(trigger);
    else if (r < 0 && r != -ESRCH && current && !arming_insists(update->arming))
        take_failure(trigger, r, &update->error);
    if (update->arming)
        arming_report(update->arming, trigger, r, &update->error);

    probing_unref(probing);
    visit_clear(&update->visit);
    array_clear(&update->return_sites);
    function_unref(trigger);
}

void function_update(FunctionTrigger *trigger, Arming *arming) {
    static const JobType type = {sizeof(Update), update_prepare, update_run, update_finish};
    Session *session = trigger->session;

    trigger->update_queued = true;
    trigger->update_ns = UINT64_MAX;
    lane_submit(&session->inspector.lane, &type,
                &(Update){function_ref(trigger), arming, clock_ns(RECORDING_CLOCK),
                          session_visit(session)});
}

uint64_t function_update_if_due(FunctionTrigger *trigger, uint64_t now) {
    if (trigger->file_wanted)
        function_back_off(trigger, TRIGGER_PAUSED, RETRY_NS, "a probed file is being written to");
    if (has_probes_from_before(trigger, trigger->exec_ns))
        renew_probes(trigger);

    uint64_t due_ns = MAX(trigger->update_ns, trigger->resume_ns);
    if (trigger->update_queued ||
        (trigger->state == TRIGGER_PAUSED && !trigger->probing && trigger->probings))
        return UINT64_MAX;
    if (now < due_ns)
        return due_ns;
    function_update(trigger, NULL);
    return UINT64_MAX;
}
