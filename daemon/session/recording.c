#include "daemon/session/recording.h"

#include "common/text.h"
#include "daemon/session/follow.h"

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

static int add_thread(Draft *draft, Capture *capture, const ThreadCopy *copy, const Tracee *tracee,
                      Error *error) {
    const Buffer *switches = &copy->rings[SWITCHES_RING].bytes;
    Manifest *manifest = draft->manifest;

    if (buffer_append(&capture->sideband, switches->items, switches->count) < 0 ||
        ARRAY_PUSH(
            &manifest->threads,
            (ManifestThread){copy->tid, .start_ns = copy->start_ns, copy->end_ns,
                             .switches_from_ns = thread_copy_whole_from(copy, SWITCHES_RING)}) < 0)
        return error_oom(error);

    ManifestThread *thread = &manifest->threads.items[manifest->threads.count - 1];
    if (text_assign(&thread->name, copy->name.text) < 0)
        return error_oom(error);

    int r = add_thread_directory(draft, copy->tid, &thread->directory, error);
    ENGINES_WITH(write_thread, engine, tracee)
        r = r < 0 ? r : engine->type->write_thread(engine, capture, copy, thread, draft, error);
    return r;
}

/* By the engine that reaches back furthest in all threads. */
static uint64_t covered_ns(const Capture *capture, const Tracee *tracee) {
    uint64_t start = UINT64_MAX, whole_from = UINT64_MAX, end = 0;

    ARRAY_FOREACH(copy, &capture->threads) {
        start = MIN(start, (*copy)->start_ns);
        end = MAX(end, (*copy)->end_ns);
    }
    ENGINES_WITH(whole_from, engine, tracee) {
        uint64_t from = start;

        ARRAY_FOREACH(copy, &capture->threads)
            from = MAX(from, engine->type->whole_from(engine, capture, *copy));
        whole_from = MIN(whole_from, from);
    }
    return end - MIN(end, whole_from);
}

static uint64_t kept_from_ns(const Capture *capture, const Tracee *tracee) {
    uint64_t from_ns = capture->freezing_ns;

    ARRAY_FOREACH(engine, &tracee->engines)
        ARRAY_FOREACH(copy, &capture->threads)
            from_ns = MIN(from_ns, (*engine)->type->kept_from
                                       ? (*engine)->type->kept_from(*engine, capture, *copy)
                                       : 0);
    return from_ns;
}

static void add_notes(const Capture *capture, Manifest *manifest) {
    size_t shrunk = 0;

    ARRAY_FOREACH(copy, &capture->threads)
        shrunk += (*copy)->shrunk;
    if (shrunk > 0)
        strings_add(
            &manifest->notes,
            "%zu of the threads have smaller rings, as the limits on locked memory (max-ring-memory, RLIMIT_MEMLOCK) allow no more",
            shrunk);
    if (manifest->tsc.resumed_ticks)
        strings_add(&manifest->notes, "the host has been suspended since attach; calls from before "
                                      "that have their true durations, but may be shown too early");
    note_skipped_threads(&manifest->gaps, &manifest->notes);
    ARRAY_FOREACH(gap, &manifest->gaps)
        if (gap_is_loss(gap->kind) && !(gap->kind == GAP_THREAD_MISSED && gap->tid) &&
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

static int compare_threads(const void *a, const void *b) {
    const ThreadCopy *left = *(ThreadCopy *const *)a, *right = *(ThreadCopy *const *)b;

    return COMPARE(left->tid, right->tid) ?: COMPARE(left->start_ns, right->start_ns);
}

static int add_files(Draft *draft, Capture *capture, const Visit *visit, Error *error) {
    const Tracee *tracee = visit->tracee;

    ARRAY_SORT(&capture->threads, compare_threads);
    int r = draft_add_directory(draft, THREADS_DIRECTORY, error);
    for (size_t i = 0; r >= 0 && i < capture->threads.count; i++)
        r = add_thread(draft, capture, capture->threads.items[i], tracee, error);
    if (r >= 0)
        r = draft_add_file(draft, SIDEBAND_FILE, buffer_bytes(&capture->sideband), error);
    if (r >= 0)
        r = code_map_add_to_draft(&visit->code->map, visit->worker, draft, error);
    ENGINES_WITH(write, engine, tracee)
        r = r < 0 ? r : engine->type->write(engine, capture, visit, draft, error);
    return r < 0 ? r
                 : perf_map_add_to_draft(&visit->code->perf_map_home, &tracee->target,
                                         visit->worker, draft, error);
}

int recording_write(const Store *store, Capture *capture, Manifest *manifest, const Visit *visit,
                    RecordingInfo *ret, Error *error) {
    _cleanup_(draft_clear) Draft draft = DRAFT_NONE;
    _cleanup_free_ char *path = NULL;
    int r = 0;

    ENGINES_WITH(complete, engine, visit->tracee)
        r = r < 0 ? r : engine->type->complete(engine, capture, visit, error);
    if (r < 0)
        return r;

    visit_release_code(visit, kept_from_ns(capture, visit->tracee));
    r = draft_begin(store, visit->tracee->owner.uid, manifest, &draft, error);
    if (r >= 0)
        r = add_files(&draft, capture, visit, error);
    if (r < 0)
        return r;

    manifest->covered_ns = covered_ns(capture, visit->tracee);
    add_notes(capture, manifest);
    r = draft_commit(&draft, &path, error);
    if (r < 0)
        return r;
    return recording_info_from_manifest(manifest, path, ret) < 0 ? error_oom(error) : 0;
}
