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

typedef struct CgroupScan {
    int inotify_fd;
    ARRAY(int) marks; /* What inotify watches. */
    ARRAY(UnitProcesses) units;
} CgroupScan;

int cgroup_scan_add_unit(CgroupScan *scan, const char *unit);

/* Fills in the units' pids, and moves the marks to where changes will show. It can block.
 * -ESRCH on a host without systemd. */
int cgroup_scan_run(CgroupScan *scan, Error *error);

/* NULL for a unit that was not added. */
const Tids *cgroup_scan_find(const CgroupScan *scan, const char *unit);

void cgroup_scan_forget_units(CgroupScan *scan);
void cgroup_scan_clear(CgroupScan *scan);
