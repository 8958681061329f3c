#include "daemon/trigger/trigger.h"

#include "daemon/session/snapshot.h"

#define DEFAULT_MIN_INTERVAL_NS (10 * NS_PER_S)

static bool is_allowed(const Session *session, uint64_t time_ns) {
    const Triggers *triggers = &session->triggers;
    const AttachRequest *request = &session->request;
    uint64_t interval_ns = request->min_interval_ns ?: DEFAULT_MIN_INTERVAL_NS;

    if (triggers->busy || (request->max_snapshots && triggers->fired >= request->max_snapshots))
        return false;
    return triggers->fired_ns == 0 || time_ns >= triggers->fired_ns + interval_ns;
}

static void on_snapshot(_unused_ void *context, Session *session, int result,
                        _unused_ const RecordingInfo *recording, _unused_ const Error *error) {
    session->triggers.busy = false;
    session->triggers.fired += result >= 0;
}

void trigger_fire(Session *session, const ManifestTrigger *hit, const char *reason) {
    Triggers *triggers = &session->triggers;
    SnapshotCause cause = {(char *)reason, *hit};
    uint64_t now = clock_ns(RECORDING_CLOCK);

    cause.trigger.suppressed = triggers->suppressed - triggers->suppressed_before;
    if (session->phase == PHASE_ENDED || !is_allowed(session, now) ||
        snapshot_start(session, &cause, on_snapshot, NULL) < 0) {
        triggers->suppressed++;
        return;
    }
    triggers->busy = true;
    triggers->fired_ns = now;
    triggers->suppressed_before = triggers->suppressed;
}
