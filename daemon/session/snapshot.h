/* Freezes a session's rings, and turns them into a recording. */
#pragma once

#include "daemon/session/incident.h"

/* `recording` is NULL unless `result` is 0, and is then on disk. */
typedef void SnapshotDone(void *context, Session *session, int result,
                          const RecordingInfo *recording, const Error *error);

/* What the caller who asks for a recording, or arms a trigger, wants it to say. All are optional.
 */
typedef struct Occasion {
    char *reason;
    Labels labels; /* Besides the session's. */
    ManifestAlert alert;
} Occasion;

DECLARE_SCHEMA(Occasion, occasion)

typedef struct SnapshotCause {
    Occasion occasion;
    ManifestTrigger trigger;
} SnapshotCause;

/* Copies `cause`. Calls `done` later, unless it fails at once. */
int snapshot_start(Session *session, Incident *incident, const SnapshotCause *cause,
                   SnapshotDone *done, void *context);
