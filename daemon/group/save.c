/* Saves the watches that callers have asked for, for the next daemon. Drop-ins need no saving. */
#include "daemon/group/units.h"

typedef struct Change {
    SavedSessions *saved;
    SavedName name;
    WatchPlan plan; /* Without a unit, the entry is removed. */
} Change;

static int change_run(void *state, Error *error) {
    Change *change = state;
    SavedSession entry = {
        .owner = change->plan.owner, change->plan.request, .since_ns = clock_ns(RECORDING_CLOCK)};

    if (entry.request.unit)
        return saved_sessions_add(change->saved, &change->name, &entry, error);
    saved_sessions_remove(change->saved, &change->name);
    return 0;
}

static void change_finish(void *state, int result, const Error *error) {
    WatchPlan *plan = &((Change *)state)->plan;

    if (result < 0)
        log_about(&(LogSubject){plan->request.name, 0, plan->owner.uid}, LOG_WARNING, "%s",
                  error->text);
    watch_plan_clear(plan);
}

static const JobType change_type = {sizeof(Change), .run = change_run, change_finish};

void watch_save(UnitWatch *watch) {
    Change change = {watch->units->sessions->saved, saved_sessions_new_name()};

    if (watch->plan.drop_in || schema_copy(&watch_plan_schema, &watch->plan, &change.plan) < 0)
        return;
    watch->saved_name = change.name;
    lane_submit(&watch->units->reloads, &change_type, &change);
}

void watch_forget(UnitWatch *watch) {
    if (*watch->saved_name.text && !watch->units->stopping)
        lane_submit(&watch->units->reloads, &change_type,
                    &(Change){watch->units->sessions->saved, watch->saved_name});
}
