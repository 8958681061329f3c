/* What a group is to record, and for whom. */
#pragma once

#include "daemon/session/session.h"

typedef struct WatchPlan {
    Credentials owner;

    /* With a unit, a cgroup, a container, or else a pid and `children`. Its name is the group's. */
    AttachRequest request;
    Command after_recording;
    char *drop_in; /* The file that declares it, or NULL. */
} WatchPlan;

DECLARE_SCHEMA(WatchPlan, watch_plan)

/* Leaves room for "-PID" in a session's name. */
enum { MAX_GROUP_NAME_BYTES = 56 };

/* Checks the request, and completes what it names. Only a tree of processes is left without a name.
 */
int watch_plan_settle(WatchPlan *plan, Error *error);

/* For a message: "nginx.service", "the cgroup /a" or "process 42 with its children". */
Error watch_plan_subject(const WatchPlan *plan);
