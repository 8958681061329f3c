/* Saves the watches that callers have asked for, for the next daemon. Drop-ins need no saving. */
#include "daemon/group/groups.h"

typedef struct Change {
    SavedSessions *saved;
    SavedName name;
    WatchPlan plan; /* Without a name, the entry is removed. */
    uint64_t root_start;
} Change;

static int change_run(void *state, Error *error) {
    Change *change = state;
    SavedSession entry = {.owner = change->plan.owner,
                          change->plan.request,
                          .process_start = change->root_start,
                          clock_ns(RECORDING_CLOCK)};

    if (entry.request.name)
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

void watch_save(Watch *watch) {
    Change change = {watch->groups->sessions->saved, saved_sessions_new_name()};

    if (watch->plan.drop_in || schema_copy(&watch_plan_schema, &watch->plan, &change.plan) < 0)
        return;
    change.root_start = watch->ancestors.count > 0 ? watch->ancestors.items[0].start : 0;
    watch->saved_name = change.name;
    lane_submit(&watch->groups->reloads, &change_type, &change);
}

void watch_forget(Watch *watch) {
    if (*watch->saved_name.text && !watch->groups->stopping)
        lane_submit(&watch->groups->reloads, &change_type,
                    &(Change){watch->groups->sessions->saved, watch->saved_name});
}
