#include "daemon/session/follow.h"

#include "common/text.h"
#include "daemon/session/inspect.h"
#include "daemon/session/sideband.h"

enum {
    MAX_ROUNDS = 4, /* In one job. A process can start threads without pause. */
    /* Ended threads are kept up to what the process's live threads once held, and this much. */
    SPARE_ENDED_THREADS = 256,
    SPARE_ENDED_BYTES = 32 * 1024 * 1024,
};

static int compare_tids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static bool among(const Tids *sorted, size_t count, pid_t tid) {
    return count > 0 && bsearch(&tid, sorted->items, count, sizeof(tid), compare_tids);
}

static int skip_thread(ThreadScan *scan, pid_t tid, Error *error) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    _cleanup_free_ char *cause = text_format("thread %d is " NOT_RECORDED "%s", tid, error->text);

    if (!cause || ARRAY_PUSH(&scan->skipped,
                             (ManifestGap){GAP_THREAD_MISSED, tid, now, now, TAKE_PTR(cause)}) < 0)
        return error_oom(error);
    return 0;
}

/*
 * Threads that come after attach get what they would have got at attach: together a quarter of the
 * room that is left. Their rings get smaller as they get more, and room is left for other sessions.
 */
static uint64_t fair_share(const ThreadScan *scan) {
    return ring_room_left(scan->tracee->employer.account) / (4 * (scan->known.count + 1)) + 1;
}

static uint64_t engines_share(const ThreadScan *scan) {
    const Tracee *tracee = scan->tracee;

    ARRAY_FOREACH(engine, &tracee->engines)
        if (scan->initial || engine_requested_buffer((*engine)->type, &tracee->request))
            return 0;
    return fair_share(scan);
}

static int open_one(ThreadScan *scan, pid_t tid, Error *error) {
    RingRequest request = {tid, scan->initial && scan->tracee->request.at_exec, scan->may_shrink,
                           scan->tracee->employer.account, engines_share(scan)};
    Thread *thread = NULL;

    if (ARRAY_RESERVE(&scan->opened, 1) < 0 || ARRAY_RESERVE(&scan->known, 1) < 0)
        return error_oom(error);

    int r = thread_open(scan->tracee, &request, fair_share(scan), &thread, error);
    if (r >= 0 &&
        (r = descriptors_check_reserve(scan->known.count > 0 ? RESERVE_LARGE : RESERVE_SMALL,
                                       thread_last_fd(thread), error)) < 0)
        thread_free(thread);
    if (r == -ESRCH)
        return 0;

    /* A process with more threads than the limits allow is recorded in part. */
    bool in_part = r == -EDQUOT && scan->opened.count > 0;
    if (r == -EACCES || (r < 0 && scan->initial && !in_part))
        return r;

    scan->known.items[scan->known.count++] = tid;
    if (r < 0)
        return skip_thread(scan, tid, error);

    scan->opened.items[scan->opened.count++] = thread;
    return 0;
}

int thread_scan_open(ThreadScan *scan, Error *error) {
    _cleanup_(array_clear) Tids tids = {0};
    size_t known = scan->known.count;

    int r = target_list_threads(&scan->tracee->target, &tids);
    if (r < 0)
        return error_set_errno(error, r, "cannot list the threads");

    /* A listing can leave threads out while others exit. */
    ARRAY_FOREACH(birth, &scan->births)
        (void)ARRAY_PUSH(&tids, birth->tid);
    ARRAY_SORT(&tids, compare_tids);
    ARRAY_SORT(&scan->known, compare_tids);
    for (size_t i = 0; r >= 0 && i < tids.count; i++)
        if (!among(&scan->known, known, tids.items[i]) &&
            (i == 0 || tids.items[i] != tids.items[i - 1]))
            r = open_one(scan, tids.items[i], error);
    ARRAY_SORT(&scan->known, compare_tids);
    return r;
}

static void enable_opened(ThreadScan *scan) {
    for (; scan->enabled < scan->opened.count; scan->enabled++)
        thread_start(scan->opened.items[scan->enabled],
                     scan->initial && scan->tracee->request.at_exec);
}

int thread_scan_settle(ThreadScan *scan, Error *error) {
    int r = 0;

    enable_opened(scan);
    for (int round = 0; !scan->settled && round < MAX_ROUNDS; round++) {
        r = thread_scan_open(scan, error);
        scan->settled = r < 0 || scan->enabled == scan->opened.count;
        if (r >= 0)
            enable_opened(scan);
    }
    return r;
}

