/* Freezes a session's rings, and turns them into a recording. */
#pragma once

#include "daemon/session/session.h"

/* `recording` is NULL unless `result` is 0, and is then on disk. */
typedef void SnapshotDone(void *context, Session *session, int result,
                          const RecordingInfo *recording, const Error *error);

typedef struct SnapshotCause {
    char *reason;
    Labels labels; /* Besides the session's. */
    ManifestTrigger trigger;
} SnapshotCause;

/* Copies `cause`. Calls `done` later, unless it fails at once. */
int snapshot_start(Session *session, const SnapshotCause *cause, SnapshotDone *done, void *context);
