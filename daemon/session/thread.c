#include "daemon/session/thread.h"

#include "daemon/session/session.h"
#include "proto/perf-record.h"

static const struct perf_event_attr sideband_attr = {
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_DUMMY,
    .exclude_kernel = true,
    .exclude_hv = true,
    .mmap = true,
    .mmap2 = true,
    .comm = true,
    .comm_exec = true,
    .task = true,
};

/* Apart from the sideband, so that they neither crowd out mappings nor wake the daemon. */
static const struct perf_event_attr switches_attr = {
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_DUMMY,
    .exclude_kernel = true,
    .exclude_hv = true,
    .context_switch = true,
};

static int open_rings(Thread *thread, const RingRequest *request, Error *error) {
    const Session *session = thread->session;

    int r = ring_open(RING_DRAINED, sideband_attr, session->sideband_bytes, request,
                      &thread->sideband, error);

    /* At once: a thread that execs changes its id, and nothing else would tell. */
    if (r >= 0 && !request->at_exec)
        ring_enable(&thread->sideband);
    if (r >= 0)
        r = ring_open(RING_OVERWRITE, switches_attr, session->sideband_bytes, request,
                      &thread->rings[STREAM_SWITCHES], error);
    ARRAY_FOREACH(engine, &session->engines)
        if (r >= 0 && (*engine)->type->open_thread)
            r = (*engine)->type->open_thread(*engine, request, thread->rings, error);
    return r;
}

int thread_open(Session *session, const RingRequest *request, Thread **ret, Error *error) {
    _cleanup_close_ int thread_fd = target_open_thread(&session->target, request->tid);
    if (thread_fd < 0)
        return error_set_errno(error, thread_fd, "cannot open thread %d", request->tid);

    _cleanup_(thread_freep) Thread *thread = malloc(sizeof(*thread));
    if (!thread)
        return error_oom(error);
    *thread = (Thread){session, request->tid, clock_ns(RECORDING_CLOCK),
                       .charge = charge_of(session->account, RESOURCE_THREADS)};

    int r = charge_add(&thread->charge, 1, error);
    if (r < 0)
        return r;

    /* perf_event_open() takes a number. If the thread that we pinned is still there afterwards,
     * that number was its own all along. */
    r = open_rings(thread, request, error);
    if (r >= 0)
        r = target_check_thread(&session->target, thread_fd, &session->owner, error);
    if (r < 0)
        return r;

    thread->inner_tid = target_inner_tid(&session->target, thread_fd, thread->tid);
    target_read_name(&session->target, thread->tid, &thread->name);
    *ret = TAKE_PTR(thread);
    return 0;
}

uint64_t thread_ring_bytes(const Thread *thread) {
    uint64_t bytes = 0;

    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        bytes += thread->rings[stream].size;
    return bytes;
}

void thread_enable(Thread *thread) {
    thread->start_ns = clock_ns(RECORDING_CLOCK);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        ring_enable(&thread->rings[stream]);
}

void thread_free(Thread *thread) {
    if (!thread)
        return;
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        ring_close(&thread->rings[stream]);
    ring_close(&thread->sideband);
    array_clear(&thread->asleep);
    charge_release(&thread->charge);
    free(thread);
}

void threads_clear(Threads *threads) {
    ARRAY_FOREACH(thread, threads)
        thread_free(*thread);
    array_clear(threads);
}

History *history_ref(History *history) {
    history->refs++;
    return history;
}

void history_unref(History *history) {
    if (!history || --history->refs > 0)
        return;
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        array_clear(&history->streams[stream]);
    array_clear(&history->asleep);
    charge_release(&history->charge);
    free(history);
}

void histories_clear(Histories *histories) {
    ARRAY_FOREACH(history, histories)
        history_unref(*history);
    array_clear(histories);
}

size_t history_bytes(const History *history) {
    size_t bytes = history->asleep.count;

    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        bytes += history->streams[stream].count;
    return bytes;
}

