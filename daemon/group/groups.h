/*
 * A group is the sessions that follow a unit, a cgroup, a container or a tree of processes, one for
 * each process. A Watch (watch.h) keeps a group complete, and comes from a caller or from a file in
 * sessions.d (reload.c). One scan serves all watches, and is made only when something tells of a
 * change that the hooks have not dealt with.
 */
#pragma once

#include "daemon/group/watch.h"

struct Groups {
    SessionObserver observer;
    Sessions *sessions;
    Watch *watches;
    Lane reloads;
    bool loaded;
    bool stopping;

    /* For scan.c */
    sd_event_source *changes;
    sd_event_source *timer;
    uint64_t due_ns; /* Of the next scan, or 0. */
    uint64_t scanned_ns;
    bool scanning;
    CgroupMarks marks; /* The job's, while `scanning`. */
};

void groups_init(Groups *groups, Sessions *sessions);

/* The watches that `caller` may control and `which` selects. */
typedef ARRAY(Watch *) WatchList;
int groups_select(const Groups *groups, const Credentials *caller, const Selector *which,
                  WatchList *ret);

/* Whether `which` selects the session's whole group, and so its later processes too. */
bool groups_select_whole(Groups *groups, const Session *session, const Selector *which);

/* For a watch that ends: its sessions may yet be snapshotted, as by `stop --snapshot`. */
void groups_bequeath_folded(Groups *groups, const Watch *watch);

void groups_stop(Groups *groups);

/* Only once it has stopped and its jobs are done. */
void groups_clear(Groups *groups);

/* scan.c. The first gets what the first watch needs. */
int groups_prepare(Groups *groups, Error *error);
void groups_scan_soon(Groups *groups);
void groups_scan_at(Groups *groups, uint64_t monotonic_ns);

/* reload.c: reads sessions.d in a job, and logs the outcome. Reloads take effect in order. */
void groups_reload(Groups *groups);

/* save.c: both leave the writing to a job. */
void watch_save(Watch *watch);
void watch_forget(Watch *watch);
