/* Brings the watches into line with sessions.d. */
#include <fnmatch.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/group/drop-in.h"
#include "daemon/group/groups.h"

typedef struct Reload {
    Groups *groups;
    ARRAY(WatchPlan) plans;
    Strings bad_files;
} Reload;

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool is_ours(const struct stat *file) {
    return file->st_uid == 0 || file->st_uid == geteuid();
}

/* Whoever can write here can run a command as anyone, and --config may lie in /tmp. */
static int check_trusted(const char *path, Error *error) {
    struct stat link, file;

    if (lstat(path, &link) < 0 || stat(path, &file) < 0)
        return error_set_errno(error, negative_errno(), "cannot read %s", path);
    if (!is_ours(&link) || !is_ours(&file) || (file.st_mode & S_IWOTH) ||
        ((file.st_mode & S_IWGRP) && file.st_gid != getegid()))
        return error_set(error, -EPERM, "%s is ignored, as other users can change it", path);
    return 0;
}

static int list_files(const char *directory, Strings *paths, Error *error) {
    int r = check_trusted(directory, error);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    _cleanup_(closedirp) DIR *dir = opendir(directory);
    if (!dir)
        return error_set_errno(error, negative_errno(), "cannot read %s", directory);

    for (const char *name; (name = dir_next(dir));)
        if (fnmatch("*.conf", name, FNM_PERIOD) == 0 &&
            strings_add(paths, "%s/%s", directory, name) < 0)
            return error_oom(error);
    ARRAY_SORT(paths, compare_paths);
    return 0;
}

static int read_one(Reload *reload, const char *path) {
    Error error;

    if (ARRAY_RESERVE(&reload->plans, 1) < 0)
        return -ENOMEM;
    if (check_trusted(path, &error) >= 0 &&
        drop_in_read(path, &reload->plans.items[reload->plans.count], &error) >= 0) {
        reload->plans.count++;
        return 0;
    }
    log_about(NULL, LOG_ERR, "%s", error.text);
    return strings_add(&reload->bad_files, "%s", path);
}

static int reload_run(void *state, Error *error) {
    Reload *reload = state;
    _cleanup_(strings_clear) Strings paths = {0};

    int r = list_files(reload->groups->sessions->config->drop_ins, &paths, error);
    for (size_t i = 0; r >= 0 && i < paths.count; i++)
        r = read_one(reload, paths.items[i]) < 0 ? error_oom(error) : 0;
    return r;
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
static bool claim_plan(Reload *reload, const Watch *watch) {
    ARRAY_FOREACH(plan, &reload->plans)
        if (streq(plan->drop_in, watch->plan.drop_in) && same_plan(plan, &watch->plan)) {
            watch_plan_clear(plan);
            ARRAY_REMOVE(&reload->plans, (size_t)(plan - reload->plans.items), 1);
            return true;
        }
    return false;
}

static void apply(Reload *reload) {
    Groups *groups = reload->groups;
    size_t kept = 0, ended = 0, started = 0, refused = reload->bad_files.count;
    Watch *watch, *next;
    Error error;

    DL_FOREACH_SAFE(groups->watches, watch, next) {
        if (!watch->plan.drop_in)
            continue;
        if (strings_contain(&reload->bad_files, watch->plan.drop_in) || claim_plan(reload, watch)) {
            kept++;
        } else {
            watch_end_with_sessions(watch, "its file in sessions.d was changed or removed");
            ended++;
        }
    }
    ARRAY_FOREACH(plan, &reload->plans) {
        if (watch_start(groups, plan, NULL, NULL, NULL, &error) >= 0) {
            started++;
        } else {
            log_about(NULL, LOG_ERR, "%s: %s", plan->drop_in, error.text);
            refused++;
        }
    }
    if (TAKE(groups->loaded, true) || started + refused > 0)
        log_about(NULL, LOG_INFO, "read %s: %zu started, %zu ended, %zu kept, %zu refused",
                  groups->sessions->config->drop_ins, started, ended, kept, refused);
}

static void reload_finish(void *state, int result, const Error *error) {
    Reload *reload = state;

    if (result < 0)
        log_about(NULL, LOG_ERR, "%s", error->text);
    else if (!reload->groups->stopping)
        apply(reload);
    ARRAY_CLEAR_WITH(&reload->plans, watch_plan_clear);
    strings_clear(&reload->bad_files);
}

void groups_reload(Groups *groups) {
    static const JobType type = {sizeof(Reload), .run = reload_run, reload_finish};

    if (groups->sessions->config->drop_ins)
        lane_submit(&groups->reloads, &type, &(Reload){groups});
}
