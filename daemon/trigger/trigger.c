#include "daemon/trigger/trigger.h"

#define DEFAULT_MIN_INTERVAL_NS (10 * NS_PER_S)

enum { MAX_UNDER_WAY = 16, MAX_RETIRED_PROBES = 256 };

Triggers *triggers_of(TriggerHub *hub, Session *session) {
    return session_observed(session, &hub->observer);
}

uint64_t trigger_allowed_from(const Triggers *triggers) {
    const AttachRequest *request = &triggers->session->tracee.request;

    if (request->max_snapshots && triggers->fired + triggers->under_way >= request->max_snapshots)
        return UINT64_MAX;
    return triggers->fired_ns
               ? triggers->fired_ns + (request->min_interval_ns ?: DEFAULT_MIN_INTERVAL_NS)
               : 0;
}

void trigger_suppress(Triggers *triggers, uint64_t hits) {
    triggers->suppressed += hits;
    triggers->session->totals->suppressed += hits;
}

bool trigger_admit(Triggers *triggers) {
    bool admitted = triggers->session->phase != PHASE_ENDED &&
                    triggers->under_way < MAX_UNDER_WAY &&
                    clock_ns(RECORDING_CLOCK) >= trigger_allowed_from(triggers);

    trigger_suppress(triggers, !admitted);
    return admitted;
}

static void on_brought_in(void *context, Session *session, int result,
                          _unused_ const RecordingInfo *recording, const Error *error) {
    ((Triggers *)context)->under_way--;
    if (result < 0 && !session->tracee.revoked)
        session_notice(session, "a trigger's snapshot failed: %s", error->text);
}

static void on_snapshot(void *context, Session *session, int result, const RecordingInfo *recording,
                        const Error *error) {
    ((Triggers *)context)->fired += result >= 0;
    on_brought_in(context, session, result, recording, error);
}

void trigger_fire_in(Triggers *triggers, Incident *incident, const SnapshotCause *cause) {
    SnapshotCause counted = *cause;

    counted.trigger.suppressed = triggers->suppressed - triggers->suppressed_before;
    if (!incident ||
        snapshot_start(triggers->session, incident, &counted, on_snapshot, triggers) < 0) {
        trigger_suppress(triggers, 1);
        return;
    }
    triggers->under_way++;
    triggers->fired_ns = clock_ns(RECORDING_CLOCK);
    triggers->suppressed_before = triggers->suppressed;
}

void trigger_fire(Triggers *triggers, const SnapshotCause *cause) {
    _cleanup_(incident_unrefp) Incident *incident = incident_new(triggers->session->sessions);

    trigger_fire_in(triggers, incident, cause);
}

void trigger_bring_in(Triggers *triggers, Incident *incident, const Occasion *occasion) {
    if (!incident || triggers->under_way >= MAX_UNDER_WAY ||
        snapshot_start(triggers->session, incident, &(SnapshotCause){*occasion}, on_brought_in,
                       triggers) < 0)
        return;
    triggers->under_way++;
    triggers->fired_ns = clock_ns(RECORDING_CLOCK);
}

void triggers_retire_probes(Triggers *triggers, ManifestProbes *probes, uint64_t to_ns) {
    ManifestProbes *retired = &triggers->retired_probes;

    ARRAY_FOREACH(probe, probes) {
        probe->to_ns = to_ns;
        if (ARRAY_RESERVE_BOUNDED(retired, MAX_RETIRED_PROBES, manifest_probe_clear) < 0)
            manifest_probe_clear(probe);
        else
            retired->items[retired->count++] = *probe;
    }
    array_clear(probes);
}
