/* A snapshot is two jobs: one copies the rings to memory, and the next writes them to disk. */
#include "daemon/session/snapshot.h"

#include <inttypes.h>

#include "common/text.h"
#include "daemon/command/runner.h"
#include "daemon/session/recording.h"
#include "daemon/session/sideband.h"

enum { MAX_REMEMBERED = 1000 };

typedef struct Snapshot {
    Job job;
    Session *session;
    SnapshotCause cause;
    Freeze freeze;
    Capture capture;
    Inspection inspection;
    RecordingInfo recording;
    bool after_exit;
    SnapshotDone *done;
    void *context;
    int result;
    Error error;
} Snapshot;

// clang-format off
static const Schema cause_schema = SCHEMA(SnapshotCause,
    FIELD(SnapshotCause, reason, "reason"),
    FIELD(SnapshotCause, labels, "labels"),
    OBJECT_FIELD(SnapshotCause, trigger, "trigger", manifest_trigger_schema));
// clang-format on

static void conclude(Snapshot *snapshot) {
    Session *session = snapshot->session;
    RecordingInfo *recording = snapshot->result < 0 ? NULL : &snapshot->recording;
    RecordingInfo kept = {0};

    session->totals->snapshots += recording != NULL;
    session->totals->failures += recording == NULL;
    session->snapshots_since_exit -= snapshot->after_exit && !recording;
    if (recording) {
        if (session->recordings.count == MAX_REMEMBERED) {
            recording_info_clear(&session->recordings.items[0]);
            ARRAY_REMOVE(&session->recordings, 0, 1);
        }
        session->snapshots++;
        if (ARRAY_RESERVE(&session->recordings, 1) >= 0 &&
            schema_copy(&recording_info_schema, recording, &kept) >= 0)
            session->recordings.items[session->recordings.count++] = kept;
        session_announce(session, WATCH_RECORDING, recording, NULL);
        runner_submit(session->sessions->runner, session, recording);
    } else if (session->revoked) {
        session_revoke(session, &snapshot->error);
    } else {
        log_about(&session->subject, LOG_WARNING, "no snapshot: %s", snapshot->error.text);
    }
    snapshot->done(snapshot->context, session, snapshot->result, recording, &snapshot->error);
    if (recording)
        store_unpin(session->sessions->store, recording->path);

    recording_info_clear(&snapshot->recording);
    inspection_clear(&snapshot->inspection);
    capture_clear(&snapshot->capture);
    schema_clear(&cause_schema, &snapshot->cause);
    free(snapshot);
    session_unref(session);
}

static void store_prepare(Job *job) {
    inspection_prepare(&CONTAINER_OF(job, Snapshot, job)->inspection);
}

static void store_run(Job *job) {
    Snapshot *snapshot = CONTAINER_OF(job, Snapshot, job);

    snapshot->result = inspection_run(&snapshot->inspection, &snapshot->error);
    if (snapshot->result >= 0)
        snapshot->result = recording_write(&snapshot->capture, &snapshot->inspection,
                                           &snapshot->recording, &snapshot->error);
    inspection_dismiss_worker(&snapshot->inspection);
    capture_clear(&snapshot->capture); /* Here, as that much memory is slow to free. */
}

static void store_finish(Job *job) {
    conclude(CONTAINER_OF(job, Snapshot, job));
}

static int charge_for_copies(Snapshot *snapshot) {
    const Session *session = snapshot->session;
    Capture *capture = &snapshot->capture;

    capture->trail.area = engines_trail_area(&session->engines);
    uint64_t bytes = trail_copy_plan(&capture->trail);
    ARRAY_FOREACH(thread, &session->threads)
        bytes += thread_ring_bytes(*thread);

    capture->memory = charge_of(session->account, RESOURCE_SNAPSHOT_MEMORY);
    return charge_add(&capture->memory, bytes, &snapshot->error);
}

static void freeze_run(Job *job) {
    Snapshot *snapshot = CONTAINER_OF(job, Snapshot, job);
    Capture *capture = &snapshot->capture;

    snapshot->result = charge_for_copies(snapshot);
    if (snapshot->result >= 0 &&
        threads_capture(&snapshot->session->threads, &capture->trail, &capture->histories,
                        snapshot->cause.trigger.kind != TRIGGER_NONE, &snapshot->freeze) < 0)
        snapshot->result = error_oom(&snapshot->error);
}

static int add_tally(Manifest *manifest, const Tally *tally, const char *what) {
    if (tally->count == 0)
        return 0;

    _cleanup_free_ char *cause =
        text_format("%" PRIu64 " thread%s %s", tally->count, tally->count == 1 ? "" : "s", what);
    if (!cause)
        return -ENOMEM;
    return ARRAY_PUSH(&manifest->gaps, (ManifestGap){GAP_THREAD_MISSED, 0, tally->from_ns,
                                                     tally->to_ns, TAKE_PTR(cause)});
}

