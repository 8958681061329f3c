#include "proto/control.h"

#include "proto/descriptions.h"

const char control_description[] = CONTROL_DESCRIPTION;

const char *const timing_names[] = {"default", "low", "normal", "high", NULL};
const char *const stacks_names[] = {"default", "dwarf", "fp", NULL};
const char *const session_state_names[] = {"recording", "exited", NULL};
const char *const trigger_state_names[] = {"armed", "waiting", "paused", "failed", NULL};
static const char *const watch_names[] = {"watching", "attached", "recording", "exited",
                                          "stopped",  "notice",   NULL};

const Schema empty_schema = {0, (const Field[]){{0}}};

// clang-format off
const Schema trigger_info_schema = SCHEMA(TriggerInfo,
    FIELD(TriggerInfo, trigger, "trigger"),
    ENUM_FIELD(TriggerInfo, state, "state", trigger_state_names),
    FIELD(TriggerInfo, reason, "reason", .optional = true));

const Schema session_info_schema = SCHEMA(SessionInfo,
    FIELD(SessionInfo, name, "name"),
    FIELD(SessionInfo, pid, "pid"),
    FIELD(SessionInfo, process, "process"),
    FIELD(SessionInfo, unit, "unit", .optional = true),
    FIELD(SessionInfo, group, "group", .optional = true),
    FIELD(SessionInfo, owner, "owner"),
    ENUM_FIELD(SessionInfo, state, "state", session_state_names),
    STRINGS_FIELD(SessionInfo, engines, "engines"),
    FIELD(SessionInfo, threads, "threads"),
    FIELD(SessionInfo, snapshots, "snapshots"),
    STRINGS_FIELD(SessionInfo, triggers, "triggers"),
    OBJECTS_FIELD(SessionInfo, trigger_states, "triggerStates", trigger_info_schema,
                  .optional = true),
    FIELD(SessionInfo, suppressed, "suppressed"),
    FIELD(SessionInfo, labels, "labels"),
    FIELD(SessionInfo, memory_bytes, "memoryBytes", .optional = true),
    FIELD(SessionInfo, history_ns, "historyNs", .optional = true),
    FIELD(SessionInfo, lost_events, "lostEvents", .optional = true));

const Schema recording_info_schema = SCHEMA(RecordingInfo,
    FIELD(RecordingInfo, path, "path"),
    FIELD(RecordingInfo, session, "session"),
    FIELD(RecordingInfo, reason, "reason"),
    FIELD(RecordingInfo, time, "time"),
    FIELD(RecordingInfo, pid, "pid"),
    FIELD(RecordingInfo, process, "process"),
    FIELD(RecordingInfo, unit, "unit", .optional = true),
    STRINGS_FIELD(RecordingInfo, engines, "engines"),
    FIELD(RecordingInfo, covered_ns, "coveredNs", .optional = true),
    FIELD(RecordingInfo, size_bytes, "sizeBytes"),
    FIELD(RecordingInfo, labels, "labels"),
    STRINGS_FIELD(RecordingInfo, notes, "notes"),
    FIELD(RecordingInfo, group, "group", .optional = true),
    FIELD(RecordingInfo, incident, "incident", .optional = true),
    FIELD(RecordingInfo, incident_size, "incidentSize", .optional = true));

static const Schema failure_schema = SCHEMA(Failure,
    FIELD(Failure, session, "session"),
    FIELD(Failure, message, "message"));

static const Schema engine_info_schema = SCHEMA(EngineInfo,
    FIELD(EngineInfo, name, "name"),
    FIELD(EngineInfo, usable, "usable"),
    FIELD(EngineInfo, detail, "detail"));

