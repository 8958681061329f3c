/* Triggers take snapshots with nobody at a terminal. This is what they all share. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/engine/ring.h"
#include "proto/control.h"

typedef struct Session Session;
typedef struct SnapshotCause SnapshotCause;
typedef struct FunctionTrigger FunctionTrigger;

/* The loop's. */
typedef struct Triggers {
    uint32_t under_way; /* Snapshots. */
    uint32_t fired;
    uint64_t fired_ns;
    uint64_t suppressed;
    uint64_t suppressed_before; /* As of the latest hit that made a recording. */

    FunctionTrigger *functions;
    ManifestProbes retired_probes;

    bool request_check_queued;
    uint32_t requests_seen;

    Ring exit_probe;
    ManifestTrigger exit;
    sd_event_source *exit_timer;
} Triggers;

/* When the session's limits next allow a snapshot. UINT64_MAX if never. */
uint64_t trigger_allowed_from(const Session *session);

/* Whether they allow one now. If not, the hit is counted as suppressed. */
bool trigger_admit(Session *session);

/* For a hit that has been admitted. */
void trigger_fire(Session *session, const SnapshotCause *cause);

/* What happens to a session, as its triggers need to hear of it. */
void triggers_on_new_code(Session *session);
void triggers_on_exec(Session *session);
void triggers_on_main_thread_end(Session *session);
void triggers_on_exit(Session *session);
void triggers_on_end(Session *session);

/* Blocks. Only once the session has ended, and its last job is done. */
void triggers_clear(Triggers *triggers);

/* Takes over probes that have just been removed, as the rings may still show them. */
void triggers_retire_probes(Session *session, ManifestProbes *probes, uint64_t to_ns);

/* Appends all the probes that the rings may show. Their paths are borrowed. */
int triggers_list_probes(const Session *session, ManifestProbes *probes);

/* Fills in `triggers` and `trigger_states`. */
int triggers_describe(const Session *session, SessionInfo *info);

/* request.c: has a job look for a pttrail_snapshot() of the program's. */
void trigger_check_request(Session *session);

/* exit.c. The first blocks, and belongs to the attach. */
void trigger_prepare_exit(Session *session);
void trigger_fire_exit(Session *session);
