#include "daemon/group/plan.h"

#include "common/text.h"
#include "daemon/base/cgroup-name.h"
#include "daemon/base/unit-name.h"
#include "daemon/session/request.h"

// clang-format off
const Schema watch_plan_schema = SCHEMA(WatchPlan,
    OBJECT_FIELD(WatchPlan, owner, "owner", credentials_schema),
    OBJECT_FIELD(WatchPlan, request, "request", attach_request_schema),
    OBJECT_FIELD(WatchPlan, after_recording, "afterRecording", command_schema),
    FIELD(WatchPlan, drop_in, "dropIn", .optional = true));
// clang-format on

static int complete_subject(AttachRequest *request, Error *error) {
    _cleanup_free_ char *unit = TAKE_PTR(request->unit);

    if (!!request->pid + !!unit + !!request->cgroup + !!request->container != 1)
        return error_set(error, -EINVAL, "give just one of pid, unit, cgroup and container");
    if (request->at_exec && !request->pid)
        return error_set(error, -EINVAL, "atExec goes with a pid");

    /* A cgroup has its processes' children anyway. */
    request->children = request->pid != 0;
    return unit              ? unit_name_complete(unit, &request->unit, error)
           : request->cgroup ? cgroup_path_complete(request->cgroup, &request->cgroup, error)
           : request->container
               ? container_id_complete(request->container, &request->container, error)
               : 0;
}

/* Without its suffix, unless that would leave a number, which stands for a pid. */
static char *name_after_cgroup(const char *name) {
    size_t stem = (size_t)((strrchr(name, '.') ?: strchr(name, '\0')) - name);

    if (strspn(name, "0123456789") < stem)
        return strndup(name, MIN(stem, (size_t)MAX_GROUP_NAME_BYTES));
    return name[stem] ? strndup(name, MAX_GROUP_NAME_BYTES) : text_format("cgroup%.20s", name);
}

int watch_plan_settle(WatchPlan *plan, Error *error) {
    AttachRequest *request = &plan->request;
    EngineChoice choice = {0};

    if (request->name && strlen(request->name) > MAX_GROUP_NAME_BYTES)
        return error_set(error, -EINVAL, "the name of a group can have at most %d bytes",
                         MAX_GROUP_NAME_BYTES);

    int r = complete_subject(request, error) ?: request_check(request, &choice, error);
    if (r < 0 || request->name || request->pid)
        return r;

    request->name =
        request->container
            ? text_format("container-%.*s", CONTAINER_SHORT_ID_DIGITS, request->container)
            : name_after_cgroup(request->unit ?: strrchr(request->cgroup, '/') + 1);
    if (!request->name)
        return error_oom(error);
    request_mend_name(request->name);
    return 0;
}

Error watch_plan_subject(const WatchPlan *plan) {
    const AttachRequest *request = &plan->request;
    Error subject;

    if (request->pid)
        error_format(&subject, 0, "process %d with its children", request->pid);
    else
        error_format(&subject, 0, "%s%s", request->unit ? "" : request->cgroup ? "the cgroup " : "the container ",
                     request->unit ?: request->cgroup ?: request->container);
    return subject;
}
