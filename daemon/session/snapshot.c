/* A snapshot is two jobs: one copies the rings to memory, and the next writes them to disk. */
#include "daemon/session/snapshot.h"

#include <inttypes.h>

#include "common/text.h"
#include "daemon/session/inspect.h"
#include "daemon/session/recording.h"
#include "daemon/session/sideband.h"

enum { MAX_REMEMBERED = 1000 };

typedef struct Snapshot {
    Session *session;
    Incident *incident;
    SnapshotCause cause;
    bool after_exit;
    SnapshotDone *done;
    void *context;

    const Threads *threads; /* For the first job. */
    Visit visit;            /* For the second. */
    const Store *store;
    CodeNews news;

    Capture capture;
    Manifest manifest;
    RecordingInfo recording;
} Snapshot;

// clang-format off
const Schema occasion_schema = SCHEMA(Occasion,
    FIELD(Occasion, reason, "reason", .optional = true),
    FIELD(Occasion, labels, "labels"),
    OBJECT_FIELD(Occasion, alert, "alert", manifest_alert_schema, .optional = true));

static const Schema cause_schema = SCHEMA(SnapshotCause,
    OBJECT_FIELD(SnapshotCause, occasion, "occasion", occasion_schema),
    OBJECT_FIELD(SnapshotCause, trigger, "trigger", manifest_trigger_schema));
// clang-format on

static void conclude(void *state, int result, const Error *error) {
    _cleanup_free_ Snapshot *snapshot = state;
    Session *session = snapshot->session;
    RecordingInfo *recording = result < 0 ? NULL : &snapshot->recording;
    RecordingInfo kept = {0};

    session->totals->snapshots += recording != NULL;
    session->totals->failures += recording == NULL;
    session->snapshots_since_exit -= snapshot->after_exit && !recording;
    if (recording) {
        session->snapshots++;
        if (ARRAY_RESERVE_BOUNDED(&session->recordings, MAX_REMEMBERED, recording_info_clear) >=
                0 &&
            schema_copy(&recording_info_schema, recording, &kept) >= 0)
            session->recordings.items[session->recordings.count++] = kept;
        session_announce(session, WATCH_RECORDING, recording, NULL);
        NOTIFY(session->sessions, recording, session, recording, &snapshot->cause.occasion.alert);
    } else {
        session_take_failure(session, "no snapshot: ", error);
    }
    snapshot->done(snapshot->context, session, result, recording, error);
    if (recording)
        store_unpin(session->sessions->store, recording->path);

    recording_info_clear(&snapshot->recording);
    visit_clear(&snapshot->visit);
    capture_clear(&snapshot->capture, &session->tracee);
    manifest_clear(&snapshot->manifest);
    schema_clear(&cause_schema, &snapshot->cause);
    incident_unref(snapshot->incident);
    session_unref(session);
}

static void write_prepare(void *state) {
    Snapshot *snapshot = state;

    snapshot->news = inspect_take_news(snapshot->session);
}

static int write_run(void *state, Error *error) {
    Snapshot *snapshot = state;
    Visit *visit = &snapshot->visit;

    int r = visit_update_code(visit, &snapshot->news, error);
    if (r >= 0)
        r = recording_write(snapshot->store, &snapshot->capture, &snapshot->manifest, visit,
                            &snapshot->recording, error);

    /* Here, as that much memory is slow to free. */
    capture_clear(&snapshot->capture, visit->tracee);
    manifest_clear(&snapshot->manifest);
    return r;
}

static void copy_prepare(void *state) {
    Snapshot *snapshot = state;

    snapshot->capture.exec_ns = snapshot->session->exec_ns;
}