/* All of the manifest that comes from the loop's state. */
static int describe_session(const Session *session, const SnapshotCause *cause,
                            const Freeze *freeze, Manifest *ret) {
    const Target *target = &session->target;
    _cleanup_(strings_clear) Strings engines = {0};
    _cleanup_(array_clear) ManifestProbes probes = {0};

    if (engines_list_names(&session->engines, &engines) < 0 ||
        triggers_list_probes(session, &probes) < 0)
        return -ENOMEM;

    Manifest borrowed = {
        .version = RECORDING_FORMAT_VERSION,
        .session = session->request.name,
        .unit = session->unit,
        .reason = cause->reason,
        .trigger = cause->trigger,
        .probes = probes,
        .labels = session->request.labels,
        .host = session->sessions->host,
        .frozen_at = freeze->at,
        .paused_ns = freeze->resumed_ns - freeze->from_ns,
        .tsc = tsc_conversion_between(&session->started, &freeze->at),
        .engines = engines,
        .process = {target->pid, target->inner_pid, target->uid, (char *)session->process_name.text,
                    session->exit_ns},
        .gaps = session->gaps,
    };
    ARRAY_FOREACH(engine, &session->engines)
        (*engine)->type->describe(*engine, &borrowed);
    borrowed.pt.filters.items = (AddressRange *)session->filter.ranges;
    borrowed.pt.filters.count = session->filter.count;

    if (schema_copy(&manifest_schema, &borrowed, ret) < 0 ||
        labels_set_all(&ret->labels, &cause->labels) < 0)
        return -ENOMEM;

    /* libpttrail has each thread from its first call, whether or not the daemon saw it. */
    if (engines_trail_area(&session->engines))
        return 0;
    if (add_tally(ret, &session->too_brief, "ended before recording could begin") < 0)
        return -ENOMEM;
    return add_tally(ret, &session->evicted, "that ended long ago made room for later ones");
}

/* A sample on leaving the CPU tells where a thread sleeps. Without any, /proc has to. */
static bool needs_sleeper(const Thread *thread, const History *history) {
    return !thread->end_ns && history->streams[STREAM_WAITS].count == 0 &&
           (history->asleep.count == 0 || history->running_ns > 0);
}

static int gather(Snapshot *snapshot) {
    Session *session = snapshot->session;
    Capture *capture = &snapshot->capture;

    sideband_drain_all(session);
    session_check_exit(session);
    for (size_t i = 0; i < session->threads.count; i++) {
        const Thread *thread = session->threads.items[i];
        History *history = capture->histories.items[i];

        history_complete(history, thread);
        if (needs_sleeper(thread, history) &&
            inspection_add_sleeper(&snapshot->inspection, thread->tid, history->switches) < 0)
            return -ENOMEM;
    }

    if (ARRAY_RESERVE(&capture->histories, session->retired.count) < 0 ||
        buffer_append(&capture->sideband, session->sideband.items, session->sideband.count) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(history, &session->retired)
        capture->histories.items[capture->histories.count++] = history_ref(*history);
    capture->exec_ns = session->exec_ns;
    return describe_session(session, &snapshot->cause, &snapshot->freeze, &capture->manifest);
}

static void freeze_finish(Job *job) {
    static const JobType store = {store_prepare, store_run, store_finish};
    Snapshot *snapshot = CONTAINER_OF(job, Snapshot, job);
    Session *session = snapshot->session;

    if (snapshot->result >= 0 && gather(snapshot) < 0)
        snapshot->result = error_oom(&snapshot->error);
    if (snapshot->result < 0) {
        conclude(snapshot);
        return;
    }

    if (engines_include(&session->engines, &pt_engine) && !session->exit_ns)
        session_add_gap(session, (ManifestGap){GAP_PT_PAUSED, 0, snapshot->freeze.from_ns,
                                               snapshot->freeze.to_ns,
                                               "tracing was paused for an earlier snapshot"});
    lane_submit(&session->worker_lane, &snapshot->job, &store);
}

int snapshot_start(Session *session, const SnapshotCause *cause, SnapshotDone *done,
                   void *context) {
    static const JobType freeze = {.run = freeze_run, .finish = freeze_finish};
    _cleanup_free_ Snapshot *snapshot = calloc(1, sizeof(*snapshot));

    if (!snapshot || schema_copy(&cause_schema, cause, &snapshot->cause) < 0)
        return -ENOMEM;

    snapshot->session = snapshot->inspection.session = session_ref(session);
    snapshot->after_exit = session->exit_ns > 0;
    session->snapshots_since_exit += snapshot->after_exit;
    snapshot->done = done;
    snapshot->context = context;
    lane_submit(&session->ring_lane, &TAKE_PTR(snapshot)->job, &freeze);
    return 0;
}
