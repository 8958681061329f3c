#include "daemon/session/recording.h"

#include "common/text.h"
#include "daemon/session/follow.h"
#include "daemon/session/trail-threads.h"
#include "proto/perf-record.h"

void capture_clear(Capture *capture) {
    manifest_clear(&capture->manifest);
    histories_clear(&capture->histories);
    array_clear(&capture->sideband);
    trail_copy_clear(&capture->trail);
    charge_release(&capture->memory);
}

static uint64_t complete_from(const History *history, Stream stream) {
    if (!history->wrapped[stream])
        return history->start_ns;
    return history_first_time(history, stream) ?: history->end_ns;
}

static uint64_t asleep_time(const Buffer *asleep) {
    Cursor cursor = cursor_over(buffer_bytes(asleep));
    PerfRecord record;
    PerfOrigin origin = {0};

    if (perf_record_next(&cursor, &record) > 0)
        perf_record_origin(&record, &origin);
    return origin.time;
}

/* Where the thread slept at first counts only if no sample says more, and none has been lost. */
static int join_waits(const History *history, const Buffer *asleep_now, Buffer *waits) {
    const Buffer *sampled = &history->streams[STREAM_WAITS];
    bool asleep_first =
        !history->wrapped[STREAM_WAITS] &&
        asleep_time(&history->asleep) < (history_first_time(history, STREAM_WAITS) ?: UINT64_MAX);

    if (asleep_first && buffer_append(waits, history->asleep.items, history->asleep.count) < 0)
        return -ENOMEM;
    if (buffer_append(waits, sampled->items, sampled->count) < 0)
        return -ENOMEM;
    if (!asleep_now || asleep_now->count == 0)
        return 0;
    if (buffer_append(waits, asleep_now->items, asleep_now->count) < 0)
        return -ENOMEM;

    /* The thread has slept on since the rings froze, so it stands for then. A record's time is
     * last.
     */
    memcpy(waits->items + waits->count - sizeof(uint64_t), &history->end_ns, sizeof(uint64_t));
    return 0;
}

static int add_stream(Draft *draft, const char *directory, const char *name, Bytes bytes,
                      Error *error) {
    _cleanup_free_ char *path = text_format("%s/%s", directory, name);

    return path ? draft_add_file(draft, path, bytes, error) : error_oom(error);
}

static int add_thread_directory(Draft *draft, pid_t tid, char **ret, Error *error) {
    for (unsigned number = 1;; number++) {
        _cleanup_free_ char *path = number == 1
                                        ? text_format(THREADS_DIRECTORY "/%d", tid)
                                        : text_format(THREADS_DIRECTORY "/%d.%u", tid, number);

        int r = path ? draft_add_directory(draft, path, error) : error_oom(error);
        if (r >= 0)
            *ret = TAKE_PTR(path);
        if (r != -EEXIST)
            return r;
    }
}

/* A thread has several parts only across an exec. */
static int add_trail(Draft *draft, ManifestThread *thread, TrailParts parts, Error *error) {
    _cleanup_(array_clear) Buffer joined = {0};
    const char *last_name = parts.items[parts.count - 1].name.text;

    /* A brief thread may have named itself before the daemon listened. */
    if (*last_name && text_assign(&thread->name, last_name) < 0)
        return error_oom(error);

    thread->start_ns = MIN(thread->start_ns, parts.items[0].first_ns);
    if (parts.count == 1)
        return add_stream(draft, thread->directory, TRAIL_FILE, parts.items[0].events, error);

    ARRAY_FOREACH(part, &parts)
        if (buffer_append(&joined, part->events.data, part->events.size) < 0)
            return error_oom(error);
    return add_stream(draft, thread->directory, TRAIL_FILE, buffer_bytes(&joined), error);
}

static int add_thread(Draft *draft, const History *history, TrailParts trail,
                      const Inspection *inspection, Error *error) {
    const Engines *engines = &inspection->session->engines;
    Manifest *manifest = draft->manifest;
    _cleanup_(array_clear) Buffer waits = {0};

    if (ARRAY_PUSH(&manifest->threads,
                   (ManifestThread){
                       .tid = history->tid,
                       .start_ns = history->start_ns,
                       .end_ns = history->end_ns,
                       .switches_from_ns = complete_from(history, STREAM_SWITCHES),
                   }) < 0)
        return error_oom(error);

    ManifestThread *thread = &manifest->threads.items[manifest->threads.count - 1];
    if (text_assign(&thread->name, history->name.text) < 0)
        return error_oom(error);

    int r = add_thread_directory(draft, history->tid, &thread->directory, error);
    if (r >= 0 && engines_include(engines, &pt_engine))
        r = add_stream(draft, thread->directory, PT_FILE,
                       buffer_bytes(&history->streams[STREAM_PT]), error);
    if (r >= 0 && trail.count > 0)
        r = add_trail(draft, thread, trail, error);
    if (r < 0 || !engines_include(engines, &sample_engine))
        return r;

    bool alive = history->end_ns == manifest->frozen_at.ns;
    if (join_waits(history, alive ? inspection_sleeper(inspection, history->tid) : NULL, &waits) <
        0)
        return error_oom(error);

    thread->samples_from_ns = complete_from(history, STREAM_SAMPLES);
    thread->waits_from_ns = complete_from(history, STREAM_WAITS);
    r = add_stream(draft, thread->directory, SAMPLES_FILE,
                   buffer_bytes(&history->streams[STREAM_SAMPLES]), error);
    return r < 0 ? r
                 : add_stream(draft, thread->directory, WAITS_FILE, buffer_bytes(&waits), error);
}

