#include "daemon/group/drop-in.h"

#include "common/settings.h"
#include "common/text.h"
#include "daemon/base/unit-name.h"
#include "proto/attach-options.h"

static int parse_unit(const char *value, void *member, Error *error) {
    freep(member);
    *(char **)member = NULL;
    return unit_name_complete(value, member, error);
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
    if (!plan.request.unit)
        return error_set(error, -EINVAL, "%s: it needs a line 'unit = NAME'", path);
    if (text_assign(&plan.drop_in, path) < 0)
        return error_oom(error);

    r = watch_plan_settle(&plan, error);
    if (r < 0)
        return error_set(error, r, "%s: %s", path, error->text);
    *ret = TAKE_STRUCT(plan);
    return 0;
}
