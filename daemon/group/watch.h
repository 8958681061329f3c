/*
 * A unit watch keeps an ordinary session for each process of a systemd unit. Those sessions are a
 * group, which has the watch's name. A watch is nothing but its WatchPlan: all else is found anew.
 */
#pragma once

#include "daemon/session/session.h"

typedef struct WatchPlan {
    Credentials owner;
    AttachRequest request; /* With a unit and no pid. Its name is the group's. */
    Command after_recording;
    char *drop_in; /* The file that declares it, or NULL. */
} WatchPlan;

DECLARE_SCHEMA(WatchPlan, watch_plan)

/* Checks the request, and completes its unit and its name. */
int watch_plan_settle(WatchPlan *plan, Error *error);

typedef struct Member Member;
typedef struct Units Units;
typedef struct UnitWatch UnitWatch;

/* The watch is gone if `result` is negative. */
typedef void WatchOpened(void *context, int result, const UnitWatch *watch, const Error *error);

struct UnitWatch {
    Units *units;
    UnitWatch *prev, *next;
    WatchPlan plan;
    Charge charge; /* As a session, since it outlasts those that it starts. */
    SavedName saved_name;
    bool scanned; /* The scan that is under way began after this watch. */
    bool ended;
    Member *members;
    size_t attaching;
    size_t most_members;
    bool told_full;

    /* Until the first processes are in, if a caller waits for that. */
    WatchOpened *opened;
    void *context;
    bool has_session;
    int result;
    Error error;
    Strings notes;
};

/*
 * Takes over `plan`. With `opened`, which is called later unless this fails at once, the unit must
 * have a process that can be recorded, and that has the triggers' functions; errors are those of
 * attach_start(). Without it, the watch waits for both.
 */
int unit_watch_start(Units *units, WatchPlan *plan, WatchOpened *opened, void *context,
                     Error *error);

/* Takes up no more processes. The sessions go on. */
void unit_watch_end(UnitWatch *watch);

/* Ends the watch and its sessions. */
void unit_watch_end_with_sessions(UnitWatch *watch, const char *why);

/* They are not referenced. */
int unit_watch_list_sessions(const UnitWatch *watch, SessionList *ret);

/* What a scan found, or why it failed. Either can end the watch. */
void unit_watch_update(UnitWatch *watch, const Tids *pids);
void unit_watch_fail(UnitWatch *watch, int result, const Error *error);
