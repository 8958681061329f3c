#include "daemon/session/follow.h"

#include "common/text.h"
#include "daemon/session/inspect.h"
#include "daemon/session/sideband.h"

enum {
    MAX_ROUNDS = 4, /* In one job. A process can start threads without pause. */
    /* Ended threads are kept up to what the process's live threads once held, and this much. */
    SPARE_RETIRED_THREADS = 256,
    SPARE_RETIRED_BYTES = 32 * 1024 * 1024,
};

static int compare_tids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static bool among(const Tids *sorted, size_t count, pid_t tid) {
    return count > 0 && bsearch(&tid, sorted->items, count, sizeof(tid), compare_tids);
}

static int skip_thread(Intake *intake, pid_t tid, Error *error) {
    uint64_t now = clock_ns(RECORDING_CLOCK);
    _cleanup_free_ char *cause = text_format("thread %d is " NOT_RECORDED "%s", tid, error->text);

    if (!cause || ARRAY_PUSH(&intake->skipped,
                             (ManifestGap){GAP_THREAD_MISSED, tid, now, now, TAKE_PTR(cause)}) < 0)
        return error_oom(error);
    return 0;
}

static int open_one(Intake *intake, pid_t tid, Error *error) {
    RingRequest request = {tid, intake->initial && intake->session->request.at_exec,
                           intake->may_shrink, intake->session->account};
    Thread *thread = NULL;

    if (ARRAY_RESERVE(&intake->opened, 1) < 0 || ARRAY_RESERVE(&intake->known, 1) < 0)
        return error_oom(error);

    int r = thread_open(intake->session, &request, &thread, error);
    if (r == -ESRCH)
        return 0;

    /* A process with more threads than the limits allow is recorded in part. */
    bool in_part = r == -EDQUOT && intake->opened.count > 0;
    if (r == -EACCES || (r < 0 && intake->initial && !in_part))
        return r;

    intake->known.items[intake->known.count++] = tid;
    if (r < 0)
        return skip_thread(intake, tid, error);

    intake->opened.items[intake->opened.count++] = thread;
    return 0;
}

int intake_open(Intake *intake, Error *error) {
    _cleanup_(array_clear) Tids tids = {0};
    size_t known = intake->known.count;

    int r = target_list_threads(&intake->session->target, &tids);
    if (r < 0)
        return error_set_errno(error, r, "cannot list the threads");

    /* A listing can leave threads out while others exit. */
    ARRAY_FOREACH(birth, &intake->births)
        (void)ARRAY_PUSH(&tids, birth->tid);
    ARRAY_SORT(&tids, compare_tids);
    ARRAY_SORT(&intake->known, compare_tids);
    for (size_t i = 0; r >= 0 && i < tids.count; i++)
        if (!among(&intake->known, known, tids.items[i]) &&
            (i == 0 || tids.items[i] != tids.items[i - 1]))
            r = open_one(intake, tids.items[i], error);
    ARRAY_SORT(&intake->known, compare_tids);
    return r;
}

static int enable_opened(Intake *intake, Error *error) {
    for (; intake->enabled < intake->opened.count; intake->enabled++) {
        Thread *thread = intake->opened.items[intake->enabled];

        if (intake->filter.count > 0) {
            int r = pt_set_filter(&thread->rings[STREAM_PT], &intake->filter, error);
            if (r < 0 && intake->initial)
                return r;
        }
        if (!intake->initial || !intake->session->request.at_exec)
            thread_enable(thread);
    }
    return 0;
}

