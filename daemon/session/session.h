/*
 * A session records one process for one user.
 *
 * The loop owns it, and hands the slow parts to two lanes of jobs. The ring lane opens, copies and
 * closes the threads' rings (follow.c, snapshot.c). The code lane waits for workers and for the
 * disk (inspect.c, snapshot.c). They are apart so that new threads are still taken up, and rings
 * still freeze at once, while a recording is being written. A job's `run` gets only the Tracee and
 * its lane's part.
 *
 * A session knows nothing of triggers, groups or commands. They observe it (observer.h).
 */
#pragma once

#include "daemon/base/config.h"
#include "daemon/job/job.h"
#include "daemon/session/observer.h"
#include "daemon/session/thread.h"
#include "daemon/store/saved-sessions.h"

/* What one user's sessions have come to since the daemon started. */
typedef struct Totals {
    struct Totals *next;
    uid_t owner;
    uint64_t snapshots;
    uint64_t failures;
    uint64_t suppressed;
    uint64_t losses;
    uint64_t lost_events; /* Of the sessions that have ended. */
    CountersReply live;   /* The others' figures, when they were last added up. */
} Totals;

typedef struct Incident Incident;
typedef struct IncidentWaiter IncidentWaiter;

/* All the sessions, and what they share. */
typedef struct Sessions {
    sd_event *event;
    const Config *config;
    Store *store;
    Quota *quota;
    Jobs *jobs;
    Spawner *spawner;
    SavedSessions *saved;
    ImageTable *images;
    Histories *histories;
    Host host;
    int warm_fd;
    Session *list;
    size_t unfreed; /* With those that have ended, and are no longer listed. */
    Totals *totals;
    uint64_t live_totals_expire_ns; /* At once, if a session begins or ends. */
    Incident *incidents;            /* The open ones. */
    IncidentWaiter *incident_waiters;
    uint64_t last_incident;
    SessionObserver *observers;
    size_t observed_bytes; /* What they keep in each session. */
} Sessions;

typedef enum Phase { PHASE_ATTACHING, PHASE_RECORDING, PHASE_EXITED, PHASE_ENDED } Phase;

/* What the sessions of a group have in common. Other sessions leave it zero. */
typedef struct Group {
    char *name;
    Command after_recording;
} Group;

/* The loop's side of the code lane. */
typedef struct Inspector {
    Lane lane;
    CodeNews news;
    Tids silent; /* Threads that the history worker wants to have looked at. */
    bool queued;
    sd_event_source *timer;
    uint64_t last_us;
} Inspector;

typedef void SessionEnded(void *context, const Session *session);

struct Session {
    Tracee tracee;
    ThreadTable threads; /* The ring lane's, with the loop. */
    Code code;           /* The code lane's. */

    /* The rest is the loop's. */
    Sessions *sessions;
    Session *prev, *next;
    unsigned refs;
    Phase phase;
    Group group;
    Charge charge;
    SavedName saved_name; /* Cleared if it is to stay saved once the session has ended. */
    Strings notes;
    Inspector inspector;

    TaskName process_name;
    uint64_t exec_ns;
    uint64_t exit_ns;
    ManifestDeath death;
    uint64_t last_thread_end_ns;               /* Only the hooks tell this. */
    uint64_t attached_from_ns, attached_to_ns; /* For sideband_was_attached(). */
    Buffer sideband;                           /* The latest records, as the kernel wrote them. */
    ManifestGaps gaps;

    Totals *totals;
    uint32_t snapshots;
    uint32_t snapshots_since_exit; /* Those that are under way count too. */
    RecordingInfos recordings;     /* The latest. */

    sd_event_source *exit_source;
    sd_event_source *grace_timer;
    SessionEnded *on_ended;
    void *ended_context;
    max_align_t observed[];
};

/* The members up to `jobs` must be set. */
int sessions_init(Sessions *sessions);

/* Only once all are freed. */
void sessions_clear(Sessions *sessions);

/* Before the first session. */
void sessions_add_observer(Sessions *sessions, SessionObserver *observer);

void sessions_end_all(Sessions *sessions);

/* The listed sessions that `caller` may control and `which` selects. They are not referenced. */
typedef ARRAY(Session *) SessionList;
int sessions_select(const Sessions *sessions, const Credentials *caller, const Selector *which,
                    SessionList *ret);

/* Tells the log and those who watch, of a session that may have ended. */
void sessions_warn(const Sessions *sessions, const SessionInfo *session, const char *message);

/* A listed session that is still attaching. Takes over `request` and `target`; copies `group`. */
int session_new(Sessions *sessions, const Credentials *owner, AttachRequest *request,
                const Group *group, Target *target, Session **ret, Error *error);

/* The list holds one reference, and each job one. After the last, a job closes the rings. */
Session *session_ref(Session *session);
void session_unref(Session *session);

/* An observer's own state, which starts zeroed. */
static inline void *session_observed(Session *session, const SessionObserver *observer) {
    return (char *)session->observed + observer->state_offset;
}

/* For a job of the code lane. */
static inline Visit session_visit(Session *session) {
    return (Visit){&session->tracee, &session->code};
}

bool session_is_in_group(const Session *session, const char *name);
bool sessions_share_group(const Session *a, const Session *b);

/* Once its threads are in: makes the session visible, and watches for the process's exit. */
int session_begin(Session *session);

/* Sets `exit_ns` and starts the grace period, if the process has exited. */
void session_check_exit(Session *session);

/* For session_check_exit(). */
ManifestDeath session_find_death(const Session *session);

/* Unlists the session. `on_ended` is optional, and is called once its rings are closed. */
void session_end(Session *session, const char *why, SessionEnded *on_ended, void *context);

/* A job has failed. If the owner may no longer see the process that ends the session. */
void session_take_failure(Session *session, const char *prefix, const Error *error);

int session_describe(Session *session, SessionInfo *ret);

/* Only the part that changes, without the names, which are slow to copy for thousands. */
int session_describe_state(Session *session, SessionInfo *info);

/* These two tell the log, and those who watch. */
void session_announce(Session *session, WatchKind kind, const RecordingInfo *recording,
                      const char *message);
void session_notice(Session *session, const char *format, ...) _printf_(2, 3);

void session_add_gap(Session *session, ManifestGap gap);
