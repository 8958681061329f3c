#include "daemon/unit/enrol.h"

typedef struct Change {
    Job job;
    Roster *roster;
    RosterName name;
    WatchPlan plan; /* Without a unit, the entry is removed. */
} Change;

static void change_run(Job *job) {
    Change *change = CONTAINER_OF(job, Change, job);
    RosterEntry entry = {
        .owner = change->plan.owner, change->plan.request, .since_ns = clock_ns(RECORDING_CLOCK)};
    Error error;

    if (!entry.request.unit)
        roster_remove(change->roster, &change->name);
    else if (roster_add(change->roster, &change->name, &entry, &error) < 0)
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

    change->roster = watch->units->sessions->roster;
    change->name = watch->roster_name;
    lane_submit(&watch->units->reloads, &TAKE_PTR(change)->job, &type);
}

void watch_enrol(UnitWatch *watch) {
    if (watch->plan.drop_in)
        return;
    watch->roster_name = roster_new_name();
    submit(watch, &watch->plan);
}

void watch_strike_off(UnitWatch *watch) {
    if (*watch->roster_name.text && !watch->units->stopping)
        submit(watch, NULL);
}
