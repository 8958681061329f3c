#include "daemon/unit/units.h"

#include <sys/inotify.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/unit/name.h"

/* However fast a unit forks. */
#define CENSUS_INTERVAL_NS (25 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)

static void set_timer(Units *units) {
    if (!units->due_ns || units->counting || units->stopping)
        return;

    uint64_t at_ns = MAX(units->due_ns, units->counted_ns + CENSUS_INTERVAL_NS);
    sd_event_source_set_time(units->timer, at_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(units->timer, SD_EVENT_ONESHOT);
}

void units_count_at(Units *units, uint64_t monotonic_ns) {
    if (units->due_ns && units->due_ns <= monotonic_ns)
        return;
    units->due_ns = monotonic_ns;
    set_timer(units);
}

void units_count_soon(Units *units) {
    units_count_at(units, 1);
}

static void count_run(Job *job) {
    Units *units = CONTAINER_OF(job, Units, job);

    if (units->result >= 0)
        units->result = census_take(&units->census, &units->error);
}

static void count_finish(Job *job) {
    Units *units = CONTAINER_OF(job, Units, job);
    UnitWatch *watch, *next;

    DL_FOREACH_SAFE(units->watches, watch, next) {
        if (!watch->counted)
            continue;
        if (units->result < 0)
            unit_watch_fail(watch, units->result, &units->error);
        else
            unit_watch_update(watch, census_find(&units->census, watch->plan.request.unit));
    }
    /* A census that broke off has left its marks incomplete. A host without systemd stays so. */
    if (units->result < 0 && units->result != -ESRCH && units->watches)
        units_count_at(units, clock_ns(CLOCK_MONOTONIC) + RETRY_NS);
    census_forget_units(&units->census);
    units->counting = false;
    units->counted_ns = clock_ns(CLOCK_MONOTONIC);
    set_timer(units);
}

static int on_due(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {.run = count_run, .finish = count_finish};
    Units *units = context;
    UnitWatch *watch;

    units->due_ns = 0;
    units->counting = true;
    units->result = 0;
    DL_FOREACH(units->watches, watch) {
        watch->counted = true;
        if (census_add_unit(&units->census, watch->plan.request.unit) < 0)
            units->result = error_oom(&units->error);
    }
    pool_submit(units->sessions->worker_pool, CHORES_USER, &units->job, &type);
    return 0;
}

/* Which change it was does not matter, and so neither does a queue that overflows. */
static int on_changes(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                      void *units) {
    char changes[4 * KIB];

    if (read(fd, changes, sizeof(changes)) > 0)
        units_count_soon(units);
    return 0;
}

void units_init(Units *units, Sessions *sessions) {
    *units =
        (Units){sessions, .reloads = {sessions->worker_pool, CHORES_USER}, .census.inotify_fd = -1};
    sessions->units = units;
    sessions->on_group_change = units_count_soon;
}

int units_prepare(Units *units, Error *error) {
    sd_event *event = units->sessions->event;
    int *fd = &units->census.inotify_fd;

    if (units->stopping)
        return error_set(error, -ECANCELED, "the daemon is stopping");
    if (*fd < 0)
        *fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    int r = *fd < 0 ? negative_errno() : 0;
    if (r >= 0 && !units->changes)
        r = sd_event_add_io(event, &units->changes, *fd, EPOLLIN, on_changes, units);
    if (r >= 0 && !units->timer)
        r = sd_event_add_time(event, &units->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_due, units);
    return r < 0 ? error_set_errno(error, r, "cannot watch the cgroups with inotify") : 0;
}

static bool is_selected(const UnitWatch *watch, const Selector *which) {
    const AttachRequest *request = &watch->plan.request;

    return !which->pid && (!which->session || streq(which->session, request->name)) &&
           (!which->unit || unit_name_means(which->unit, request->unit)) &&
           labels_include(&request->labels, &which->labels);
}

int units_select(const Units *units, const Credentials *caller, const Selector *which,
                 WatchList *ret) {
    UnitWatch *watch;

    DL_FOREACH(units->watches, watch)
        if (credentials_cover(caller, watch->plan.owner.uid) && is_selected(watch, which) &&
            ARRAY_PUSH(ret, watch) < 0)
            return -ENOMEM;
    return 0;
}

void units_stop(Units *units) {
    UnitWatch *watch, *next;

    units->stopping = true;
    units->timer = sd_event_source_disable_unref(units->timer);
    units->changes = sd_event_source_disable_unref(units->changes);
    DL_FOREACH_SAFE(units->watches, watch, next)
        unit_watch_end(watch);
}

void units_clear(Units *units) {
    if (units->sessions)
        census_clear(&units->census);
}