static int copy_run(void *state, Error *error) {
    Snapshot *snapshot = state;
    const Tracee *tracee = snapshot->visit.tracee;
    Capture *capture = &snapshot->capture;
    uint64_t bytes = 0;

    ARRAY_FOREACH(thread, snapshot->threads)
        for (unsigned ring = 0; ring < MAX_RINGS; ring++)
            bytes += (*thread)->rings[ring].size;

    capture->memory = charge_of(tracee->employer.account, RESOURCE_SNAPSHOT_MEMORY);
    int r = charge_add(&capture->memory, bytes, error);
    if (r >= 0)
        r = threads_capture(snapshot->threads, tracee, &tracee->engines,
                            snapshot->cause.trigger.kind != TRIGGER_NONE, capture, error);

    /* A history can be cut at any past moment. Rings end when they are frozen, just after it. */
    if (!tracee->has_thread_rings &&
        !ARRAY_FIND(engine, &tracee->engines, !(*engine)->type->in_history))
        capture->frozen_at = snapshot->incident->moment;
    return r;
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
static int describe_session(Snapshot *snapshot) {
    Session *session = snapshot->session;
    const Target *target = &session->tracee.target;
    const Occasion *occasion = &snapshot->cause.occasion;
    const Capture *capture = &snapshot->capture;
    Manifest *ret = &snapshot->manifest;
    _cleanup_(strings_clear) Strings engines = {0};

    if (engines_list_names(&session->tracee.engines, &engines) < 0)
        return -ENOMEM;

    Manifest borrowed = {
        .version = RECORDING_FORMAT_VERSION,
        .session = session->tracee.request.name,
        .unit = session->tracee.unit,
        .group = session->group.name,
        .reason = occasion->reason,
        .incident = {snapshot->incident->id, snapshot->incident->size},
        .alert = occasion->alert,
        .trigger = snapshot->cause.trigger,
        .labels = session->tracee.request.labels,
        .host = session->sessions->host,
        .frozen_at = capture->frozen_at,
        .paused_ns = capture->resumed_ns - capture->freezing_ns,
        .tsc = tsc_conversion_between(&session->tracee.started, &capture->frozen_at),
        .engines = engines,
        .process = {target->pid, target->inner_pid, target->uid, (char *)session->process_name.text,
                    session->exit_ns, target->parent_pid},
        .death = session->death,
        .gaps = session->gaps,
    };
    int r = schema_copy(&manifest_schema, &borrowed, ret);
    NOTIFY(session->sessions, annotate, session, ret, &r);
    if (r < 0 || labels_set_all(&ret->labels, &occasion->labels) < 0)
        return -ENOMEM;

    ENGINES_WITH(sees_all_threads, engine, &session->tracee)
        return 0;
    if (add_tally(ret, &session->threads.too_brief, "ended before recording could begin") < 0)
        return -ENOMEM;
    return add_tally(ret, &session->threads.evicted,
                     "that ended long ago made room for later ones");
}

static int gather(Snapshot *snapshot) {
    Session *session = snapshot->session;
    const ThreadTable *table = &session->threads;
    Capture *capture = &snapshot->capture;

    sideband_drain_all(session);
    session_check_exit(session);
    for (size_t i = 0; i < table->open.count; i++)
        thread_complete_copy(table->open.items[i], capture->threads.items[i]);

    if (ARRAY_RESERVE(&capture->threads, table->ended.count) < 0 ||
        buffer_append(&capture->sideband, session->sideband.items, session->sideband.count) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(copy, &table->ended) {
        (*copy)->refs++;
        capture->threads.items[capture->threads.count++] = *copy;
    }
    return describe_session(snapshot);
}

static void copy_finish(void *state, int result, const Error *error) {
    static const JobType write = {0, write_prepare, write_run, conclude, "snapshot"};
    Snapshot *snapshot = state;
    Session *session = snapshot->session;

    if (result < 0 || gather(snapshot) < 0) {
        conclude(snapshot, result < 0 ? result : -ENOMEM,
                 result < 0 ? error : &(Error){"out of memory"});
        return;
    }
    ENGINES_WITH(pause.cause, engine, &session->tracee) {
        ManifestGap gap = engine->type->pause;

        gap.from_ns = snapshot->capture.freezing_ns;
        gap.to_ns = snapshot->capture.rings_resumed_ns;
        if (!session->exit_ns)
            session_add_gap(session, gap);
    }
    lane_submit(&session->inspector.lane, &write, snapshot);
}

int snapshot_start(Session *session, Incident *incident, const SnapshotCause *cause,
                   SnapshotDone *done, void *context) {
    static const JobType copy = {0, copy_prepare, copy_run, copy_finish};
    _cleanup_free_ Snapshot *snapshot = malloc(sizeof(*snapshot));
    if (!snapshot)
        return -ENOMEM;

    *snapshot = (Snapshot){session,
                           incident,
                           .done = done,
                           context,
                           &session->threads.open,
                           session_visit(session),
                           session->sessions->store};
    if (schema_copy(&cause_schema, cause, &snapshot->cause) < 0 ||
        incident_add(incident, session->tracee.owner.uid) < 0) {
        schema_clear(&cause_schema, &snapshot->cause);
        return -ENOMEM;
    }

    snapshot->after_exit = session->exit_ns > 0;
    session_ref(session)->snapshots_since_exit += snapshot->after_exit;
    lane_submit(&session->threads.lane, &copy, TAKE_PTR(snapshot));
    return 0;
}
