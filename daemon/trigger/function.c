#include "daemon/trigger/function.h"

#include <inttypes.h>

#include "common/quantity.h"
#include "common/text.h"
#include "daemon/session/sideband.h"

/* Hits may wait this long in the ring, which holds some 200 ms at the default limit on calls. */
#define BATCH_NS (50 * NS_PER_MS)

/* A slow call gets at least this much longer to end, so that its whole duration is known. */
#define PATIENCE_NS NS_PER_S

#define FIRST_COOLING_NS (5 * NS_PER_S)

enum { DEFAULT_MAX_RATE = 20000, HITS_FOR_EACH_CALL = 4, MAX_RETURN_SITES = 32 };

static bool is_slow(const FunctionTrigger *trigger) {
    return trigger->spec.threshold_ns > 0;
}

static char *describe_hit(const FunctionTrigger *trigger, const ManifestTrigger *hit) {
    const char *before = trigger->occasion.reason ?: "",
               *between = trigger->occasion.reason ? ": " : "";

    if (!is_slow(trigger))
        return text_format("%s%s%s was called", before, between, hit->function);
    return text_format("%s%s%s %s %s, over %s", before, between, hit->function,
                       hit->unfinished ? "has not returned after" : "took",
                       format_duration(hit->duration_ns).text,
                       format_duration(hit->threshold_ns).text);
}

void function_fire(FunctionTrigger *trigger, const ProbeHit *entry, uint64_t end_ns,
                   bool unfinished) {
    if (!trigger_admit(trigger->triggers))
        return;

    ManifestTrigger hit = {
        .kind = is_slow(trigger) ? TRIGGER_SLOW : TRIGGER_CALL,
        .tid = entry->tid,
        .time_ns = end_ns,
        .function = trigger->spec.function,
        .address = entry->ip,
        .arguments = {(uint64_t *)entry->arguments, entry->argument_count},
        .goroutine = entry->goroutine,
        .start_ns = is_slow(trigger) ? entry->time_ns : 0,
        .duration_ns = end_ns - entry->time_ns,
        .threshold_ns = trigger->spec.threshold_ns,
        .unfinished = unfinished,
    };
    _cleanup_free_ char *reason = describe_hit(trigger, &hit);
    trigger_fire(
        trigger->triggers,
        &(SnapshotCause){
            {reason ?: hit.function, trigger->occasion.labels, trigger->occasion.alert}, hit});
}

static void on_slow_call(void *context, const ProbeHit *entry, uint64_t end_ns) {
    function_fire(context, entry, end_ns, false);
}

static void on_late_end(void *context, const ProbeHit *entry, uint64_t end_ns) {
    const FunctionTrigger *trigger = context;

    session_notice(trigger->session, "%.200s has ended in thread %d, after %s",
                   trigger->spec.function, entry->tid,
                   format_duration(end_ns - entry->time_ns).text);
}

ReturnSite *function_find_return_site(const FunctionTrigger *trigger, uint64_t address) {
    return ARRAY_FIND(site, &trigger->return_sites, site->address == address);
}

static uint64_t return_probed_from(const FunctionTrigger *trigger, const ProbeHit *entry) {
    const ReturnSite *site = function_find_return_site(trigger, entry->stack_top);

    return site ? site->probed_ns : UINT64_MAX;
}

/* No probe in the function sees a tail call end, so its callers are probed as they show up. */
static void learn_return_site(FunctionTrigger *trigger, const ProbeHit *entry) {
    ReturnSite site = {entry->stack_top, entry->goroutine != 0, UINT64_MAX};
    OpenCall *call = calls_find(&trigger->calls, entry);

    if (call && entry->time_ns < return_probed_from(trigger, entry))
        call->sure_from_ns = UINT64_MAX;
    if (function_find_return_site(trigger, site.address) ||
        trigger->return_sites.count == MAX_RETURN_SITES ||
        ARRAY_PUSH(&trigger->return_sites, site) < 0)
        return;

    function_update_at(trigger, 0);
    if (trigger->return_sites.count == MAX_RETURN_SITES)
        session_notice(trigger->session, "%s: tail calls are timed only for its first %d callers",
                       trigger_spec_describe(&trigger->spec).text, MAX_RETURN_SITES);
}

/* A call that began before its caller had a probe, which the caller has by now. */
static const OpenCall *find_doubtful(const FunctionTrigger *trigger) {
    for (const OpenCall *call = trigger->calls.open;
         call && call->entry.time_ns < trigger->return_sites_probed_ns; call = call->hh.next)
        if (!call->settled && call->sure_from_ns == UINT64_MAX &&
            return_probed_from(trigger, &call->entry) != UINT64_MAX)
            return call;
    return NULL;
}

/* A call that has been seen to begin can go on into a later piece of its function. */
static bool continues_call(const FunctionTrigger *trigger, const ProbeHit *entry) {
    const ProbeHit *last = &trigger->last_entry;

    if (!entry->piece || last->piece || entry->tid != last->tid)
        return false;

    bool jumped = entry->sp == last->sp && entry->stack_top == last->stack_top;
    bool called = entry->stack_top > last->ip && entry->stack_top - last->ip <= last->size;

    /* For a call from the function's cold code, which lies elsewhere, only the time can tell. */
    return jumped || called || (entry->sp < last->sp && entry->time_ns < last->time_ns + NS_PER_MS);
}

