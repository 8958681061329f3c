/*
 * A session records one process for one user.
 *
 * The loop owns it, and hands the slow parts to two lanes of jobs. The ring lane opens, copies and
 * closes rings (follow.c, snapshot.c). The worker lane waits for workers and for the disk
 * (inspect.c, snapshot.c). They are apart so that new threads are still taken up, and rings still
 * freeze at once, while a recording is being written.
 */
#pragma once

#include "daemon/config.h"
#include "daemon/engine/pt.h"
#include "daemon/log.h"
#include "daemon/pool.h"
#include "daemon/probe/probe.h"
#include "daemon/session/jit-code.h"
#include "daemon/session/perf-map.h"
#include "daemon/session/thread.h"
#include "daemon/store/saved-sessions.h"
#include "daemon/trigger/trigger.h"

typedef void SessionListener(void *context, const Session *session, WatchKind kind,
                             const RecordingInfo *recording, const char *message);

/* What one user's sessions have come to since the daemon started. The loop's. */
typedef struct Totals {
    struct Totals *next;
    uid_t owner;
    uint64_t snapshots;
    uint64_t failures;
    uint64_t suppressed; /* Of ended sessions. The others hold their own. */
    uint64_t losses;
} Totals;

/* Of a session that may be over by now. */
typedef void WarningListener(void *context, const SessionInfo *session, const char *message);

typedef struct Runner Runner;
typedef struct Standing Standing;
typedef struct Units Units;

/* All the sessions, and what they share. */
typedef struct Sessions {
    sd_event *event;
    const Config *config;
    Store *store;
    Quota *quota;
    Spawner *spawner;
    SavedSessions *saved;
    ImageTable *images;
    Pool *ring_pool;
    Pool *worker_pool;
    Prober *prober;
    Standing *standing;
    unsigned warming_up; /* Triggers that wait for a timer before their first job. */
    Host host;
    int warm_fd;
    Session *list;
    Totals *totals;
    SessionListener *listener;
    WarningListener *warning_listener;
    void *listener_context;
    Runner *runner;
    Units *units;
    void (*on_group_change)(Units *units); /* A process of a group has forked or exited. */
} Sessions;

typedef enum Phase { PHASE_ATTACHING, PHASE_RECORDING, PHASE_EXITED, PHASE_ENDED } Phase;

/* Some threads that the recording lacks, for one cause. */
typedef struct Tally {
    uint64_t count;
    uint64_t from_ns;
    uint64_t to_ns;
} Tally;

typedef struct Birth {
    pid_t tid;
    uint64_t time_ns;
} Birth;

typedef ARRAY(Birth) Births;

/* What the sessions that follow one unit have in common. Other sessions leave it zero. */
typedef struct Group {
    char *name;
    Command after_recording;
} Group;

typedef void SessionEnded(void *context, const Session *session);

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): members are grouped by their owner
struct Session {
    /* Fixed once attached, so any job may read them. */
    Sessions *sessions;
    LogSubject subject;
    AttachRequest request; /* With the name filled in. */
    Credentials owner;
    Account *account;
    Charge charge;
    Target target;
    uint64_t process_start; /* As target_start_time() has it. */
    char *unit;             /* NULL if the process is in none. */
    Group group;
    Engines engines;
    uint64_t sideband_bytes;
    ClockReading started;
    Strings notes;
    SavedName saved_name; /* Cleared if it is to stay there once the session has ended. */

    /* Set once the owner has lost the right to the process. Nothing is released after that. */
    atomic_bool revoked;

    /* The loop's. */
    uint32_t snapshots;
    uint32_t snapshots_since_exit; /* Those that are under way count too. */
    Session *prev, *next;
    Totals *totals;
    unsigned refs;
    Phase phase;
    TaskName process_name;
    uint64_t exec_ns;
    uint64_t exit_ns;
    uint64_t attached_from_ns, attached_to_ns; /* For sideband_was_attached(). */
    sd_event_source *exit_source;
    sd_event_source *grace_timer;
    Buffer sideband; /* The latest records, as the kernel wrote them. */
    ManifestGaps gaps;
    PtFilter filter;
    RecordingInfos recordings; /* The latest. */
    Triggers triggers;
    Job closing;
    SessionEnded *on_ended;
    void *ended_context;

    /* follow.c. The loop changes `threads` only between ring jobs, so those may read it. */
    Lane ring_lane;
    bool follow_queued;
    bool filter_changed;
    Threads threads;
    size_t most_threads;
    Histories retired; /* Of threads that have ended, oldest first. */
    Tids skipped;      /* Could not be recorded. They are tried again when a thread ends. */
    Births births;
    Tally too_brief;
    Tally evicted;

    /* inspect.c. */
    Lane worker_lane;
    bool inspection_queued;
    sd_event_source *inspection_timer;
    uint64_t inspected_us;
    Mappings recorded;       /* From the sideband, and not yet in `code`. */
    uint64_t unseen_from_ns; /* Since when mappings may have gone unreported, or 0. */

    /* The worker lane's: the loop leaves these be. */
    CodeMap code;
    JitCode jit_code;
    PerfMapHome perf_map_home;
    int root_fd;
};

int sessions_init(Sessions *sessions, sd_event *event, const Config *config, Quota *quota,
                  Store *store);

/* Only once every session has ended and sessions_are_idle(). */
void sessions_clear(Sessions *sessions);

bool sessions_are_idle(const Sessions *sessions);
void sessions_end_all(Sessions *sessions);

/* The listed sessions that `caller` may control and `which` selects. They are not referenced. */
typedef ARRAY(Session *) SessionList;
int sessions_select(const Sessions *sessions, const Credentials *caller, const Selector *which,
                    SessionList *ret);

/* A listed session that is still attaching. Takes over `request` and `target`; copies `group`. */
int session_new(Sessions *sessions, const Credentials *owner, AttachRequest *request,
                const Group *group, Target *target, Session **ret, Error *error);

bool session_is_in_group(const Session *session, const char *name);

/* The process has forked or exited, which matters if the session follows a unit. */
void session_tell_group(const Session *session);

/* The list holds one reference, and each job one. After the last, a job closes the rings. */
Session *session_ref(Session *session);
void session_unref(Session *session);

/* Once its threads are in: makes the session visible, and watches for the process's exit. */
int session_begin(Session *session);

/* Sets `exit_ns` and starts the grace period, if the process has exited. */
void session_check_exit(Session *session);

/* Unlists the session. `on_ended` is optional, and is called once its rings are closed. */
void session_end(Session *session, const char *why, SessionEnded *on_ended, void *context);

/* Ends the session because its owner may no longer see the process. */
void session_revoke(Session *session, const Error *why);

int session_describe(const Session *session, SessionInfo *ret);

void session_announce(const Session *session, WatchKind kind, const RecordingInfo *recording,
                      const char *message);

/* Tells the log, and those who watch. */
void session_notice(const Session *session, const char *format, ...) _printf_(2, 3);

/* The same for a session that may have ended. */
void sessions_warn(const Sessions *sessions, const SessionInfo *session, const char *message);

void session_add_gap(Session *session, ManifestGap gap);
