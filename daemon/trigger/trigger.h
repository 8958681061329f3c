/* Triggers take snapshots with nobody at a terminal. This is the policy that they all share. */
#pragma once

#include "proto/control.h"

typedef struct Session Session;

/* The loop's. */
typedef struct Triggers {
    bool busy; /* A snapshot of theirs is under way. */
    uint32_t fired;
    uint64_t fired_ns;
    uint64_t suppressed;
    uint64_t suppressed_before; /* As of the latest hit that made a recording. */

    bool request_check_queued;
    uint32_t requests_seen;
} Triggers;

/* Takes a snapshot if the session's limits allow one, and else counts the hit. */
void trigger_fire(Session *session, const ManifestTrigger *hit, const char *reason);

/* Has a job look for a pttrail_snapshot() of the program's. */
void trigger_check_request(Session *session);
