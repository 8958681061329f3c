/*
 * A call that shows no end may still have had one: by a way out that has no probe, or with its
 * thread. So before it counts as hung, a worker looks whether its frame is still there.
 */
#include "daemon/bpf/probe-hits.h"
#include "daemon/trigger/function.h"
#include "proto/perf-record.h"

typedef struct Check {
    Job job;
    FunctionTrigger *trigger;
    ProbeHit entry;
    Inspection inspection;
    bool overdue;
    bool gone;
    bool unknown; /* The check could not be made, which says nothing about the call. */
    Error error;
} Check;

/* What cannot be read gets the benefit of the doubt. */
static bool has_lost_return_address(Worker *worker, const ProbeHit *entry) {
    uint64_t base = 0, word;
    Error ignored;

    int r = entry->goroutine
                ? worker_read_word(worker, entry->goroutine + GO_STACK_BASE_OFFSET, &base, &ignored)
                : 0;
    if (r >= 0)
        r = worker_read_word(worker, entry->sp - entry->stack_base + base, &word, &ignored);
    return r < 0 ? r == -EFAULT : word != entry->stack_top;
}

static bool has_left_frame(Worker *worker, const Target *target, const ProbeHit *entry) {
    _cleanup_close_ int thread_fd = target_open_thread(target, entry->tid);
    _cleanup_(array_clear) Buffer bytes = {0};
    PerfRecord record;
    PerfAsleep asleep;
    Error ignored;

    if (thread_fd == -ESRCH)
        return true;
    if (worker_read_sleeper(worker, target->pid, entry->tid, &bytes, &ignored) < 0)
        return false;

    Cursor cursor = cursor_over(buffer_bytes(&bytes));
    return perf_record_next(&cursor, &record) > 0 && perf_record_asleep(&record, &asleep) >= 0 &&
           asleep.sp > entry->sp;
}

static void check_run(Job *job) {
    Check *check = CONTAINER_OF(job, Check, job);
    Inspection *inspection = &check->inspection;

    int r = inspection_authorise(inspection, &check->error);
    check->unknown = r < 0 && r != -EACCES && r != -ESRCH;
    check->gone = r < 0 || !inspection->alive ||
                  has_lost_return_address(inspection->worker, &check->entry) ||
                  (!check->entry.goroutine &&
                   has_left_frame(inspection->worker, &inspection->session->target, &check->entry));
    inspection_dismiss_worker(inspection);
}

static void conclude(FunctionTrigger *trigger, const Check *check) {
    OpenCall *call = calls_find(&trigger->calls, &check->entry);
    uint64_t now = clock_ns(RECORDING_CLOCK);

    if (!call)
        return;

    if (check->unknown) {
        if (now > trigger->check_again_ns + 60 * NS_PER_S || !trigger->check_again_ns)
            session_notice(trigger->session, "cannot tell yet whether %.200s has hung: %s",
                           trigger->spec.function, check->error.text);
        trigger->check_again_ns = now + NS_PER_S;
    } else if (check->gone) {
        /* If it was not gone after all, a return of the function's own still counts. */
        call->settled = true;
        call->sure_from_ns = UINT64_MAX;
    } else if (check->overdue) {
        calls_mark_hung(&trigger->calls, call, now);
        function_fire(trigger, &call->entry, now, true);
    } else {
        call->sure_from_ns = now;
    }
}

static void check_finish(Job *job) {
    _cleanup_free_ Check *check = CONTAINER_OF(job, Check, job);
    FunctionTrigger *trigger = check->trigger;

    /* The first poll tells whether it has ended meanwhile. The second turns to the next call. */
    if (!trigger->disarmed)
        function_poll(trigger);
    trigger->checking = false;
    if (!trigger->disarmed) {
        conclude(trigger, check);
        function_poll(trigger);
    }
    inspection_clear(&check->inspection);
    function_unref(trigger);
}

void function_check_call(FunctionTrigger *trigger, const OpenCall *call, bool overdue) {
    static const JobType type = {.run = check_run, .finish = check_finish};
    Check *check = malloc(sizeof(*check));

    if (!check) {
        function_poll_soon(trigger);
        return;
    }

    *check = (Check){.trigger = function_ref(trigger), call->entry, {trigger->session}, overdue};
    trigger->checking = true;
    lane_submit(&trigger->session->worker_lane, &check->job, &type);
}