uint64_t history_first_time(const History *history, Stream stream) {
    Cursor cursor = cursor_over(buffer_bytes(&history->streams[stream]));
    PerfRecord record;
    PerfOrigin origin;

    if (perf_record_next(&cursor, &record) <= 0 || perf_record_origin(&record, &origin) < 0)
        return 0;
    return origin.time;
}

static int prepare_history(const Thread *thread, Histories *histories) {
    History *history = ARRAY_RESERVE(histories, 1) < 0 ? NULL : malloc(sizeof(*history));
    if (!history)
        return -ENOMEM;

    *history = (History){.refs = 1,
                         .tid = thread->tid,
                         .inner_tid = thread->inner_tid,
                         .start_ns = thread->start_ns};
    histories->items[histories->count++] = history;
    target_read_name(&thread->session->target, thread->tid, &history->name);
    if (engines_read_sleepers(&thread->session->engines))
        history->switches = target_count_switches(&thread->session->target, thread->tid);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        history->shrunk |= thread->rings[stream].shrunk;
        if (ring_copy_prepare(&thread->rings[stream], &history->streams[stream]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void drop_records_after(Buffer *records, uint64_t time_ns) {
    Cursor cursor = cursor_over(buffer_bytes(records));
    PerfRecord record;
    PerfOrigin origin;

    while (perf_record_next(&cursor, &record) > 0 && perf_record_origin(&record, &origin) >= 0)
        if (origin.time > time_ns) {
            records->count = (size_t)(record.whole.data - records->items);
            return;
        }
}

static void finish_history(const Thread *thread, uint64_t frozen_ns, History *history) {
    history->end_ns = frozen_ns;
    history->running_ns = ring_running_ns(&thread->rings[STREAM_SWITCHES]);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        history->wrapped[stream] =
            ring_copy_finish(&thread->rings[stream], &history->streams[stream]);
    drop_records_after(&history->streams[STREAM_SWITCHES], frozen_ns);
}

static int prepare_copies(const Threads *threads, TrailCopy *trail, Histories *histories) {
    ARRAY_FOREACH(thread, threads)
        if (prepare_history(*thread, histories) < 0)
            return -ENOMEM;
    return trail_copy_prepare(trail);
}

/* Switches are copied as they run, and cut to the moment later: one lost would spoil a wait. */
static void freeze_rings(const Threads *threads, TrailCopy *trail, Freeze *freeze) {
    freeze->from_ns = clock_ns(RECORDING_CLOCK);
    trail_copy_freeze(trail);
    ARRAY_FOREACH(thread, threads)
        for (Stream stream = STREAM_SWITCHES + 1; stream < STREAM_COUNT; stream++)
            ring_freeze(&(*thread)->rings[stream]);
    freeze->at = clock_read_all();
}

int threads_capture(const Threads *threads, TrailCopy *trail, Histories *histories, bool urgent,
                    Freeze *ret_freeze) {
    size_t first = histories->count;
    Freeze freeze;

    if (urgent)
        freeze_rings(threads, trail, &freeze);
    int r = prepare_copies(threads, trail, histories);
    if (!urgent)
        freeze_rings(threads, trail, &freeze);

    for (size_t i = 0; i < threads->count; i++)
        for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
            const Ring *ring = &threads->items[i]->rings[stream];

            if (r >= 0)
                ring_copy(ring, &histories->items[first + i]->streams[stream]);
            ring_resume(ring);
        }
    freeze.to_ns = clock_ns(RECORDING_CLOCK);
    if (trail_copy_take(trail) < 0)
        return -ENOMEM;
    freeze.resumed_ns = clock_ns(RECORDING_CLOCK);

    for (size_t i = 0; r >= 0 && i < threads->count; i++)
        finish_history(threads->items[i], freeze.at.ns, histories->items[first + i]);
    *ret_freeze = freeze;
    return r;
}

void history_complete(History *history, const Thread *thread) {
    if (thread->end_ns)
        history->end_ns = MAX(history->start_ns, MIN(history->end_ns, thread->end_ns));
    if (thread->end_ns || !*history->name.text)
        history->name = thread->name;
    buffer_append(&history->asleep, thread->asleep.items, thread->asleep.count);
}
