/*
 * Which processes some units have, read from systemd's cgroup tree. inotify then tells when that
 * may have changed, so this needs neither D-Bus nor polling. It misses only forks.
 */
#pragma once

#include "daemon/access/target.h"

typedef struct UnitProcesses {
    char *unit;
    Tids pids;
} UnitProcesses;

typedef struct Census {
    int inotify_fd;
    ARRAY(int) marks; /* What inotify watches. */
    ARRAY(UnitProcesses) units;
} Census;

int census_add_unit(Census *census, const char *unit);

/* Fills in the units' pids, and moves the marks to where changes will show. It can block.
 * -ESRCH on a host without systemd. */
int census_take(Census *census, Error *error);

/* NULL for a unit that was not added. */
const Tids *census_find(const Census *census, const char *unit);

void census_forget_units(Census *census);
void census_clear(Census *census);