void note_skipped_threads(const ManifestGaps *gaps, Strings *notes) {
    const char *cause = NULL;
    size_t count = 0;

    ARRAY_FOREACH(gap, gaps)
        if (gap->kind == GAP_THREAD_MISSED && gap->tid) {
            cause = gap->cause;
            count++;
        }
    if (count == 1)
        strings_add(notes, "%s", cause);
    else if (count > 1)
        strings_add(notes, "%zu threads are %s", count, strstr(cause, NOT_RECORDED) ?: cause);
}

void thread_scan_clear(ThreadScan *scan) {
    threads_clear(&scan->opened);
    array_clear(&scan->known);
    array_clear(&scan->births);
    ARRAY_FOREACH(gap, &scan->skipped)
        manifest_gap_clear(gap);
    array_clear(&scan->skipped);
    scan->enabled = 0;
}

/* Removes the gap that says that a thread is not recorded, if there is one. */
static bool forget_skip(Session *session, pid_t tid) {
    ARRAY_FOREACH(gap, &session->gaps)
        if (gap->kind == GAP_THREAD_MISSED && gap->tid == tid) {
            manifest_gap_clear(gap);
            ARRAY_REMOVE(&session->gaps, (size_t)(gap - session->gaps.items), 1);
            return true;
        }
    return false;
}

void thread_scan_hand_over(ThreadScan *scan, Session *session) {
    if (!scan->settled)
        follow_soon(session);
    ARRAY_FOREACH(thread, &scan->opened)
        forget_skip(session, (*thread)->tid);
    ARRAY_FOREACH(gap, &scan->skipped) {
        if (!forget_skip(session, gap->tid) && gap == scan->skipped.items)
            log_about(&session->tracee.subject, LOG_WARNING, "%s", gap->cause);
        session_add_gap(session, *gap);
        (void)ARRAY_PUSH(&session->threads.skipped, gap->tid);
    }
    if (ARRAY_RESERVE(&session->threads.open, scan->opened.count) < 0)
        return;

    ARRAY_FOREACH(thread, &scan->opened) {
        (*thread)->session = session;
        session->threads.open.items[session->threads.open.count++] = *thread;
    }
    ARRAY_FOREACH(thread, &scan->opened) {
        if (sideband_watch(*thread) < 0)
            log_about(&session->tracee.subject, LOG_WARNING,
                      "cannot watch thread %d; its sideband is read only at snapshots",
                      (*thread)->tid);
    }
    scan->opened.count = 0;
    session->threads.most_open = MAX(session->threads.most_open, session->threads.open.count);
}

typedef struct Follow {
    Session *session;
    ThreadScan scan;
    const Threads *to_tune; /* Or NULL. */
    Threads ended;
    size_t ended_count;
    Capture capture; /* Of `ended`. */
    bool prepared;
} Follow;

static void follow_prepare(void *state) {
    Follow *follow = state;
    Session *session = follow->session;
    Tids *known = &follow->scan.known;
    size_t kept = 0;

    sideband_drain_all(session);
    session->threads.scan_queued = false;
    follow->to_tune = TAKE(session->threads.need_tuning, false) ? &session->threads.open : NULL;
    follow->scan.births = TAKE_STRUCT(session->threads.births);

    follow->prepared =
        ARRAY_RESERVE(known, session->threads.open.count + session->threads.skipped.count) >= 0 &&
        ARRAY_RESERVE(&follow->ended, session->threads.open.count) >= 0;
    if (!follow->prepared)
        return;

    ARRAY_FOREACH(thread, &session->threads.open) {
        if ((*thread)->end_ns) {
            sideband_unwatch(*thread);
            follow->ended.items[follow->ended.count++] = *thread;
        } else {
            known->items[known->count++] = (*thread)->tid;
            session->threads.open.items[kept++] = *thread;
        }
    }
    session->threads.open.count = kept;

    /* A thread that ends frees what another may have lacked. */
    follow->ended_count = follow->ended.count;
    if (follow->ended_count > 0)
        session->threads.skipped.count = 0;
    ARRAY_FOREACH(tid, &session->threads.skipped)
        known->items[known->count++] = *tid;
}

/* What an ended thread's rings hold moves to ordinary memory, where it usually takes far less. */
static void copy_ended(Follow *follow) {
    ThreadCopies *copies = &follow->capture.threads;
    Error ignored;

    if (threads_capture(&follow->ended, follow->scan.tracee, &(Engines){0}, false, &follow->capture,
                        &ignored) < 0)
        thread_copies_clear(copies);
    for (size_t i = 0; i < copies->count; i++)
        thread_complete_copy(follow->ended.items[i], copies->items[i]);
    threads_clear(&follow->ended);
}

static void tune(const Tracee *tracee, const Threads *threads) {
    Error error;

    ENGINES_WITH(tune_thread, engine, tracee)
        ARRAY_FOREACH(thread, threads)
            if (engine->type->tune_thread(engine, (*thread)->rings + engine->first_ring, &error) <
                0)
                log_about(&tracee->subject, LOG_WARNING, "%s", error.text);
}

