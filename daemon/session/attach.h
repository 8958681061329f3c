/* From a request to a session that records. */
#pragma once

#include "daemon/session/session.h"

/* `session` is NULL unless `result` is 0. */
typedef void AttachDone(void *context, int result, Session *session, const Error *error);

/* How a process comes to be attached for a group. What it points to must outlast the attach. */
typedef struct Membership {
    Group group;
    const char *cgroup;     /* It must be at or below this one, unless that is NULL. */
    const Nursery *nursery; /* Or NULL. */
    Newcomer *newcomer;     /* Or NULL, if the hooks have not taken it up. Then it must be alive. */

    /* For a newcomer: its ancestor's session, or else any of the group's, or NULL. */
    Session *relative;
} Membership;

/*
 * Takes over `request`. Calls `done` later, unless it fails at once. Either way, -ESRCH is no such
 * process, -EACCES no right to it, -EALREADY a second attach, -EEXIST a name in use, -EINVAL a bad
 * option, and -EOPNOTSUPP an engine that cannot run. `membership` may be NULL. A request that names
 * a unit as well as its pid fails if the process is not in that unit.
 */
int attach_start(Sessions *sessions, const Credentials *caller, AttachRequest *request,
                 const Membership *membership, AttachDone *done, void *context, Error *error);

/* For an observer's `begin`: the caller waits for the release, which can still fail the attach. */
void attach_hold(Attach *attach);
void attach_release(Attach *attach, int result, const Strings *notes, const Error *error);
