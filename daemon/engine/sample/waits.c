#include "daemon/engine/sample/waits.h"

int waits_read_sleeper(const Visit *visit, pid_t tid, Buffer *look, Error *error) {
    return worker_read_sleeper(visit->worker, visit->tracee->target.pid, tid, look, error);
}

int waits_count_switches(Engine *engine, Capture *capture, _unused_ Error *error) {
    ARRAY_FOREACH(copy, &capture->threads)
        (*copy)->switches = target_count_switches(&engine->tracee->target, (*copy)->tid);
    return 0;
}

static bool lacks_wait(const Engine *engine, const Capture *capture, const ThreadCopy *copy) {
    return copy->end_ns == capture->frozen_at.ns &&
           copy->rings[engine->first_ring + WAITS_RING].bytes.count == 0 &&
           (copy->first_look.count == 0 || copy->running_ns > 0);
}

int waits_read_last_sleepers(Engine *engine, Capture *capture, const Visit *visit, Error *error) {
    for (size_t i = 0; visit->alive && i < capture->threads.count; i++) {
        ThreadCopy *copy = capture->threads.items[i];
        if (!lacks_wait(engine, capture, copy))
            continue;

        int r = waits_read_sleeper(visit, copy->tid, &copy->last_look, error);
        if (r < 0 && worker_is_lost(visit->worker))
            return r;
        if (copy->switches &&
            copy->switches != target_count_switches(&engine->tracee->target, copy->tid))
            copy->last_look.count = 0;
    }
    return 0;
}

int waits_write(const Engine *engine, const ThreadCopy *copy, ManifestThread *thread, Draft *draft,
                Error *error) {
    _cleanup_(array_clear) Buffer waits = {0};
    const RingCopy *sampled = &copy->rings[engine->first_ring + WAITS_RING];

    /* Where the thread slept at first counts only if no sample says more, and none is lost. */
    bool slept_first = !sampled->wrapped && records_first_time(&copy->first_look) <
                                                (records_first_time(&sampled->bytes) ?: UINT64_MAX);
    if ((slept_first &&
         buffer_append(&waits, copy->first_look.items, copy->first_look.count) < 0) ||
        buffer_append(&waits, sampled->bytes.items, sampled->bytes.count) < 0 ||
        buffer_append(&waits, copy->last_look.items, copy->last_look.count) < 0)
        return error_oom(error);

    /* The thread has slept on since the freeze, so the last record's time is put back to then. */
    if (copy->last_look.count > 0)
        memcpy(waits.items + waits.count - sizeof(uint64_t), &copy->end_ns, sizeof(uint64_t));
    thread->waits_from_ns = thread_copy_whole_from(copy, engine->first_ring + WAITS_RING);
    return draft_add_thread_file(draft, thread, WAITS_FILE, buffer_bytes(&waits), error);
}