static void on_hit(void *context, const ProbeHit *hit) {
    FunctionTrigger *trigger = context;
    bool is_entry = hit->role == PROBE_ENTRY;

    if (hit->time_ns > trigger->second_began_ns + NS_PER_S) {
        trigger->second_began_ns = hit->time_ns;
        trigger->entries_this_second = trigger->hits_this_second = 0;
    }
    trigger->entries_this_second += is_entry;
    trigger->hits_this_second++;

    /* A setuid program can come and go before the owner's right is next checked. */
    if (trigger->session->tracee.owner.uid != 0 &&
        !sideband_was_attached(trigger->session, hit->time_ns))
        return;

    if (is_slow(trigger))
        calls_take(&trigger->calls, hit);
    else if (!continues_call(trigger, hit))
        function_fire(trigger, hit, hit->time_ns, false);
    if (is_entry)
        trigger->last_entry = *hit;
    if (is_entry && trigger->may_leave)
        learn_return_site(trigger, hit);
}

static size_t drain(FunctionTrigger *trigger) {
    ProbeSet *probes = trigger->probing->placement.probes;
    size_t count = probe_set_drain(probes, on_hit, trigger);
    uint64_t lost = hit_ring_take_losses(probe_set_ring(probes));

    /* Any open call may have ended among those. */
    if (lost > 0)
        calls_forget_all(&trigger->calls);
    trigger->hits_this_second += lost;
    trigger->entries_this_second += is_slow(trigger) ? lost / 2 : lost;
    return count;
}

uint64_t function_overdue_after_ns(const FunctionTrigger *trigger) {
    return trigger->spec.threshold_ns + MAX(trigger->spec.threshold_ns, PATIENCE_NS);
}

static uint64_t overdue_at(const FunctionTrigger *trigger, const OpenCall *call) {
    return call->entry.time_ns + function_overdue_after_ns(trigger);
}

/* The first time at which a hit could fire the trigger. Before it, hits need only be counted. */
static uint64_t urgent_from(const FunctionTrigger *trigger, uint64_t now) {
    const OpenCall *oldest = calls_oldest(&trigger->calls);
    uint64_t allowed_ns = trigger_allowed_from(trigger->triggers);

    if (!is_slow(trigger))
        return allowed_ns;
    return MAX(allowed_ns, (oldest ? oldest->entry.time_ns : now) + trigger->spec.threshold_ns);
}

static void set_timer(FunctionTrigger *trigger, uint64_t now, uint64_t time_ns) {
    if (time_ns != UINT64_MAX)
        sd_event_source_set_time(
            trigger->timer,
            (clock_ns(CLOCK_MONOTONIC) + (MAX(time_ns, now) - now)) / NS_PER_US + 1);
    sd_event_source_set_enabled(trigger->timer,
                                time_ns == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/*
 * While hits come, a timer takes those that wake nobody. Once they stop, the next one wakes us.
 * Returns when to look again.
 */
static uint64_t follow_hits(FunctionTrigger *trigger, uint64_t now) {
    bool busy = drain(trigger) > 0;

    hit_ring_wake_from(probe_set_ring(trigger->probing->placement.probes),
                       busy ? MIN(urgent_from(trigger, now), now + BATCH_NS) : 0);
    busy |= drain(trigger) > 0;

    const OpenCall *oldest = trigger->checking ? NULL : calls_oldest(&trigger->calls);
    const OpenCall *doubtful = oldest ? find_doubtful(trigger) : NULL;
    uint64_t next_ns = busy ? now + 2 * BATCH_NS : UINT64_MAX;
    if (busy && is_slow(trigger) && trigger->last_entry.goroutine)
        next_ns = MIN(next_ns, now + function_look_spacing_ns(trigger));

    uint64_t look_ns = function_look_if_due(trigger, now);
    next_ns = MIN(next_ns, look_ns);
    if (!oldest)
        return next_ns;

    uint64_t check_ns = MAX(doubtful ? now : overdue_at(trigger, oldest), trigger->check_again_ns);
    if (check_ns > now)
        return MIN(next_ns, check_ns);
    function_check_call(trigger, doubtful ?: oldest, !doubtful);
    return next_ns;
}

static void cool_if_hot(FunctionTrigger *trigger) {
    uint64_t limit = trigger->session->tracee.request.max_probe_rate ?: DEFAULT_MAX_RATE;
    Error why;

    if (trigger->entries_this_second <= limit &&
        trigger->hits_this_second <= limit * HITS_FOR_EACH_CALL)
        return;
    error_format(&why, 0,
                 "it is too hot to probe, at over %" PRIu64 " calls a second (--max-probe-rate)",
                 limit);
    function_back_off(trigger, TRIGGER_PAUSED, FIRST_COOLING_NS, why.text);
}

void function_poll(FunctionTrigger *trigger) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    uint64_t hits_ns = trigger->hits_source ? follow_hits(trigger, now) : UINT64_MAX;

    if (now >= trigger->expires_ns) {
        function_disarm(trigger, "its time is over");
        return;
    }
    cool_if_hot(trigger);

    uint64_t update_ns = function_update_if_due(trigger, now);
    set_timer(trigger, now, MIN(MIN(hits_ns, update_ns), trigger->expires_ns));
}

void function_poll_soon(FunctionTrigger *trigger) {
    if (!trigger->disarmed)
        set_timer(trigger, 0, 0);
}

static int on_hits(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                   void *context) {
    function_poll(context);
    return 0;
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    function_poll(context);
    return 0;
}

int function_init(FunctionTrigger *trigger) {
    trigger->calls = (Calls){trigger->spec.threshold_ns, on_slow_call, on_late_end, trigger};
    return sd_event_add_time(trigger->session->sessions->event, &trigger->timer, CLOCK_MONOTONIC,
                             UINT64_MAX, NS_PER_MS / NS_PER_US, on_timer, trigger);
}

int function_watch_hits(FunctionTrigger *trigger) {
    return sd_event_add_io(trigger->session->sessions->event, &trigger->hits_source,
                           hit_ring_fd(probe_set_ring(trigger->probing->placement.probes)),
                           EPOLLIN | EPOLLET, on_hits, trigger);
}