const Schema attach_request_schema = SCHEMA(AttachRequest,
    FIELD(AttachRequest, pid, "pid", .optional = true),
    FIELD(AttachRequest, children, "children", .optional = true),
    FIELD(AttachRequest, unit, "unit", .optional = true),
    FIELD(AttachRequest, cgroup, "cgroup", .optional = true),
    FIELD(AttachRequest, container, "container", .optional = true),
    FIELD(AttachRequest, name, "name", .optional = true),
    FIELD(AttachRequest, labels, "labels", .optional = true),
    STRINGS_FIELD(AttachRequest, engines, "engines", .optional = true),
    FIELD(AttachRequest, buffer_bytes, "bufferBytes", .optional = true),
    FIELD(AttachRequest, pt_buffer_bytes, "ptBufferBytes", .optional = true),
    FIELD(AttachRequest, trail_buffer_bytes, "trailBufferBytes", .optional = true),
    FIELD(AttachRequest, sample_buffer_bytes, "sampleBufferBytes", .optional = true),
    FIELD(AttachRequest, sideband_buffer_bytes, "sidebandBufferBytes", .optional = true),
    FIELD(AttachRequest, filter, "filter", .optional = true),
    ENUM_FIELD(AttachRequest, timing, "timing", timing_names, .optional = true),
    FIELD(AttachRequest, frequency, "frequency", .optional = true),
    ENUM_FIELD(AttachRequest, stacks, "stacks", stacks_names, .optional = true),
    FIELD(AttachRequest, stack_bytes, "stackBytes", .optional = true),
    FIELD(AttachRequest, overhead, "overheadMillipercent", .optional = true),
    FIELD(AttachRequest, history_ns, "historyNs", .optional = true),
    FIELD(AttachRequest, memory_bytes, "memoryBytes", .optional = true),
    FIELD(AttachRequest, at_exec, "atExec", .optional = true),
    STRINGS_FIELD(AttachRequest, functions.on_call, "onCall", .optional = true),
    STRINGS_FIELD(AttachRequest, functions.on_slow, "onSlow", .optional = true),
    FIELD(AttachRequest, functions.on_stall_ns, "onStallNs", .optional = true),
    FIELD(AttachRequest, await_functions, "awaitFunctions", .optional = true),
    FIELD(AttachRequest, on_exit, "onExit", .optional = true),
    FIELD(AttachRequest, on_crash, "onCrash", .optional = true),
    FIELD(AttachRequest, hardware_probes, "hardwareProbes", .optional = true),
    FIELD(AttachRequest, max_probe_rate, "maxProbeRate", .optional = true),
    FIELD(AttachRequest, min_interval_ns, "minIntervalNs", .optional = true),
    FIELD(AttachRequest, max_snapshots, "maxSnapshots", .optional = true));

const Schema attach_reply_schema = SCHEMA(AttachReply,
    OBJECT_FIELD(AttachReply, session, "session", session_info_schema),
    STRINGS_FIELD(AttachReply, notes, "notes"),
    OBJECTS_FIELD(AttachReply, sessions, "sessions", session_info_schema, .optional = true));

#define SELECTOR_FIELDS                                                  \
    FIELD(BatchRequest, which.session, "session", .optional = true),     \
    FIELD(BatchRequest, which.pid, "pid", .optional = true),             \
    FIELD(BatchRequest, which.unit, "unit", .optional = true),           \
    FIELD(BatchRequest, which.cgroup, "cgroup", .optional = true),       \
    FIELD(BatchRequest, which.container, "container", .optional = true), \
    FIELD(BatchRequest, which.labels, "labels", .optional = true),       \
    FIELD(BatchRequest, which.all, "all", .optional = true)

const Schema snapshot_request_schema = SCHEMA(BatchRequest,
    SELECTOR_FIELDS,
    FIELD(BatchRequest, skip_saved, "skipSaved", .optional = true),
    FIELD(BatchRequest, reason, "reason", .optional = true),
    FIELD(BatchRequest, recording_labels, "recordingLabels", .optional = true),
    OBJECT_FIELD(BatchRequest, alert, "alert", manifest_alert_schema, .optional = true));

const Schema arm_request_schema = SCHEMA(BatchRequest,
    SELECTOR_FIELDS,
    STRINGS_FIELD(BatchRequest, functions.on_call, "onCall", .optional = true),
    STRINGS_FIELD(BatchRequest, functions.on_slow, "onSlow", .optional = true),
    FIELD(BatchRequest, functions.on_stall_ns, "onStallNs", .optional = true),
    FIELD(BatchRequest, duration_ns, "durationNs", .optional = true),
    FIELD(BatchRequest, reason, "reason", .optional = true),
    FIELD(BatchRequest, recording_labels, "recordingLabels", .optional = true),
    OBJECT_FIELD(BatchRequest, alert, "alert", manifest_alert_schema, .optional = true));

const Schema arm_reply_schema = SCHEMA(BatchReply,
    STRINGS_FIELD(BatchReply, sessions, "sessions"),
    OBJECTS_FIELD(BatchReply, failures, "failures", failure_schema),
    STRINGS_FIELD(BatchReply, notes, "notes", .optional = true));

const Schema snapshot_reply_schema = SCHEMA(BatchReply,
    OBJECTS_FIELD(BatchReply, recordings, "recordings", recording_info_schema),
    OBJECTS_FIELD(BatchReply, failures, "failures", failure_schema));

const Schema stop_request_schema = SCHEMA(BatchRequest,
    SELECTOR_FIELDS,
    FIELD(BatchRequest, snapshot, "snapshot", .optional = true),
    FIELD(BatchRequest, reason, "reason", .optional = true));