/* Only a decoder can tell the time of a wrapped PT ring's first byte. */
static uint64_t covered_ns(const Capture *capture, const TrailParts *trail, bool sampled) {
    uint64_t start = UINT64_MAX, wrapped_from = 0, end = 0;

    ARRAY_FOREACH(item, &capture->histories) {
        const History *history = *item;

        if (!sampled && history->wrapped[STREAM_PT])
            return 0;
        if (history->wrapped[STREAM_SAMPLES])
            wrapped_from = MAX(wrapped_from, complete_from(history, STREAM_SAMPLES));
        start = MIN(start, history->start_ns);
        end = MAX(end, history->end_ns);
    }
    ARRAY_FOREACH(part, trail)
        if (!sampled && part->wrapped)
            wrapped_from = MAX(wrapped_from, part->first_ns);
    start = MAX(start, wrapped_from);
    return end > start ? end - start : 0;
}

static void add_notes(Capture *capture, const Session *session) {
    Manifest *manifest = &capture->manifest;
    uint64_t running_ns = 0, pt_bytes = 0;
    size_t shrunk = 0;

    ARRAY_FOREACH(history, &capture->histories) {
        running_ns += (*history)->running_ns;
        pt_bytes += (*history)->streams[STREAM_PT].count;
        shrunk += (*history)->shrunk;
    }
    if (shrunk > 0)
        strings_add(
            &manifest->notes,
            "%zu of the threads have smaller rings, as the limits on locked memory (max-ring-memory, RLIMIT_MEMLOCK) allow no more",
            shrunk);
    if (engines_include(&session->engines, &pt_engine) && pt_bytes == 0)
        pt_explain_empty_rings(running_ns, manifest->pt.filters.count > 0, &manifest->notes);
    if (engines_include(&session->engines, &pt_engine) && session->request.filter &&
        manifest->pt.filters.count == 0)
        strings_add(&manifest->notes, "--filter %s was not mapped, so everything was traced",
                    session->request.filter);

    note_skipped_threads(&manifest->gaps, &manifest->notes);
    ARRAY_FOREACH(gap, &manifest->gaps)
        if (gap->kind != GAP_PT_PAUSED && !(gap->kind == GAP_THREAD_MISSED && gap->tid) &&
            !strings_contain(&manifest->notes, gap->cause))
            strings_add(&manifest->notes, "%s", gap->cause);
    ARRAY_FOREACH(mapping, &manifest->mappings) {
        _cleanup_free_ char *note = mapping->missing ? text_format("%s is not in the recording: %s",
                                                                   mapping->path, mapping->missing)
                                                     : NULL;

        if (note && !strings_contain(&manifest->notes, note))
            strings_add(&manifest->notes, "%s", note);
    }
}

static int compare_histories(const void *a, const void *b) {
    const History *left = *(History *const *)a, *right = *(History *const *)b;

    return COMPARE(left->tid, right->tid) ?: COMPARE(left->start_ns, right->start_ns);
}

static int add_threads(Draft *draft, Capture *capture, const TrailParts *trail,
                       const Inspection *inspection, Error *error) {
    int r = draft_add_directory(draft, THREADS_DIRECTORY, error);

    ARRAY_SORT(&capture->histories, compare_histories);
    for (size_t i = 0; r >= 0 && i < capture->histories.count; i++) {
        const History *history = capture->histories.items[i];
        const Buffer *switches = &history->streams[STREAM_SWITCHES];

        r = add_thread(draft, history, trail_parts_of(trail, history), inspection, error);
        if (r >= 0 && buffer_append(&capture->sideband, switches->items, switches->count) < 0)
            r = error_oom(error);
    }
    if (r >= 0 && capture->trail.names.count > 0)
        r = draft_add_file(draft, TRAIL_NAMES_FILE, buffer_bytes(&capture->trail.names), error);
    return r < 0 ? r
                 : draft_add_file(draft, SIDEBAND_FILE, buffer_bytes(&capture->sideband), error);
}

static int add_code(Draft *draft, const Inspection *inspection, Error *error) {
    Session *session = inspection->session;
    Worker *worker = inspection->worker;

    int r = code_map_add_to_draft(&session->code, worker, draft, error);
    if (r >= 0 && engines_include(&session->engines, &pt_engine))
        r = jit_code_add_to_draft(&session->jit_code, &session->code, &inspection->scanned, worker,
                                  draft, error);
    if (r < 0)
        return r;
    return perf_map_add_to_draft(&session->perf_map_home, &session->target, worker, draft, error);
}

int recording_write(Capture *capture, const Inspection *inspection, RecordingInfo *ret,
                    Error *error) {
    Session *session = inspection->session;
    _cleanup_(draft_clear) Draft draft = DRAFT_NONE;
    _cleanup_(array_clear) TrailParts trail = {0};
    _cleanup_free_ char *path = NULL;

    if (trail_threads_split(capture, &trail) < 0)
        return error_oom(error);

    int r = draft_begin(session->sessions->store, session->owner.uid, &capture->manifest, &draft,
                        error);
    if (r >= 0)
        r = add_threads(&draft, capture, &trail, inspection, error);
    if (r >= 0)
        r = add_code(&draft, inspection, error);
    if (r < 0)
        return r;

    capture->manifest.covered_ns =
        covered_ns(capture, &trail, engines_include(&session->engines, &sample_engine));
    add_notes(capture, session);
    r = draft_commit(&draft, &path, error);
    if (r < 0)
        return r;
    return recording_info_from_manifest(&capture->manifest, path, ret) < 0 ? error_oom(error) : 0;
}
