/* A history's part in a recording. It goes on recording meanwhile, and the worker cuts it to fit.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/history/domain.h"

/* The file is smaller than the history in memory, but that can be over its budget for a moment. */
#define SPARE_FILE_BYTES (16 * MIB)

typedef struct Taking {
    History *history;
    Visit *visit;
    uint64_t frozen_ns;
    Tids tids;
    uint64_t listed_ns;
    uint64_t restarted_ns;
    int fd;
    uint64_t room;
    HistoryReply reply;
    Attachment threads;
} Taking;

static void taking_clear(Taking *taking) {
    array_clear(&taking->tids);
    closep(&taking->fd);
    attachment_clear(&taking->threads);
}

static int make_file(Taking *taking, Error *error) {
    taking->room = taking->history->settings.memory_bytes + SPARE_FILE_BYTES;
    taking->fd = memfd_create("history", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (taking->fd < 0 || ftruncate(taking->fd, (off_t)taking->room) < 0 ||
        fcntl(taking->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return error_set_errno(error, negative_errno(), "cannot get memory for a snapshot");
    return 0;
}

static ThreadStatus status_of(const Taking *taking, pid_t tid, bool is_asleep) {
    const History *history = taking->history;
    ThreadStatus status = {{tid, .start_ns = taking->listed_ns}};

    /* Before the hooks are asked. If they then hold nothing, the thread has not changed its state.
     */
    status.guess = is_asleep || target_thread_state(&history->tracee->target, tid) != 'R'
                       ? GUESS_ASLEEP
                       : GUESS_RUNNING;
    if (history->hooked) {
        status.hooked = hooks_read_thread(history->domain->histories->hooks, history->hooked, tid);
        status.guess = history->hooked->missed_threads > 0 ? GUESS_UNKNOWN : status.guess;
    }
    return status;
}

static int list_statuses(const Taking *taking, const Buffer *sleepers, Buffer *out) {
    const Sleeper *sleeper = (const Sleeper *)sleepers->items;

    for (size_t i = 0; i < taking->tids.count; i++) {
        ThreadStatus status =
            status_of(taking, taking->tids.items[i], sleeper && sleeper[i].ip != 0);

        if (buffer_append(out, &status, sizeof(status)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int send_code_and_sleepers(const Taking *taking, const Sleepers *sleepers,
                                  Attachment *objects, Error *error) {
    DOMAIN_CALL_SCOPE(taking->history->domain);
    GoroutineLook look = {.listing = SIGHTING_AT_SNAPSHOT};

    int r = history_send_code(taking->history, &taking->visit->code->map, taking->frozen_ns, error)
                ?: sleepers_send(taking->history, sleepers, objects, error);
    return r < 0 ? r : goroutines_send_look(taking->history, look, sleepers->threads.fd, error);
}

static int send_names(History *history, Attachment *objects, Error *error) {
    SleeperObjects wanted = {(SleeperObject *)objects->bytes.items,
                             objects->bytes.count / sizeof(SleeperObject)};

    if (wanted.count == 0)
        return 0;
    descriptors_name(&history->tracee->target, &wanted);
    if (sleepers_check_right(history->tracee, error) < 0)
        return 0;

    DOMAIN_CALL_SCOPE(history->domain);
    return history_ensure_known(history, error)
               ?: call_name_waited_objects(history->domain->worker, &history->settings.session,
                                           (Attachment){-1, objects->bytes}, NULL, NULL, error);
}

static int fetch_file(Taking *taking, const Buffer *statuses, Error *error) {
    History *history = taking->history;
    DOMAIN_CALL_SCOPE(history->domain);

    int r = history_ensure_known(history, error);
    HistoryRequest request = {history->settings.session, taking->frozen_ns, taking->listed_ns,
                              clock_ns(RECORDING_CLOCK)};
    taking->restarted_ns = history->restarted_ns;
    return r
               ?: call_take_history(history->domain->worker, &request,
                                    (Attachment){taking->fd, *statuses}, &taking->reply,
                                    &taking->threads, error);
}

/* Returns 1 if only the history worker has failed. */
static int take(Taking *taking, Error *error) {
    _cleanup_(sleepers_clear) Sleepers sleepers = {.threads = NO_ATTACHMENT};
    _cleanup_(attachment_clear) Attachment objects = NO_ATTACHMENT;
    _cleanup_(array_clear) Buffer statuses = {0};

    taking->listed_ns = clock_ns(RECORDING_CLOCK);
    int r = history_list_threads(taking->history, &taking->tids, error)
                ?: sleepers_find(taking->history, &taking->tids, &sleepers, error)
                ?: make_file(taking, error);
    if (r < 0)
        return r;
    if (send_code_and_sleepers(taking, &sleepers, &objects, error) < 0 ||
        send_names(taking->history, &objects, error) < 0)
        return 1;

    /* The descriptor would have outlasted a change of rights. */
    if (taking->tids.count > 0 && (r = visit_authorise(taking->visit, error)) < 0)
        return r;
    if (list_statuses(taking, &sleepers.threads.bytes, &statuses) < 0)
        return error_oom(error);
    if (fetch_file(taking, &statuses, error) < 0)
        return 1;
    return taking->reply.file_bytes > taking->room
               ? error_set(error, 1, "it claims more than it can have written")
               : 0;
}

static int add_file(const Taking *taking, Draft *draft, Error *error) {
    _cleanup_(charge_release) Charge memory = worker_memory_charge(taking->visit->worker);
    _cleanup_(unmap_file) Bytes file = {0};

    int r = charge_add(&memory, taking->reply.file_bytes, error);
    if (r >= 0 && (r = map_file(taking->fd, &file)) < 0)
        return error_set_errno(error, r, "cannot map the history");
    return r
               ?: draft_add_file(draft, HISTORY_FILE, (Bytes){file.data, taking->reply.file_bytes},
                                 error);
}

static int add_gap(Manifest *manifest, GapKind kind, Tally when, char *cause) {
    if (cause &&
        ARRAY_PUSH(&manifest->gaps, (ManifestGap){kind, 0, when.from_ns, when.to_ns, cause}) >= 0)
        return 0;
    free(cause);
    return -ENOMEM;
}

static const char *threads_word(uint64_t count) {
    return count == 1 ? "thread" : "threads";
}

static int add_gaps(const Taking *taking, uint64_t from_ns, Manifest *manifest) {
    const History *history = taking->history;
    const HistoryReply *reply = &taking->reply;
    uint64_t missed = history->hooked ? history->hooked->missed_threads : 0;
    uint64_t restarted_ns = MIN(taking->restarted_ns, taking->frozen_ns);
    int r = 0;

    if (restarted_ns > from_ns)
        r = add_gap(manifest, GAP_HISTORY_LOST, (Tally){1, from_ns, restarted_ns},
                    text_format("the history worker died or hung, so the history before %s is lost",
                                format_utc(manifest->frozen_at.realtime_ns -
                                           (taking->frozen_ns - restarted_ns))
                                    .text));
    if (r >= 0 && reply->losses.count > 0)
        r = add_gap(manifest, GAP_EVENTS_LOST, reply->losses,
                    strdup("events came faster than the history worker took them"));
    if (r >= 0 && reply->dropped_threads.count > 0)
        r = add_gap(manifest, GAP_THREAD_MISSED, reply->dropped_threads,
                    text_format("%" PRIu64 " %s that ended long ago made room for later ones",
                                reply->dropped_threads.count,
                                threads_word(reply->dropped_threads.count)));
    if (r >= 0 && missed > 0)
        r = add_gap(manifest, GAP_THREAD_MISSED, (Tally){1, from_ns, taking->frozen_ns},
                    text_format("%" PRIu64 " %s started past the limit (max-threads, "
                                "max-threads-per-user), and may be missing",
                                missed, threads_word(missed)));
    return r;
}

static void add_note(Manifest *manifest, const RuntimeNote *note) {
    if (*note->text)
        strings_add(&manifest->notes, "%.*s", (int)sizeof(note->text), note->text);
}

/* The worker's word is taken only as far as it makes sense. */
static int read_threads(const Taking *taking, HistoryThreads *ret) {
    Cursor cursor = cursor_over(buffer_bytes(&taking->threads.bytes));

    for (HistoryThread thread; cursor.left >= sizeof(thread);) {
        cursor_read(&cursor, &thread, sizeof(thread));
        thread.name[sizeof(thread.name) - 1] = '\0';
        if (thread.tid > 0 && thread.start_ns <= thread.end_ns &&
            thread.end_ns <= taking->frozen_ns && ARRAY_PUSH(ret, thread) < 0)
            return -ENOMEM;
    }
    return 0;
}

int history_add_to_draft(History *history, Visit *visit, uint64_t frozen_ns, Draft *draft,
                         HistoryThreads *ret, Error *error) {
    _cleanup_(taking_clear)
        Taking taking = {history, visit, frozen_ns, .fd = -1, .threads = NO_ATTACHMENT};
    const HistorySettings *settings = &history->settings;
    uint64_t from_ns =
        MAX(settings->start_ns, history_oldest_ns(settings, history->exit_ns ?: frozen_ns));
    Manifest *manifest = draft->manifest;

    manifest->history = (ManifestHistory){settings->length_ns, settings->memory_bytes,
                                          history->hooked, history_status(history).lost_events};
    if (settings->flags & HISTORY_SAMPLES)
        manifest->sample = history->needs.sample;

    int r = take(&taking, error);
    visit->tracee->revoked |= r == -EACCES;
    if (r < 0)
        return r;
    if (r > 0)
        return add_gap(manifest, GAP_HISTORY_LOST, (Tally){1, from_ns, frozen_ns},
                       text_format("the history is lost, as its worker failed: %s", error->text)) <
                       0
                   ? error_oom(error)
                   : 0;

    death_note_panic(&manifest->death, taking.reply.panic_tid);
    if (taking.reply.detail_from_ns > from_ns)
        manifest->history.detail_from_ns = MIN(taking.reply.detail_from_ns, frozen_ns);
    add_note(manifest, &taking.reply.note);
    add_note(manifest, &taking.reply.goroutine_note);
    if (add_gaps(&taking, from_ns, manifest) < 0 || read_threads(&taking, ret) < 0)
        return error_oom(error);
    return add_file(&taking, draft, error);
}
