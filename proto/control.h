/* The messages of io.pttrace.control. The .varlink file beside this one says what they mean. */
#pragma once

#include "proto/manifest.h"

#define CONTROL_INTERFACE "io.pttrace.control"

extern const char control_description[];

/* In both, 0 leaves the choice to the daemon. */
typedef enum Timing { TIMING_DEFAULT, TIMING_LOW, TIMING_NORMAL, TIMING_HIGH } Timing;
typedef enum Stacks { STACKS_DEFAULT, STACKS_DWARF, STACKS_FP } Stacks;

extern const char *const timing_names[];
extern const char *const stacks_names[];

/* The triggers that can be armed at any time. trigger-spec.h reads the two lists. */
typedef struct FunctionSpecs {
    Strings on_call;
    Strings on_slow;
    uint64_t on_stall_ns;
} FunctionSpecs;

static inline size_t function_specs_count(const FunctionSpecs *specs) {
    return specs->on_call.count + specs->on_slow.count;
}

static inline bool function_specs_are_empty(const FunctionSpecs *specs) {
    return function_specs_count(specs) == 0 && !specs->on_stall_ns;
}

/* Whatever is zero takes its default. */
typedef struct AttachRequest {
    pid_t pid;
    bool children;
    char *unit;
    char *cgroup;
    char *container;
    char *name;
    Labels labels;
    Strings engines;
    uint64_t buffer_bytes;
    uint64_t pt_buffer_bytes;
    uint64_t trail_buffer_bytes;
    uint64_t sample_buffer_bytes;
    uint64_t sideband_buffer_bytes;
    char *filter;
    Timing timing;
    uint32_t frequency;
    Stacks stacks;
    uint64_t stack_bytes;
    uint32_t overhead; /* As parse_percentage() gives it. */
    uint64_t history_ns;
    uint64_t memory_bytes;
    bool at_exec;
    bool again; /* Not on the wire: only the process that an earlier daemon recorded will do. */
    FunctionSpecs functions;
    bool await_functions;
    bool on_exit;
    bool on_crash;
    bool hardware_probes;
    uint32_t max_probe_rate;
    uint64_t min_interval_ns;
    uint32_t max_snapshots;
} AttachRequest;

static inline bool attach_request_is_for_group(const AttachRequest *request) {
    return request->unit || request->cgroup || request->container ||
           (request->pid && request->children);
}

typedef struct Selector {
    char *session;
    pid_t pid;
    char *unit;
    char *cgroup;
    char *container;
    Labels labels;
    bool all;
} Selector;

/* Whether it has anything but `all`. */
static inline bool selector_narrows(const Selector *which) {
    return which->session || which->pid || which->unit || which->cgroup || which->container ||
           which->labels.count > 0;
}

/* For Snapshot, Stop and Arm. */
typedef struct BatchRequest {
    Selector which;
    bool snapshot; /* Stop */
    char *reason;
    Labels recording_labels;
    ManifestAlert alert;     /* Snapshot and Arm */
    FunctionSpecs functions; /* Arm */
    uint64_t duration_ns;    /* Arm */
    bool skip_saved;         /* Snapshot */
} BatchRequest;

typedef enum SessionState { SESSION_RECORDING, SESSION_EXITED } SessionState;

extern const char *const session_state_names[];

typedef enum TriggerState {
    TRIGGER_ARMED,
    TRIGGER_WAITING,
    TRIGGER_PAUSED,
    TRIGGER_FAILED,
    TRIGGER_STATES,
} TriggerState;

extern const char *const trigger_state_names[];

typedef struct TriggerInfo {
    char *trigger;
    TriggerState state;
    char *reason;
} TriggerInfo;

typedef struct SessionInfo {
    char *name;
    pid_t pid;
    char *process;
    char *unit;
    char *group;
    uid_t owner;
    SessionState state;
    Strings engines;
    uint32_t threads;
    uint32_t snapshots;
    Strings triggers;
    ARRAY(TriggerInfo) trigger_states;
    uint64_t suppressed;
    Labels labels;
    uint64_t memory_bytes;
    uint64_t history_ns;
    uint64_t lost_events;
} SessionInfo;

