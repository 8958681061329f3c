#include "daemon/unit/enrol.h"

typedef struct Change {
    Job job;
    SavedSessions *saved;
    SavedName name;
    WatchPlan plan; /* Without a unit, the entry is removed. */
} Change;

static void change_run(Job *job) {
    Change *change = CONTAINER_OF(job, Change, job);
    SavedSession entry = {
        .owner = change->plan.owner, change->plan.request, .since_ns = clock_ns(RECORDING_CLOCK)};
    Error error;

    if (!entry.request.unit)
        saved_sessions_remove(change->saved, &change->name);
    else if (saved_sessions_add(change->saved, &change->name, &entry, &error) < 0)
        log_about(&(LogSubject){entry.request.name, 0, entry.owner.uid}, LOG_WARNING, "%s",
                  error.text);
}

static void change_finish(Job *job) {
    _cleanup_free_ Change *change = CONTAINER_OF(job, Change, job);

    watch_plan_clear(&change->plan);
}

static void submit(UnitWatch *watch, const WatchPlan *plan) {
    static const JobType type = {.run = change_run, .finish = change_finish};
    _cleanup_free_ Change *change = calloc(1, sizeof(*change));

    if (!change || (plan && schema_copy(&watch_plan_schema, plan, &change->plan) < 0))
        return;

    change->saved = watch->units->sessions->saved;
    change->name = watch->saved_name;
    lane_submit(&watch->units->reloads, &TAKE_PTR(change)->job, &type);
}

void watch_enrol(UnitWatch *watch) {
    if (watch->plan.drop_in)
        return;
    watch->saved_name = saved_sessions_new_name();
    submit(watch, &watch->plan);
}

void watch_strike_off(UnitWatch *watch) {
    if (*watch->saved_name.text && !watch->units->stopping)
        submit(watch, NULL);
}