int intake_settle(Intake *intake, Error *error) {
    int r = enable_opened(intake, error);

    for (int round = 0; r >= 0 && round < MAX_ROUNDS; round++) {
        r = intake_open(intake, error);
        intake->settled = r < 0 || intake->enabled == intake->opened.count;
        if (intake->settled)
            break;
        r = enable_opened(intake, error);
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

void intake_clear(Intake *intake) {
    threads_clear(&intake->opened);
    array_clear(&intake->known);
    array_clear(&intake->births);
    ARRAY_FOREACH(gap, &intake->skipped)
        manifest_gap_clear(gap);
    array_clear(&intake->skipped);
    intake->enabled = 0;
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

void intake_hand_over(Intake *intake) {
    Session *session = intake->session;

    if (!intake->settled)
        follow_soon(session);
    ARRAY_FOREACH(thread, &intake->opened)
        forget_skip(session, (*thread)->tid);
    ARRAY_FOREACH(gap, &intake->skipped) {
        if (!forget_skip(session, gap->tid) && gap == intake->skipped.items)
            log_about(&session->subject, LOG_WARNING, "%s", gap->cause);
        session_add_gap(session, *gap);
        (void)ARRAY_PUSH(&session->skipped, gap->tid);
    }
    if (ARRAY_RESERVE(&session->threads, intake->opened.count) < 0)
        return;

    ARRAY_FOREACH(thread, &intake->opened)
        session->threads.items[session->threads.count++] = *thread;
    ARRAY_FOREACH(thread, &intake->opened) {
        if (sideband_watch(*thread) < 0)
            log_about(&session->subject, LOG_WARNING,
                      "cannot watch thread %d; its sideband is read only at snapshots",
                      (*thread)->tid);
    }
    intake->opened.count = 0;
    session->most_threads = MAX(session->most_threads, session->threads.count);
}

typedef struct Follow {
    Job job;
    Intake intake;
    bool apply_filter;
    Threads ended;
    size_t ended_count;
    Histories histories;
    int result;
    Error error;
} Follow;

static void follow_prepare(Job *job) {
    Follow *follow = CONTAINER_OF(job, Follow, job);
    Session *session = follow->intake.session;
    Tids *known = &follow->intake.known;
    size_t kept = 0;

    sideband_drain_all(session);
    session->follow_queued = false;
    follow->apply_filter = TAKE(session->filter_changed, false);
    follow->intake.filter = session->filter;
    follow->intake.births = TAKE_STRUCT(session->births);

    if (ARRAY_RESERVE(known, session->threads.count + session->skipped.count) < 0 ||
        ARRAY_RESERVE(&follow->ended, session->threads.count) < 0) {
        follow->result = error_oom(&follow->error);
        return;
    }

    ARRAY_FOREACH(thread, &session->threads) {
        if ((*thread)->end_ns) {
            sideband_unwatch(*thread);
            follow->ended.items[follow->ended.count++] = *thread;
        } else {
            known->items[known->count++] = (*thread)->tid;
            session->threads.items[kept++] = *thread;
        }
    }
    session->threads.count = kept;

    /* A thread that ends frees what another may have lacked. */
    follow->ended_count = follow->ended.count;
    if (follow->ended_count > 0)
        session->skipped.count = 0;
    ARRAY_FOREACH(tid, &session->skipped)
        known->items[known->count++] = *tid;
}

/* An ended thread's history moves to ordinary memory, where it usually takes far less. */
static void retire(Follow *follow) {
    Freeze freeze;

    if (threads_capture(&follow->ended, &(TrailCopy){0}, &follow->histories, false, &freeze) < 0)
        histories_clear(&follow->histories);
    for (size_t i = 0; i < follow->histories.count; i++)
        history_complete(follow->histories.items[i], follow->ended.items[i]);
    threads_clear(&follow->ended);
}

static void follow_run(Job *job) {
    Follow *follow = CONTAINER_OF(job, Follow, job);
    Session *session = follow->intake.session;
    Error error;

    follow->intake.settled = true;
    if (follow->result < 0)
        return;

    /* First, as after some execs the same thread is taken up again, and PT takes only one event. */
    retire(follow);
    if (follow->apply_filter)
        ARRAY_FOREACH(thread, &session->threads)
            if (pt_set_filter(&(*thread)->rings[STREAM_PT], &follow->intake.filter, &error) < 0)
                log_about(&session->subject, LOG_WARNING, "%s", error.text);

    follow->result = intake_settle(&follow->intake, &follow->error);
    if (follow->result == -EACCES)
        session->revoked = true;
}

static void tally_add(Tally *tally, uint64_t from_ns, uint64_t to_ns) {
    tally->from_ns = tally->count++ ? MIN(tally->from_ns, from_ns) : from_ns;
    tally->to_ns = MAX(tally->to_ns, to_ns);
}

static bool was_recorded(const Follow *follow, pid_t tid) {
    ARRAY_FOREACH(history, &follow->histories)
        if ((*history)->tid == tid)
            return true;
    return among(&follow->intake.known, follow->intake.known.count, tid);
}

/* It stands in for the rings that the thread has just given up. */
static bool keep_retired(Session *session, History *history) {
    Error ignored;

    history->charge = charge_of(session->account, RESOURCE_RING_MEMORY);
    return charge_add(&history->charge, history_bytes(history), &ignored) >= 0 &&
           ARRAY_PUSH(&session->retired, history) >= 0;
}

/* When a process dies, all its threads end at once, and none of those may be dropped. */
static void evict_retired(Session *session) {
    size_t count = 0, bytes = 0, keep = session->retired.count;

    for (; keep > 0; keep--, count++) {
        if (count >= session->most_threads)
            bytes += history_bytes(session->retired.items[keep - 1]);
        if (count >= session->most_threads + SPARE_RETIRED_THREADS || bytes > SPARE_RETIRED_BYTES)
            break;
    }
    for (size_t i = 0; i < keep; i++) {
        History *history = session->retired.items[i];

        tally_add(&session->evicted, history->start_ns, history->end_ns);
        history_unref(history);
    }
    ARRAY_REMOVE(&session->retired, 0, keep);
}

bool follow_has_lost_track(const Session *session) {
    return session->threads.count == 0 && session->skipped.count == 0 &&
           !target_has_exited(&session->target);
}

static void follow_finish(Job *job) {
    Follow *follow = CONTAINER_OF(job, Follow, job);
    Session *session = follow->intake.session;
    uint64_t unseen_from_ns = clock_ns(RECORDING_CLOCK);
    bool took_threads = follow->intake.opened.count > 0;

    ARRAY_FOREACH(birth, &follow->intake.births) {
        unseen_from_ns = MIN(unseen_from_ns, birth->time_ns);
        if (!was_recorded(follow, birth->tid))
            tally_add(&session->too_brief, birth->time_ns, birth->time_ns);
    }
    ARRAY_FOREACH(history, &follow->histories)
        if (keep_retired(session, *history))
            *history = NULL;
        else
            tally_add(&session->evicted, (*history)->start_ns, (*history)->end_ns);
    for (size_t lost = follow->histories.count; lost < follow->ended_count; lost++)
        tally_add(&session->evicted, unseen_from_ns, unseen_from_ns);
    evict_retired(session);

    ARRAY_FOREACH(thread, &follow->intake.opened)
        (*thread)->wants_sleeper = true;
    intake_hand_over(&follow->intake);

    /* Before it was taken up, a new thread may have mapped code, gone to sleep, or asked for a
     * snapshot. */
    if (took_threads || follow->intake.births.count > 0 || follow_has_lost_track(session)) {
        inspect_soon(session, unseen_from_ns);
        trigger_check_request(session);
    }
    if (follow->result == -EACCES)
        session_revoke(session, &follow->error);
    else if (follow->result < 0)
        log_about(&session->subject, LOG_WARNING, "%s", follow->error.text);

    intake_clear(&follow->intake);
    array_clear(&follow->ended);
    histories_clear(&follow->histories);

    free(follow);
    session_unref(session);
}

void follow_soon(Session *session) {
    static const JobType type = {follow_prepare, follow_run, follow_finish};

    if (session->follow_queued || session->phase == PHASE_ENDED)
        return;

    Follow *follow = calloc(1, sizeof(*follow));
    if (!follow)
        return;

    follow->intake = (Intake){.session = session_ref(session), .may_shrink = true};
    session->follow_queued = true;
    lane_submit(&session->ring_lane, &follow->job, &type);
}
