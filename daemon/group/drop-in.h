/* One file of sessions.d, which declares a unit watch. */
#pragma once

#include "daemon/group/watch.h"

/* It can block. The plan is settled. */
int drop_in_read(const char *path, WatchPlan *ret, Error *error);
