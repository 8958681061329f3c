#include "daemon/group/drop-in.h"

#include "common/settings.h"
#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/base/unit-name.h"
#include "proto/attach-options.h"

static int parse_unit(const char *value, void *member, Error *error) {
    freep(member);
    *(char **)member = NULL;
    return unit_name_complete(value, member, error);
}

static int parse_cgroup(const char *value, void *member, Error *error) {
    return cgroup_path_complete(value, member, error);
}

static int parse_container(const char *value, void *member, Error *error) {
    return container_id_complete(value, member, error);
}

static int parse_user(const char *value, void *member, Error *error) {
    credentials_clear(member);

    int r = credentials_of_user(value, member, error);
    if (r >= 0 && geteuid() != 0 && ((Credentials *)member)->uid != geteuid())
        return error_set(error, -EACCES, "this daemon runs without root and serves only uid %u",
                         geteuid());
    return r;
}

static const Option own_keys[] = {
    {"unit", "NAME", .parse = parse_unit, offsetof(WatchPlan, request.unit)},
    {"cgroup", "PATH", .parse = parse_cgroup, offsetof(WatchPlan, request.cgroup)},
    {"container", "ID", .parse = parse_container, offsetof(WatchPlan, request.container)},
    {"pid", "PID", .parse = option_count, offsetof(WatchPlan, request.pid)},
    {"user", "USER", .parse = parse_user, offsetof(WatchPlan, owner)},
    {0},
};

int drop_in_read(const char *path, WatchPlan *ret, Error *error) {
    _cleanup_(watch_plan_clear) WatchPlan plan = {.owner = {geteuid(), getegid()}};
    const SettingsKeys keys[] = {
        {own_keys, &plan},
        {attach_options, &plan.request},
        {command_keys, &plan.after_recording},
        {0},
    };

    int r = settings_read(path, "session", keys, error);
    if (r < 0)
        return r;
    if (!attach_request_is_for_group(&plan.request))
        return error_set(
            error, -EINVAL,
            "%s: it needs a line 'unit = NAME', 'cgroup = PATH' or 'container = ID', or else 'pid = PID' with 'children = yes'",
            path);
    if (text_assign(&plan.drop_in, path) < 0)
        return error_oom(error);

    r = watch_plan_settle(&plan, error);
    if (r < 0)
        return error_set(error, r, "%s: %s", path, error->text);
    *ret = TAKE_STRUCT(plan);
    return 0;
}
