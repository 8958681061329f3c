/*
 * The life of the sets, and above all their end.
 *
 * A debugger that sets a breakpoint on a uprobe takes the uprobe's int3 for the original byte, and
 * writes it back when it leaves. If the uprobe has gone by then, the process dies of that int3. So
 * uprobes linger, unheard, for as long as anybody traces their process.
 */
#include <signal.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/probe/set.h"

enum { LINGER_US = 500000 };

struct Prober {
    Jobs *jobs;
    ProbeSet *sets;
    sd_event_source *lease_source;
    sd_event_source *timer;
    bool stopping;
};

DEFINE_CLEANUP(Prober *, prober_free)

int probe_set_new(Prober *prober, const ProbeOwner *owner, ProbeSet **ret) {
    _cleanup_free_ ProbeSet *set = malloc(sizeof(*set));
    if (!set)
        return -ENOMEM;

    *set = (ProbeSet){
        .prober = prober,
        .owner = *owner,
        .memory = charge_of(owner->employer.account, RESOURCE_RING_MEMORY),
        .descriptors = charge_of(owner->employer.account, RESOURCE_OPEN_FILES),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int r = target_copy(owner->target, &set->target);
    if (r < 0)
        return r;

    DL_APPEND(prober->sets, set);
    *ret = TAKE_PTR(set);
    return 0;
}

/* Last placed first, which is the entries, so that no call is seen to begin and not to end. */
static int remove_run(void *state, _unused_ Error *error) {
    ProbeSet *set = state;

    ARRAY_FOREACH(probe, &set->probes)
        descriptors_close(set, &probe->breakpoints);
    while (set->uprobes.count > 0) {
        bool traced = target_is_traced(&set->target);

        if (traced && !set->forced && !probe_set_file_is_wanted(set))
            return 0;
        if (traced && set->uprobes.count == 1)
            log_about(NULL, LOG_WARNING,
                      "process %d lost its probes while it was being debugged; a breakpoint on a "
                      "probed instruction will kill it when the debugger leaves",
                      set->target.pid);
        descriptor_close(set, &set->uprobes.items[--set->uprobes.count].fd);
    }
    while (set->files)
        probe_set_close_file(set, set->files);
    hit_ring_free(TAKE_PTR(set->ring));
    return 0;
}

static void set_free(ProbeSet *set) {
    DL_DELETE(set->prober->sets, set);
    ARRAY_CLEAR_WITH(&set->new_uprobes, manifest_probe_clear);
    array_clear(&set->uprobes);
    array_clear(&set->probes);
    charge_release(&set->memory);
    charge_release(&set->descriptors);
    target_close(&set->target);
    free(set);
}

static void retry_soon(Prober *prober) {
    sd_event_source_set_time_relative(prober->timer, prober->stopping ? 0 : LINGER_US);
    sd_event_source_set_enabled(prober->timer, SD_EVENT_ONESHOT);
}

static void remove_finish(void *state, int result, _unused_ const Error *error) {
    ProbeSet *set = state;
    ProbesRemoved *removed = TAKE_PTR(set->removed);
    void *context = set->removed_context;
    bool gone = result >= 0 && set->uprobes.count == 0;

    set->state = SET_LINGERING;
    if (gone)
        set_free(set);
    else
        retry_soon(set->prober);
    if (removed)
        removed(context, gone);
}

static void submit_removal(ProbeSet *set) {
    static const JobType type = {.run = remove_run, .finish = remove_finish};

    set->state = SET_BEING_REMOVED;
    set->forced = set->prober->stopping;
    job_submit(set->prober->jobs, POOL_PROBES, account_uid(set->owner.employer.account), &type,
               set);
}

void probe_set_remove(ProbeSet *set, ProbesRemoved *removed, void *context) {
    set->removed = removed;
    set->removed_context = context;
    submit_removal(set);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    ProbeSet *set;

    DL_FOREACH(((Prober *)context)->sets, set)
        if (set->state == SET_LINGERING)
            submit_removal(set);
    return 0;
}

static int on_lease_break(_unused_ sd_event_source *source,
                          _unused_ const struct signalfd_siginfo *info, void *context) {
    ProbeSet *set;

    DL_FOREACH(((Prober *)context)->sets, set)
        if (set->state == SET_IN_USE && probe_set_file_is_wanted(set))
            set->owner.on_file_wanted(set->owner.context);
    return 0;
}

int prober_new(sd_event *event, Jobs *jobs, Prober **ret) {
    _cleanup_(prober_freep) Prober *prober = calloc(1, sizeof(*prober));
    if (!prober)
        return -ENOMEM;

    prober->jobs = jobs;
    int r = sd_event_add_signal(event, &prober->lease_source, SIGIO, on_lease_break, prober);
    if (r >= 0)
        r = sd_event_add_time(event, &prober->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer,
                              prober);
    if (r < 0)
        return r;

    *ret = TAKE_PTR(prober);
    return 0;
}

void prober_stop(Prober *prober) {
    prober->stopping = true;
    retry_soon(prober);
}

bool prober_is_idle(const Prober *prober) {
    return !prober->sets;
}

void prober_free(Prober *prober) {
    if (!prober)
        return;
    sd_event_source_disable_unref(prober->lease_source);
    sd_event_source_disable_unref(prober->timer);
    free(prober);
}
