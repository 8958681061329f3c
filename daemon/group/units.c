#include "daemon/group/units.h"

#include <sys/inotify.h>
#include <utlist.h>

#include "common/text.h"
#include "daemon/base/unit-name.h"

/* However fast a unit forks. */
#define SCAN_INTERVAL_NS (25 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)

static void set_timer(Units *units) {
    if (!units->due_ns || units->scanning || units->stopping)
        return;

    uint64_t at_ns = MAX(units->due_ns, units->scanned_ns + SCAN_INTERVAL_NS);
    sd_event_source_set_time(units->timer, at_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(units->timer, SD_EVENT_ONESHOT);
}

void units_scan_at(Units *units, uint64_t monotonic_ns) {
    if (units->due_ns && units->due_ns <= monotonic_ns)
        return;
    units->due_ns = monotonic_ns;
    set_timer(units);
}

void units_scan_soon(Units *units) {
    units_scan_at(units, 1);
}

static int scan_run(void *state, Error *error) {
    Units *units = state;

    return units->lacks_memory ? error_oom(error) : cgroup_scan_run(&units->scan, error);
}

static void scan_finish(void *state, int result, const Error *error) {
    Units *units = state;
    UnitWatch *watch, *next;

    DL_FOREACH_SAFE(units->watches, watch, next) {
        if (!watch->scanned)
            continue;
        if (result < 0)
            unit_watch_fail(watch, result, error);
        else
            unit_watch_update(watch, cgroup_scan_find(&units->scan, watch->plan.request.unit));
    }
    /* A scan that broke off has left its marks incomplete. A host without systemd stays so. */
    if (result < 0 && result != -ESRCH && units->watches)
        units_scan_at(units, clock_ns(CLOCK_MONOTONIC) + RETRY_NS);
    cgroup_scan_forget_units(&units->scan);
    units->scanning = false;
    units->scanned_ns = clock_ns(CLOCK_MONOTONIC);
    set_timer(units);
}

static int on_due(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {.run = scan_run, .finish = scan_finish};
    Units *units = context;
    UnitWatch *watch;

    units->due_ns = 0;
    units->scanning = true;
    units->lacks_memory = false;
    DL_FOREACH(units->watches, watch) {
        watch->scanned = true;
        if (cgroup_scan_add_unit(&units->scan, watch->plan.request.unit) < 0)
            units->lacks_memory = true;
    }
    job_submit(units->sessions->jobs, POOL_FILES, CHORES_USER, &type, units);
    return 0;
}

/* Which change it was does not matter, and so neither does a queue that overflows. */
static int on_changes(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                      void *units) {
    char changes[4 * KIB];

    if (read(fd, changes, sizeof(changes)) > 0)
        units_scan_soon(units);
    return 0;
}

static void on_fork_or_exit(SessionObserver *self, Session *session) {
    if (session->group.name)
        units_scan_soon(CONTAINER_OF(self, Units, observer));
}

void units_init(Units *units, Sessions *sessions) {
    *units = (Units){{.fork = on_fork_or_exit, .exit = on_fork_or_exit},
                     sessions,
                     .reloads = {sessions->jobs, POOL_FILES, CHORES_USER},
                     .scan.inotify_fd = -1};
    sessions_add_observer(sessions, &units->observer);
}

int units_prepare(Units *units, Error *error) {
    sd_event *event = units->sessions->event;
    int *fd = &units->scan.inotify_fd;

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
        cgroup_scan_clear(&units->scan);
}
