/* The sessions and groups that a call's Selector picks. */
#pragma once

#include "daemon/control/methods.h"
#include "daemon/group/groups.h"

typedef struct Selected {
    SessionList sessions;
    WatchList watches;
} Selected;

void selected_clear(Selected *selection);

/* Each of these fails the call, and returns false, if it cannot do its work. */

/* Completes a cgroup's path and a container's ID. */
bool selector_check(Call *call, Selector *which);

/* Without `with_watches`, a group that has no session does not count. */
bool selector_apply(Call *call, const Selector *which, bool with_watches, Selected *ret);