const Schema stop_reply_schema = SCHEMA(BatchReply,
    STRINGS_FIELD(BatchReply, sessions, "sessions"),
    OBJECTS_FIELD(BatchReply, recordings, "recordings", recording_info_schema),
    OBJECTS_FIELD(BatchReply, failures, "failures", failure_schema));

const Schema list_reply_schema = SCHEMA(ListReply,
    OBJECTS_FIELD(ListReply, sessions, "sessions", session_info_schema));

const Schema recordings_reply_schema = SCHEMA(RecordingsReply,
    OBJECTS_FIELD(RecordingsReply, recordings, "recordings", recording_info_schema));

const Schema recordings_request_schema = SCHEMA(RecordingsRequest,
    FIELD(RecordingsRequest, name, "name", .optional = true),
    FIELD(RecordingsRequest, session, "session", .optional = true),
    FIELD(RecordingsRequest, labels, "labels", .optional = true),
    FIELD(RecordingsRequest, since_ns, "sinceNs", .optional = true),
    FIELD(RecordingsRequest, incident, "incident", .optional = true),
    FIELD(RecordingsRequest, latest, "latest", .optional = true));

const Schema remove_request_schema = SCHEMA(RemoveRequest,
    FIELD(RemoveRequest, recording, "recording"));

const Schema remove_reply_schema = SCHEMA(RemoveReply,
    FIELD(RemoveReply, path, "path"));

const Schema watch_reply_schema = SCHEMA(WatchReply,
    ENUM_FIELD(WatchReply, event, "event", watch_names),
    OBJECT_FIELD(WatchReply, session, "session", session_info_schema, .optional = true),
    OBJECT_FIELD(WatchReply, recording, "recording", recording_info_schema, .optional = true),
    FIELD(WatchReply, message, "message", .optional = true));

const Schema counters_reply_schema = SCHEMA(CountersReply,
    FIELD(CountersReply, sessions, "sessions"),
    FIELD(CountersReply, snapshots, "snapshots"),
    FIELD(CountersReply, failures, "failures"),
    FIELD(CountersReply, suppressed, "suppressed"),
    FIELD(CountersReply, losses, "losses"),
    FIELD(CountersReply, store_bytes, "storeBytes"),
    FIELD(CountersReply, triggers[TRIGGER_ARMED], "triggersArmed", .optional = true),
    FIELD(CountersReply, triggers[TRIGGER_WAITING], "triggersWaiting", .optional = true),
    FIELD(CountersReply, triggers[TRIGGER_PAUSED], "triggersPaused", .optional = true),
    FIELD(CountersReply, triggers[TRIGGER_FAILED], "triggersFailed", .optional = true),
    FIELD(CountersReply, memory_bytes, "memoryBytes", .optional = true),
    FIELD(CountersReply, history_ns, "historyNs", .optional = true),
    FIELD(CountersReply, lost_events, "lostEvents", .optional = true));

const Schema diagnose_reply_schema = SCHEMA(DiagnoseReply,
    FIELD(DiagnoseReply, version, "version"),
    FIELD(DiagnoseReply, privileged, "privileged"),
    FIELD(DiagnoseReply, store, "store"),
    FIELD(DiagnoseReply, store_unusable, "storeUnusable", .optional = true),
    OBJECTS_FIELD(DiagnoseReply, engines, "engines", engine_info_schema),
    OBJECT_FIELD(DiagnoseReply, history, "history", engine_info_schema, .optional = true),
    OBJECT_FIELD(DiagnoseReply, triggers, "triggers", engine_info_schema, .optional = true),
    STRINGS_FIELD(DiagnoseReply, problems, "problems"));
// clang-format on

int recording_info_from_manifest(const Manifest *manifest, const char *path, RecordingInfo *ret) {
    TimeText time = format_utc(manifest->frozen_at.realtime_ns);
    RecordingInfo borrowed = {
        .path = (char *)path,
        .session = manifest->session,
        .reason = manifest->reason,
        .time = time.text,
        .pid = manifest->process.pid,
        .process = manifest->process.name,
        .unit = manifest->unit,
        .engines = manifest->engines,
        .covered_ns = manifest->covered_ns,
        .labels = manifest->labels,
        .notes = manifest->notes,
        .group = manifest->group,
        .incident = manifest->incident.id,
        .incident_size = manifest->incident.size,
    };

    ARRAY_FOREACH(file, &manifest->files)
        borrowed.size_bytes += file->size;
    return schema_copy(&recording_info_schema, &borrowed, ret);
}