typedef ARRAY(SessionInfo) SessionInfos;

typedef struct RecordingInfo {
    char *path;
    char *session;
    char *reason;
    char *time;
    pid_t pid;
    char *process;
    char *unit;
    Strings engines;
    uint64_t covered_ns;
    uint64_t size_bytes;
    Labels labels;
    Strings notes;
    char *group;
    char *incident;
    uint32_t incident_size;
} RecordingInfo;

typedef ARRAY(RecordingInfo) RecordingInfos;

typedef struct Failure {
    char *session;
    char *message;
} Failure;

typedef struct AttachReply {
    SessionInfo session;
    Strings notes;
    SessionInfos sessions;
} AttachReply;

/* For Snapshot, which has no `sessions`, Stop, and Arm, which has no `recordings`. */
typedef struct BatchReply {
    Strings sessions;
    RecordingInfos recordings;
    ARRAY(Failure) failures;
    Strings notes; /* Arm */
} BatchReply;

typedef struct ListReply {
    SessionInfos sessions;
} ListReply;

typedef struct RecordingsRequest {
    char *name;
    char *session;
    Labels labels;
    uint64_t since_ns; /* On CLOCK_REALTIME. */
    char *incident;
    bool latest;
} RecordingsRequest;

typedef struct RecordingsReply {
    RecordingInfos recordings;
} RecordingsReply;

typedef struct RemoveRequest {
    char *recording;
} RemoveRequest;

typedef struct RemoveReply {
    char *path;
} RemoveReply;

typedef enum WatchKind {
    WATCH_WATCHING,
    WATCH_ATTACHED,
    WATCH_RECORDING,
    WATCH_EXITED,
    WATCH_STOPPED,
    WATCH_NOTICE,
} WatchKind;

typedef struct WatchReply {
    WatchKind event;
    SessionInfo session;
    RecordingInfo recording;
    char *message;
} WatchReply;

typedef struct CountersReply {
    uint64_t sessions;
    uint64_t snapshots;
    uint64_t failures;
    uint64_t suppressed;
    uint64_t losses;
    uint64_t store_bytes;
    uint64_t triggers[TRIGGER_STATES];
    uint64_t memory_bytes;
    uint64_t history_ns;
    uint64_t lost_events;
} CountersReply;

typedef struct EngineInfo {
    char *name;
    bool usable;
    char *detail;
} EngineInfo;

typedef struct DiagnoseReply {
    char *version;
    bool privileged;
    char *store;
    bool store_unusable;
    ARRAY(EngineInfo) engines;
    EngineInfo history;
    EngineInfo triggers;
    Strings problems;
} DiagnoseReply;

extern const Schema stop_reply_schema, arm_reply_schema;
extern const Schema empty_schema, snapshot_request_schema, snapshot_reply_schema,
    trigger_info_schema;

DECLARE_SCHEMA(AttachRequest, attach_request)
DECLARE_SCHEMA(AttachReply, attach_reply)
DECLARE_SCHEMA(BatchRequest, stop_request)
DECLARE_SCHEMA(BatchRequest, arm_request)
DECLARE_SCHEMA(SessionInfo, session_info)
DECLARE_SCHEMA(RecordingInfo, recording_info)
DECLARE_SCHEMA(ListReply, list_reply)
DECLARE_SCHEMA(RecordingsRequest, recordings_request)
DECLARE_SCHEMA(RecordingsReply, recordings_reply)
DECLARE_SCHEMA(RemoveRequest, remove_request)
DECLARE_SCHEMA(RemoveReply, remove_reply)
DECLARE_SCHEMA(WatchReply, watch_reply)
DECLARE_SCHEMA(CountersReply, counters_reply)
DECLARE_SCHEMA(DiagnoseReply, diagnose_reply)

/* For the reply of Snapshot and Arm too. */
static inline void stop_reply_clear(BatchReply *reply) {
    strings_clear(&reply->notes);
    schema_clear(&stop_reply_schema, reply);
}

/* Sums up the recording at `path`. */
int recording_info_from_manifest(const Manifest *manifest, const char *path, RecordingInfo *ret);
