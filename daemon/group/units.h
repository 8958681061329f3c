/*
 * A group is the sessions that follow one systemd unit, one for each of its processes. A UnitWatch
 * keeps a group complete, and comes from a caller or from a file in sessions.d (reload.c). One scan
 * of the cgroups serves all watches, and is made only when inotify or a session tells of a change.
 */
#pragma once

#include "daemon/group/cgroup-scan.h"
#include "daemon/group/watch.h"

struct Units {
    SessionObserver observer;
    Sessions *sessions;
    UnitWatch *watches;
    Lane reloads;
    bool loaded;
    bool stopping;
    sd_event_source *changes;
    sd_event_source *timer;
    uint64_t due_ns; /* Of the next scan, or 0. */
    uint64_t scanned_ns;

    /* The job's, while `scanning`. */
    bool scanning;
    CgroupScan scan;
    bool lacks_memory;
};

void units_init(Units *units, Sessions *sessions);

/* Gets what the first watch needs. */
int units_prepare(Units *units, Error *error);

void units_scan_soon(Units *units);
void units_scan_at(Units *units, uint64_t monotonic_ns);

/* The watches that `caller` may control and `which` selects. */
typedef ARRAY(UnitWatch *) WatchList;
int units_select(const Units *units, const Credentials *caller, const Selector *which,
                 WatchList *ret);

/* reload.c: reads sessions.d in a job, and logs the outcome. Reloads take effect in order. */
void units_reload(Units *units);

/* save.c: both leave the writing to a job. */
void watch_save(UnitWatch *watch);
void watch_forget(UnitWatch *watch);

void units_stop(Units *units);

/* Only once it has stopped and its jobs are done. */
void units_clear(Units *units);
