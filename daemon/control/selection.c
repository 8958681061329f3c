#include "daemon/control/selection.h"

#include "daemon/base/cgroup-name.h"
#include "daemon/control/server.h"
#include "proto/varlink.h"

static void refuse_selection(Call *call, const Selector *which) {
    Error error;

    if (which->session)
        error_format(&error, 0, "there is no session named '%s'", which->session);
    else if (which->pid)
        error_format(&error, 0, "no session records process %d", which->pid);
    else if (which->unit)
        error_format(&error, 0, "no session records the unit %s", which->unit);
    else if (which->cgroup)
        error_format(&error, 0, "no session records the cgroup %s", which->cgroup);
    else if (which->container)
        error_format(&error, 0, "no session records the container %s", which->container);
    else
        error_format(&error, 0, "no session has these labels");
    error_format(&error, 0, "%s; 'ptctl list' shows yours", error.text);
    call_fail(call, CONTROL_INTERFACE ".NoSuchSession", error.text);
}

void selected_clear(Selected *selection) {
    array_clear(&selection->sessions);
    array_clear(&selection->watches);
}

static uid_t owner_at(const Selected *selection, size_t i) {
    size_t sessions = selection->sessions.count;

    return i < sessions ? selection->sessions.items[i]->tracee.owner.uid
                        : selection->watches.items[i - sessions]->plan.owner.uid;
}

/* Each user has names of their own. To root, a name means root's own sessions if there are any. */
static bool narrow_to_one_owner(Selected *selection, uid_t caller) {
    size_t sessions = selection->sessions.count, count = sessions + selection->watches.count;
    bool has_own = false, one_owner = true;

    for (size_t i = 0; i < count; i++) {
        has_own |= owner_at(selection, i) == caller;
        one_owner &= owner_at(selection, i) == owner_at(selection, 0);
    }
    for (size_t i = count; has_own && i-- > 0;) {
        if (owner_at(selection, i) == caller)
            continue;
        if (i < sessions)
            ARRAY_REMOVE(&selection->sessions, i, 1);
        else
            ARRAY_REMOVE(&selection->watches, i - sessions, 1);
    }
    return has_own || one_owner;
}

/* Whether the start of an ID is that of several containers. */
static bool is_ambiguous(const SessionList *sessions, const char *id) {
    const char *first = sessions->count > 0 ? sessions->items[0]->tracee.cgroup : "";
    size_t length = cgroup_container_length(first, id);

    return ARRAY_FIND(session, sessions,
                      cgroup_container_length((*session)->tracee.cgroup, id) != length ||
                          strncmp((*session)->tracee.cgroup, first, length) != 0);
}

bool selector_check(Call *call, Selector *which) {
    Error error;

    if (which->all == selector_narrows(which)) {
        call_refuse(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", "session",
                    "give either all, or some of session, pid, unit, cgroup, container and labels");
        return false;
    }
    if ((which->cgroup && cgroup_path_complete(which->cgroup, &which->cgroup, &error) < 0) ||
        (which->container &&
         container_id_complete(which->container, &which->container, &error) < 0)) {
        call_fail(call, CONTROL_INTERFACE ".InvalidOption", error.text);
        return false;
    }
    return true;
}

bool selector_apply(Call *call, const Selector *which, bool with_watches, Selected *ret) {
    const Credentials *reach = role_reach(call->role, &call->caller);

    if (sessions_select(call->server->sessions, reach, which, &ret->sessions) < 0 ||
        (with_watches && groups_select(call->server->groups, reach, which, &ret->watches) < 0))
        call_fail(call, CONTROL_INTERFACE ".Failed", "out of memory");
    else if (ret->sessions.count + ret->watches.count == 0 && !which->all)
        refuse_selection(call, which);
    else if (which->session && !narrow_to_one_owner(ret, reach->uid))
        call_fail(call, CONTROL_INTERFACE ".InvalidOption",
                  "several users have a session of that name; give its pid");
    else if (which->container && is_ambiguous(&ret->sessions, which->container))
        call_fail(call, CONTROL_INTERFACE ".InvalidOption",
                  "several containers have an ID that starts so; give more of it");
    else
        return true;
    return false;
}
