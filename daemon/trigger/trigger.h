/*
 * Triggers take snapshots with nobody at a terminal. They observe every session, and keep their
 * state in it. Each kind has a file that turns what it sees into a SnapshotCause: function.c for
 * --on-call and --on-slow, stall.c for --on-stall, exit.c for --on-exit and --on-crash, and
 * request.c for the program's own wish. All kinds share the session's limits, by way of
 * trigger_admit() and trigger_fire().
 */
#pragma once

#include "daemon/probe/probe.h"
#include "daemon/session/snapshot.h"

typedef struct FunctionTrigger FunctionTrigger;
typedef struct Standing Standing;

/* What all sessions' triggers share. */
typedef struct TriggerHub {
    SessionObserver observer;
    Prober *prober;
    Standing *standing;
} TriggerHub;

int trigger_hub_init(TriggerHub *hub, Sessions *sessions, Error *error);

/* From now on, nothing waits for a debugger, and orders are left to the next daemon. */
void trigger_hub_stop(TriggerHub *hub);
void trigger_hub_clear(TriggerHub *hub);

typedef struct StallTrigger {
    uint64_t length_ns;
    uint64_t expires_ns; /* UINT64_MAX for never. */
    Occasion occasion;
} StallTrigger;

/* One session's. */
typedef struct Triggers {
    TriggerHub *hub;
    Session *session;
    Attach *attach;     /* While it waits for its functions to be armed. */
    uint32_t under_way; /* Snapshots. */
    uint32_t fired;
    uint64_t fired_ns;
    uint64_t suppressed;
    uint64_t suppressed_before; /* As of the latest hit that made a recording. */

    FunctionTrigger *functions;
    ManifestProbes retired_probes;

    ARRAY(StallTrigger) stalls;
    sd_event_source *stall_timer; /* For the next to expire. */
    bool awaits_sequel;           /* The last that fired had not ended. */

    bool request_check_queued;
    uint32_t requests_seen;

    Ring exit_probe;
    ManifestTrigger exit;
    sd_event_source *exit_timer;
} Triggers;

Triggers *triggers_of(TriggerHub *hub, Session *session);

/* When the session's limits next allow a snapshot. UINT64_MAX if never. */
uint64_t trigger_allowed_from(const Triggers *triggers);

/* Whether they allow one now. If not, the hit is counted as suppressed. */
bool trigger_admit(Triggers *triggers);
void trigger_suppress(Triggers *triggers, uint64_t hits);

/* For a hit that has been admitted. */
void trigger_fire(Triggers *triggers, const SnapshotCause *cause);

/* The same, within an incident that may get other recordings. */
void trigger_fire_in(Triggers *triggers, Incident *incident, const SnapshotCause *cause);

/*
 * Adds a session to another's incident. That counts for its --min-interval, so that it does not
 * tell of the same stall again.
 */
void trigger_bring_in(Triggers *triggers, Incident *incident, const Occasion *occasion);

/* Takes over probes that have just been removed, as the rings may still show them. */
void triggers_retire_probes(Triggers *triggers, ManifestProbes *probes, uint64_t to_ns);

/* request.c: has a job look for a pttrail_snapshot() of the program's. */
void trigger_check_request(Triggers *triggers);

/* exit.c. The first blocks, and belongs to the attach. */
void trigger_prepare_exit(Triggers *triggers);
void trigger_fire_exit(Triggers *triggers);

/* stall.c */
void trigger_fire_stall(Triggers *triggers, const HistoryStall *stall);
void triggers_clear_stalls(Triggers *triggers);
