#include "daemon/unit/reload.h"

#include <fnmatch.h>
#include <utlist.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/unit/drop-in.h"

typedef struct Reload {
    Job job;
    Units *units;
    ARRAY(WatchPlan) plans;
    Strings bad_files;
    int result;
} Reload;

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int list_files(const char *directory, Strings *paths) {
    _cleanup_(closedirp) DIR *dir = opendir(directory);
    if (!dir)
        return errno == ENOENT ? 0 : negative_errno();

    for (const char *name; (name = dir_next(dir));)
        if (fnmatch("*.conf", name, FNM_PERIOD) == 0 &&
            strings_add(paths, "%s/%s", directory, name) < 0)
            return -ENOMEM;
    ARRAY_SORT(paths, compare_paths);
    return 0;
}

static int read_one(Reload *reload, const char *path) {
    Error error;

    if (ARRAY_RESERVE(&reload->plans, 1) < 0)
        return -ENOMEM;
    if (drop_in_read(path, &reload->plans.items[reload->plans.count], &error) >= 0) {
        reload->plans.count++;
        return 0;
    }
    log_about(NULL, LOG_ERR, "%s", error.text);
    return strings_add(&reload->bad_files, "%s", path);
}

static void reload_run(Job *job) {
    Reload *reload = CONTAINER_OF(job, Reload, job);
    _cleanup_(strings_clear) Strings paths = {0};

    reload->result = list_files(reload->units->sessions->config->drop_ins, &paths);
    for (size_t i = 0; reload->result >= 0 && i < paths.count; i++)
        reload->result = read_one(reload, paths.items[i]);
}

static bool same_plan(const WatchPlan *a, const WatchPlan *b) {
    json_object *first = schema_write(&watch_plan_schema, a);
    json_object *second = schema_write(&watch_plan_schema, b);
    bool same = first && second && json_object_equal(first, second);

    json_object_put(first);
    json_object_put(second);
    return same;
}

/* Takes the plan that `watch` already carries out from those that are to be started. */
static bool claim_plan(Reload *reload, const UnitWatch *watch) {
    ARRAY_FOREACH(plan, &reload->plans)
        if (streq(plan->drop_in, watch->plan.drop_in) && same_plan(plan, &watch->plan)) {
            watch_plan_clear(plan);
            ARRAY_REMOVE(&reload->plans, (size_t)(plan - reload->plans.items), 1);
            return true;
        }
    return false;
}

static void apply(Reload *reload) {
    Units *units = reload->units;
    size_t kept = 0, ended = 0, started = 0, refused = reload->bad_files.count;
    UnitWatch *watch, *next;
    Error error;

    DL_FOREACH_SAFE(units->watches, watch, next) {
        if (!watch->plan.drop_in)
            continue;
        if (strings_contain(&reload->bad_files, watch->plan.drop_in) || claim_plan(reload, watch)) {
            kept++;
        } else {
            unit_watch_end_with_sessions(watch, "its file in sessions.d was changed or removed");
            ended++;
        }
    }
    ARRAY_FOREACH(plan, &reload->plans) {
        if (unit_watch_start(units, plan, NULL, NULL, &error) >= 0) {
            started++;
        } else {
            log_about(NULL, LOG_ERR, "%s: %s", plan->drop_in, error.text);
            refused++;
        }
    }
    if (TAKE(units->loaded, true) || started + refused > 0)
        log_about(NULL, LOG_INFO, "read %s: %zu started, %zu ended, %zu kept, %zu refused",
                  units->sessions->config->drop_ins, started, ended, kept, refused);
}

static void reload_finish(Job *job) {
    _cleanup_free_ Reload *reload = CONTAINER_OF(job, Reload, job);
    Error error;

    if (reload->result < 0) {
        error_format(&error, reload->result, "cannot read %s",
                     reload->units->sessions->config->drop_ins);
        log_about(NULL, LOG_ERR, "%s", error.text);
    } else if (!reload->units->stopping) {
        apply(reload);
    }
    ARRAY_FOREACH(plan, &reload->plans)
        watch_plan_clear(plan);
    array_clear(&reload->plans);
    strings_clear(&reload->bad_files);
}

void units_reload(Units *units) {
    static const JobType type = {.run = reload_run, .finish = reload_finish};

    if (!units->sessions->config->drop_ins)
        return;

    Reload *reload = calloc(1, sizeof(*reload));
    if (!reload) {
        log_about(NULL, LOG_ERR, "cannot reload: out of memory");
        return;
    }
    reload->units = units;
    lane_submit(&units->reloads, &reload->job, &type);
}