static int follow_run(void *state, Error *error) {
    Follow *follow = state;

    follow->scan.settled = !follow->prepared;
    if (!follow->prepared)
        return error_oom(error);

    /* First, as after some execs the same thread is taken up again, and may get only one event. */
    copy_ended(follow);
    if (follow->to_tune)
        tune(follow->scan.tracee, follow->to_tune);

    int r = thread_scan_settle(&follow->scan, error);
    if (r == -EACCES)
        follow->scan.tracee->revoked = true;
    return r;
}

static bool was_recorded(const Follow *follow, pid_t tid) {
    ARRAY_FOREACH(copy, &follow->capture.threads)
        if ((*copy)->tid == tid)
            return true;
    return among(&follow->scan.known, follow->scan.known.count, tid);
}

/* The copy counts as ring memory, of which the thread has just given up more. */
static bool keep_ended(Session *session, ThreadCopy *copy) {
    Error ignored;

    copy->charge = charge_of(session->tracee.employer.account, RESOURCE_RING_MEMORY);
    return charge_add(&copy->charge, thread_copy_bytes(copy), &ignored) >= 0 &&
           ARRAY_PUSH(&session->threads.ended, copy) >= 0;
}

/* When a process dies, all its threads end at once, and none of those may be dropped. */
static void evict_ended(Session *session) {
    size_t count = 0, bytes = 0, keep = session->threads.ended.count;

    for (; keep > 0; keep--, count++) {
        if (count >= session->threads.most_open)
            bytes += thread_copy_bytes(session->threads.ended.items[keep - 1]);
        if (count >= session->threads.most_open + SPARE_ENDED_THREADS || bytes > SPARE_ENDED_BYTES)
            break;
    }
    for (size_t i = 0; i < keep; i++) {
        ThreadCopy *copy = session->threads.ended.items[i];

        tally_add(&session->threads.evicted, copy->start_ns, copy->end_ns);
        thread_copy_unref(copy);
    }
    ARRAY_REMOVE(&session->threads.ended, 0, keep);
}

static void keep_all_ended(Follow *follow, uint64_t now_ns) {
    Session *session = follow->session;

    ARRAY_FOREACH(copy, &follow->capture.threads)
        if (keep_ended(session, *copy))
            *copy = NULL;
        else
            tally_add(&session->threads.evicted, (*copy)->start_ns, (*copy)->end_ns);
    for (size_t lost = follow->capture.threads.count; lost < follow->ended_count; lost++)
        tally_add(&session->threads.evicted, now_ns, now_ns);
    evict_ended(session);
}

bool follow_has_lost_track(const Session *session) {
    return session->tracee.has_thread_rings && session->threads.open.count == 0 &&
           session->threads.skipped.count == 0 && !target_has_exited(&session->tracee.target);
}

static void follow_finish(void *state, int result, const Error *error) {
    Follow *follow = state;
    Session *session = follow->session;
    uint64_t unseen_from_ns = clock_ns(RECORDING_CLOCK);
    bool took_threads = follow->scan.opened.count > 0;

    ARRAY_FOREACH(birth, &follow->scan.births) {
        unseen_from_ns = MIN(unseen_from_ns, birth->time_ns);
        if (!was_recorded(follow, birth->tid))
            tally_add(&session->threads.too_brief, birth->time_ns, birth->time_ns);
    }
    if (engines_have_rings(&session->tracee.engines))
        keep_all_ended(follow, unseen_from_ns);

    ARRAY_FOREACH(thread, &follow->scan.opened)
        (*thread)->wants_look = (*thread)->feed;
    thread_scan_hand_over(&follow->scan, session);

    /* Before it was taken up, a new thread may have mapped code, gone to sleep, or asked for a
     * snapshot. */
    if (took_threads || follow->scan.births.count > 0 || follow_has_lost_track(session)) {
        inspect_soon(session, unseen_from_ns);
        NOTIFY(session->sessions, thread, session);
    }
    if (result < 0)
        session_take_failure(session, "", error);

    thread_scan_clear(&follow->scan);
    array_clear(&follow->ended);
    thread_copies_clear(&follow->capture.threads);
    session_unref(session);
}

void follow_soon(Session *session) {
    static const JobType type = {sizeof(Follow), follow_prepare, follow_run, follow_finish};

    if (session->phase != PHASE_ENDED && session->tracee.has_thread_rings &&
        !TAKE(session->threads.scan_queued, true))
        lane_submit(&session->threads.lane, &type,
                    &(Follow){session_ref(session),
                              {&session->tracee, .may_shrink = true, .settled = true}});
}
