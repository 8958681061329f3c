#include "daemon/session/recording.h"

#include "common/text.h"
#include "daemon/session/follow.h"

static int compare_history_threads(const void *a, const void *b) {
    const HistoryThread *left = a, *right = b;

    return COMPARE(left->tid, right->tid) ?: COMPARE(left->start_ns, right->start_ns);
}

static int compare_threads(const void *a, const void *b) {
    const ThreadCopy *left = *(ThreadCopy *const *)a, *right = *(ThreadCopy *const *)b;

    return COMPARE(left->tid, right->tid) ?: COMPARE(left->start_ns, right->start_ns);
}

static bool overlap(const HistoryThread *thread, const ThreadCopy *copy) {
    return thread->start_ns <= copy->end_ns && copy->start_ns <= thread->end_ns;
}

static bool has_copy(const ThreadCopies *sorted, const HistoryThread *thread) {
    size_t low = 0;

    for (size_t high = sorted->count; low < high;)
        if (sorted->items[(low + high) / 2]->tid < thread->tid)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    for (; low < sorted->count && sorted->items[low]->tid == thread->tid; low++)
        if (overlap(thread, sorted->items[low]))
            return true;
    return false;
}

/* Gives the capture each thread that has a history but no rings. Sorts `history`. */
static int merge_history(Capture *capture, HistoryThreads *history) {
    size_t with_rings = capture->threads.count;

    ARRAY_SORT(history, compare_history_threads);
    ARRAY_SORT(&capture->threads, compare_threads);
    capture->history_from_ns = capture->frozen_at.ns;
    ARRAY_FOREACH(thread, history) {
        ThreadCopy copy = {
            .tid = thread->tid, thread->inner_tid, .start_ns = thread->start_ns, thread->end_ns};

        memcpy(copy.name.text, thread->name, sizeof(thread->name));
        capture->history_from_ns = MIN(capture->history_from_ns, thread->start_ns);
        if (!has_copy(&(ThreadCopies){capture->threads.items, with_rings}, thread) &&
            !thread_copies_add(&capture->threads, &copy))
            return -ENOMEM;
    }
    return 0;
}

/* Since when the history has the thread. The latest match wins, as an exec ends the one before. */
static uint64_t history_from_ns(const HistoryThreads *sorted, const ThreadCopy *copy) {
    for (size_t n = ARRAY_COUNT_UP_TO(sorted, tid, copy->tid);
         n > 0 && sorted->items[n - 1].tid == copy->tid; n--)
        if (overlap(&sorted->items[n - 1], copy))
            return sorted->items[n - 1].start_ns;
    return copy->end_ns;
}

/* `repeats` is how many earlier threads had its tid. */
static int add_thread(Draft *draft, const Capture *capture, const ThreadCopy *copy,
                      unsigned repeats, uint64_t from_ns, const Tracee *tracee, Error *error) {
    Manifest *manifest = draft->manifest;
    uint64_t samples_from_ns = manifest->sample.frequency ? from_ns : 0;

    if (ARRAY_PUSH(&manifest->threads,
                   (ManifestThread){copy->tid, .start_ns = MIN(copy->start_ns, from_ns),
                                    copy->end_ns, samples_from_ns, from_ns, from_ns}) < 0)
        return error_oom(error);

    ManifestThread *thread = &manifest->threads.items[manifest->threads.count - 1];
    thread->directory = repeats ? text_format(THREADS_DIRECTORY "/%d.%u", copy->tid, repeats + 1)
                                : text_format(THREADS_DIRECTORY "/%d", copy->tid);
    if (!thread->directory || text_assign(&thread->name, copy->name.text) < 0)
        return error_oom(error);

    int r = 0;
    ENGINES_WITH(write_thread, engine, tracee)
        r = r < 0 ? r : engine->type->write_thread(engine, capture, copy, thread, draft, error);
    return r;
}

static int add_threads(Draft *draft, Capture *capture, const HistoryThreads *history,
                       const Tracee *tracee, Error *error) {
    unsigned repeats = 0;

    ARRAY_SORT(&capture->threads, compare_threads);
    int r = draft_add_directory(draft, THREADS_DIRECTORY, error);
    for (size_t i = 0; r >= 0 && i < capture->threads.count; i++) {
        const ThreadCopy *copy = capture->threads.items[i];

        repeats = i > 0 && capture->threads.items[i - 1]->tid == copy->tid ? repeats + 1 : 0;
        r = add_thread(draft, capture, copy, repeats, history_from_ns(history, copy), tracee,
                       error);
    }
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
    uint64_t from_ns = MIN(capture->freezing_ns, history_status(tracee->history).whole_from_ns);

    ARRAY_FOREACH(engine, &tracee->engines)
        if (!(*engine)->type->in_history)
            from_ns =
                MIN(from_ns,
                    (*engine)->type->kept_from ? (*engine)->type->kept_from(*engine, capture) : 0);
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

/* The code comes first, as the history worker unwinds by the store's copies of the binaries. */
static int add_files(Draft *draft, Capture *capture, Visit *visit, Error *error) {
    const Tracee *tracee = visit->tracee;
    _cleanup_(array_clear) HistoryThreads history = {0};

    int r = code_map_add_to_draft(&visit->code->map, visit->worker, draft, error)
                ?: history_add_to_draft(tracee->history, visit, capture->frozen_at.ns, draft,
                                        &history, error);
    if (r >= 0 && merge_history(capture, &history) < 0)
        return error_oom(error);
    ENGINES_WITH(complete, engine, tracee)
        r = r < 0 ? r : engine->type->complete(engine, capture, visit, error);
    if (r >= 0)
        r = add_threads(draft, capture, &history, tracee, error);
    if (r >= 0)
        r = draft_add_file(draft, SIDEBAND_FILE, buffer_bytes(&capture->sideband), error);
    ENGINES_WITH(write, engine, tracee)
        r = r < 0 ? r : engine->type->write(engine, capture, visit, draft, error);
    return r < 0 ? r
                 : perf_map_add_to_draft(&visit->code->perf_map_home, &tracee->target,
                                         visit->worker, draft, error);
}

int recording_write(const Store *store, Capture *capture, Manifest *manifest, Visit *visit,
                    RecordingInfo *ret, Error *error) {
    _cleanup_(draft_clear) Draft draft = DRAFT_NONE;
    _cleanup_free_ char *path = NULL;

    visit_release_code(visit, kept_from_ns(capture, visit->tracee));
    int r = draft_begin(store, visit->tracee->owner.uid, manifest, &draft, error);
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
