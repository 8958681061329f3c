/*
 * A watch keeps an ordinary session for each process of a group. It is nothing but its WatchPlan:
 * all else is found anew. Processes come to it in two ways:
 *
 *     the hooks take each up at its birth -> arrivals.c -> a session, or else folded.h
 *     a scan finds those that were there before, or that the hooks cannot see -> members.c
 */
#pragma once

#include "daemon/group/folded.h"
#include "daemon/group/plan.h"
#include "daemon/group/search.h"
#include "daemon/history/nursery.h"
#include "daemon/session/attach.h"

typedef struct Arrival Arrival;
typedef struct Groups Groups;
typedef struct Member Member;
typedef struct Watch Watch;

/* The watch is gone if `result` is negative. */
typedef void WatchOpened(void *context, int result, const Watch *watch, const Error *error);

/* Why a process in a crowd may get a session although it has ended. */
typedef enum Merit { MERIT_LASTED, MERIT_FAILED, MERIT_KILLED, MERITS } Merit;

typedef struct Arrivals {
    bool has_begun;
    Nursery *nursery; /* NULL without the hooks. */
    Arrival *list;
    sd_event_source *input, *tick;
    uint64_t spent_ns[MERITS]; /* Up to when each allowance is used. */
    uint64_t missed;
    bool is_tidying, needs_tidying;
    struct Settling *settlings;
} Arrivals;

/* Until the first processes are in, if a caller waits for that. */
typedef struct Opening {
    WatchOpened *done;
    void *context;
    bool has_begun;
    size_t attaching;
    bool has_session;
    bool has_failed; /* Even if there are sessions. */
    size_t skipped;
    int result;
    Error error;
    Strings notes;
} Opening;

struct Watch {
    Groups *groups;
    Watch *prev, *next;
    unsigned refs;
    bool ended;
    WatchPlan plan;
    Charge charge; /* As a session, since it outlasts those that it starts. */
    SavedName saved_name;
    char *cgroup; /* As in a Search. */
    Ancestors
        ancestors; /* The root of a tree, and then the processes that an earlier daemon had. */
    bool was_scanned;
    Opening opening;

    Member *members; /* A hash table by pid. */
    size_t most_members;
    bool told_full;
    Arrivals arrivals;
    Folded folded;
};

/*
 * Takes over `plan`. With `opened`, which is called later unless this fails at once, the group must
 * have a process that can be recorded, and that has the triggers' functions; errors are those of
 * attach_start(). Without it, the watch waits for both. `known` may be NULL, or is the `ancestors`.
 */
int watch_start(Groups *groups, WatchPlan *plan, const Ancestors *known, WatchOpened *opened,
                void *context, Error *error);

/* Takes up no more processes. The sessions go on. */
void watch_end(Watch *watch);

/* Ends the watch and its sessions. */
void watch_end_with_sessions(Watch *watch, const char *why);

/* A tree of processes is over with its last session. A cgroup can be filled again. */
void watch_end_if_over(Watch *watch);

/* The list of watches holds one reference until the end, and each job and attach one. */
Watch *watch_ref(Watch *watch);
void watch_unref(Watch *watch);

bool watch_has_session(const Watch *watch, const Session *session);

/* Those that record or have exited. They are not referenced. The eldest is a live one, if any is.
 */
int watch_list_sessions(const Watch *watch, SessionList *ret);
Session *watch_eldest_session(const Watch *watch);

/* For a scan: where to search from, and what it has found. The second can end the watch. */
int watch_list_ancestors(const Watch *watch, Ancestors *ret);
void watch_update(Watch *watch, const Search *search, uint64_t began_ns);

/* Tells the log, and a caller who waits. */
void watch_tell(Watch *watch, pid_t pid, const char *text);

/* Answers the caller who waits, once the first attaches are done. This too can end the watch. */
void watch_finish_opening(Watch *watch);

/* Starts an attach for one of the group's processes. `newcomer` and `relative` may be NULL. */
int watch_attach(Watch *watch, pid_t pid, bool is_first, Newcomer *newcomer, Session *relative,
                 AttachDone *done, void *context, Error *error);

/* members.c */

void members_update(Watch *watch, const Tids *pids, uint64_t began_ns);

/* A newcomer has got its session, or with a negative `result` is left to the scans. */
void members_take_over(Watch *watch, pid_t pid, int result, const Error *error);

bool members_include(const Watch *watch, pid_t pid);

/* Whether the process has, or has had, a session. */
bool members_have_attached(const Watch *watch, pid_t pid);
bool members_are_attaching(const Watch *watch, pid_t pid);
bool members_are_pending(const Watch *watch);

void members_note_exit(Watch *watch, const Session *session);
void members_clear(Watch *watch);

/* arrivals.c */

/* Takes over `nursery`. If that is NULL, `refusal` says why. */
void arrivals_begin(Watch *watch, Nursery *nursery, const Error *refusal);

/* Takes note of all births so far. */
void arrivals_collect(Watch *watch);
bool arrivals_include(const Watch *watch, pid_t pid);

/*
 * Gives sessions at once to the newcomers that would get them. Calls `settled` when they have them,
 * which may be now, or else after `patience_ns`. The caller must hold a reference.
 */
void arrivals_settle(Watch *watch, uint64_t patience_ns, void (*settled)(void *context),
                     void *context);

/* At the watch's end, and when it is freed. */
void arrivals_stop(Watch *watch);
void arrivals_clear(Watch *watch);
