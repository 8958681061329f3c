#include "daemon/session/thread.h"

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

DEFINE_CLEANUP(Thread *, thread_free)

static int open_rings(Thread *thread, const Tracee *tracee, const RingRequest *request,
                      Error *error) {
    int r = ring_open(RING_DRAINED, sideband_attr, tracee->sideband_bytes, request,
                      &thread->sideband, error);

    /* At once: a thread that execs changes its id, and nothing else would tell. */
    if (r >= 0 && !request->at_exec)
        ring_enable(&thread->sideband);
    ENGINES_WITH(open_thread, engine, tracee)
        r = r < 0 ? r
                  : engine->type->open_thread(engine, request, thread->rings + engine->first_ring,
                                              error);
    return r;
}

int thread_open(const Tracee *tracee, const RingRequest *request, uint64_t feed_share_bytes,
                Thread **ret, Error *error) {
    _cleanup_close_ int thread_fd = target_open_thread(&tracee->target, request->tid);
    if (thread_fd < 0)
        return error_set_errno(error, thread_fd, "cannot open thread %d", request->tid);

    _cleanup_(thread_freep) Thread *thread = malloc(sizeof(*thread));
    if (!thread)
        return error_oom(error);
    *thread = (Thread){request->tid, .start_ns = clock_ns(RECORDING_CLOCK),
                       .charge = charge_of(tracee->employer.account, RESOURCE_THREADS)};

    int r = charge_add(&thread->charge, 1, error);
    if (r < 0)
        return r;

    /* perf_event_open() takes a number. If the thread that we pinned is still there afterwards,
     * that number was its own all along. */
    r = open_rings(thread, tracee, request, error);
    if (r >= 0 && !history_is_hooked(tracee->history))
        r = thread_feed_open(tracee->history,
                             &(RingRequest){request->tid, request->at_exec, true, request->account,
                                            feed_share_bytes},
                             &thread->feed, error);
    if (r >= 0)
        r = target_check_thread(&tracee->target, thread_fd, &tracee->owner, error);
    if (r < 0)
        return r;

    thread->inner_tid = target_inner_tid(&tracee->target, thread_fd, thread->tid);
    target_read_name(&tracee->target, thread->tid, &thread->name);
    *ret = TAKE_PTR(thread);
    return 0;
}

int thread_last_fd(const Thread *thread) {
    int fd = MAX(thread->sideband.fd, thread->feed ? thread_feed_last_fd(thread->feed) : -1);

    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        fd = MAX(fd, thread->rings[ring].fd);
    return fd;
}

void thread_start(Thread *thread, bool at_exec) {
    HistoryThread info = {thread->tid, thread->inner_tid, .start_ns = clock_ns(RECORDING_CLOCK)};

    thread->start_ns = info.start_ns;
    for (unsigned ring = 0; !at_exec && ring < MAX_RINGS; ring++)
        ring_enable(&thread->rings[ring]);
    if (!thread->feed)
        return;

    if (!at_exec)
        thread_feed_enable(thread->feed);
    memcpy(info.name, thread->name.text, sizeof(info.name));
    thread_feed_hand_over(thread->feed, &info);
}

void thread_free(Thread *thread) {
    if (!thread)
        return;
    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        ring_close(&thread->rings[ring]);
    ring_close(&thread->sideband);
    thread_feed_close(thread->feed);
    charge_release(&thread->charge);
    free(thread);
}

void threads_clear(Threads *threads) {
    ARRAY_FOREACH(thread, threads)
        thread_free(*thread);
    array_clear(threads);
}

void thread_table_clear(ThreadTable *table) {
    threads_clear(&table->open);
    thread_copies_clear(&table->ended);
    array_clear(&table->skipped);
    array_clear(&table->births);
}

static int prepare_copy(const Thread *thread, const Tracee *tracee, Capture *capture) {
    ThreadCopy *copy = thread_copies_add(
        &capture->threads,
        &(ThreadCopy){.tid = thread->tid, thread->inner_tid, .start_ns = thread->start_ns});
    if (!copy)
        return -ENOMEM;

    target_read_name(&tracee->target, thread->tid, &copy->name);
    for (unsigned ring = 0; ring < MAX_RINGS; ring++) {
        copy->shrunk |= thread->rings[ring].shrunk;
        if (ring_copy_prepare(&thread->rings[ring], &copy->rings[ring].bytes) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void finish_copy(const Thread *thread, uint64_t frozen_ns, ThreadCopy *copy) {
    copy->end_ns = frozen_ns;
    copy->running_ns = ring_running_ns(&thread->sideband);
    for (unsigned ring = 0; ring < MAX_RINGS; ring++)
        copy->rings[ring].wrapped =
            ring_copy_finish(&thread->rings[ring], &copy->rings[ring].bytes);
}

static int prepare_copies(const Threads *threads, const Tracee *tracee, const Engines *engines,
                          Capture *capture, Error *error) {
    int r = 0;

    ARRAY_FOREACH(thread, threads)
        if (prepare_copy(*thread, tracee, capture) < 0)
            return error_oom(error);
    ARRAY_FOREACH(engine, engines)
        if (r >= 0 && (*engine)->type->prepare)
            r = (*engine)->type->prepare(*engine, capture, error);
    return r;
}

static void freeze(const Threads *threads, const Engines *engines, Capture *capture) {
    capture->freezing_ns = clock_ns(RECORDING_CLOCK);
    ARRAY_FOREACH(engine, engines)
        if ((*engine)->type->freeze)
            (*engine)->type->freeze(*engine, capture);
    ARRAY_FOREACH(thread, threads)
        for (unsigned ring = 0; ring < MAX_RINGS; ring++)
            ring_freeze(&(*thread)->rings[ring]);
    capture->frozen_at = clock_read_all();
}

int threads_capture(const Threads *threads, const Tracee *tracee, const Engines *engines,
                    bool urgent, Capture *capture, Error *error) {
    Error later;

    if (urgent)
        freeze(threads, engines, capture);
    int r = prepare_copies(threads, tracee, engines, capture, error);
    if (!urgent && r < 0)
        return r;
    if (!urgent)
        freeze(threads, engines, capture);

    for (size_t i = 0; i < threads->count; i++)
        for (unsigned ring = 0; ring < MAX_RINGS; ring++) {
            if (r >= 0)
                ring_copy(&threads->items[i]->rings[ring],
                          &capture->threads.items[i]->rings[ring].bytes);
            ring_resume(&threads->items[i]->rings[ring]);
        }
    capture->rings_resumed_ns = clock_ns(RECORDING_CLOCK);
    ARRAY_FOREACH(engine, engines) {
        int copied = (*engine)->type->copy
                         ? (*engine)->type->copy(*engine, capture, r < 0 ? &later : error)
                         : 0;

        r = r < 0 ? r : copied;
    }
    capture->resumed_ns = clock_ns(RECORDING_CLOCK);

    for (size_t i = 0; r >= 0 && i < threads->count; i++)
        finish_copy(threads->items[i], capture->frozen_at.ns, capture->threads.items[i]);
    ARRAY_FOREACH(engine, engines)
        if (r >= 0 && (*engine)->type->finish_copy)
            r = (*engine)->type->finish_copy(*engine, capture, error);
    return r;
}

void thread_complete_copy(const Thread *thread, ThreadCopy *copy) {
    if (thread->end_ns)
        copy->end_ns = MAX(copy->start_ns, MIN(copy->end_ns, thread->end_ns));
    if (thread->end_ns || !*copy->name.text)
        copy->name = thread->name;
}
