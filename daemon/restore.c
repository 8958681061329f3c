#include "daemon/restore.h"

#include "daemon/session/attach.h"

#define PATIENCE_NS (10 * NS_PER_S)

typedef struct Restore {
    Job job;
    Sessions *sessions;
    Units *units;
    size_t pending;
} Restore;

/* There is one in a daemon's life, and it can outlast restore_sessions(). */
static Restore restore;

static void forget_run(_unused_ Job *job) {
    roster_remove_earlier(restore.sessions->roster);
}

static void forget_finish(_unused_ Job *job) {
    restore.sessions = NULL;
}

/* Behind the watches' own entries, so that a kill at any moment leaves the old or the new. */
static void step(void) {
    static const JobType type = {.run = forget_run, .finish = forget_finish};

    if (--restore.pending == 0)
        lane_submit(&restore.units->reloads, &restore.job, &type);
}

static void on_attached(void *context, int result, _unused_ Session *session, const Error *error) {
    const RosterEntry *entry = context;

    if (result < 0)
        log_about(&(LogSubject){entry->request.name, entry->request.pid, entry->owner.uid},
                  result == -ESRCH ? LOG_INFO : LOG_WARNING, "not attached again: %s", error->text);
    step();
}

static int attach_again(const RosterEntry *entry, Error *error) {
    _cleanup_(attach_request_clear) AttachRequest request = {0};

    if (schema_copy(&attach_request_schema, &entry->request, &request) < 0)
        return error_oom(error);

    request.again = request.await_functions = true;
    request.at_exec = false;
    return attach_start(restore.sessions, &entry->owner, &request, NULL, on_attached, (void *)entry,
                        error);
}

static int watch_again(const RosterEntry *entry, Error *error) {
    _cleanup_(watch_plan_clear) WatchPlan plan = {0};

    if (schema_copy(&watch_plan_schema, &(WatchPlan){entry->owner, entry->request}, &plan) < 0)
        return error_oom(error);
    return unit_watch_start(restore.units, &plan, NULL, NULL, error);
}

static void take_up(const RosterEntry *entry) {
    bool is_watch = entry->request.pid == 0;
    Error error;

    restore.pending++;
    int r = is_watch ? watch_again(entry, &error) : attach_again(entry, &error);
    if (r < 0 || is_watch)
        on_attached((void *)entry, r, NULL, &error);
}

int restore_sessions(Sessions *sessions, Units *units, Error *error) {
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;

    int r = roster_open(sessions->store, &sessions->roster, error);
    if (r < 0)
        return r;

    restore = (Restore){.sessions = sessions, units, .pending = 1};
    ARRAY_FOREACH(earlier, roster_earlier(sessions->roster))
        if (!earlier->entry.grouped && earlier->entry.request.name)
            take_up(&earlier->entry);
    step();

    for (uint64_t now;
         r >= 0 && restore.sessions && (now = clock_ns(CLOCK_MONOTONIC)) < deadline_ns;)
        r = sd_event_run(sessions->event, (deadline_ns - now) / NS_PER_US + 1);
    return r < 0 ? error_set_errno(error, r, "the event loop failed") : 0;
}
