/*
 * A call that shows no end may still have had one: by a way out that has no probe, or with its
 * thread. So before it counts as hung, a worker looks whether its frame is still there.
 */
#include "daemon/bpf/probe-hits.h"
#include "daemon/trigger/function.h"

typedef struct Check {
    FunctionTrigger *trigger;
    ProbeHit entry;
    Visit visit;
    bool overdue;
    bool gone;
} Check;

static int read_word(Worker *worker, uint64_t address, uint64_t *ret) {
    Error ignored;

    return call_read_word(worker, &address, NO_ATTACHMENT, ret, NULL, &ignored);
}

/* What cannot be read gets the benefit of the doubt. */
static bool has_lost_return_address(Worker *worker, const ProbeHit *entry) {
    uint64_t base = 0, word;

    int r =
        entry->goroutine ? read_word(worker, entry->goroutine + GO_STACK_BASE_OFFSET, &base) : 0;
    if (r >= 0)
        r = read_word(worker, entry->sp - entry->stack_base + base, &word);
    return r < 0 ? r == -EFAULT : word != entry->stack_top;
}

static bool has_left_frame(Worker *worker, const Target *target, const ProbeHit *entry) {
    _cleanup_close_ int thread_fd = target_open_thread(target, entry->tid);
    uint64_t sp = 0;
    Error ignored;

    return thread_fd == -ESRCH ||
           (call_find_stack_pointer(worker, &(pid_t){entry->tid}, NO_ATTACHMENT, &sp, NULL,
                                    &ignored) >= 0 &&
            sp > entry->sp);
}

/* It fails if the check could not be made, which says nothing about the call. */
static int check_run(void *state, Error *error) {
    Check *check = state;
    Visit *visit = &check->visit;

    int r = visit_authorise(visit, error);
    check->gone = r < 0 || !visit->alive || has_lost_return_address(visit->worker, &check->entry) ||
                  (!check->entry.goroutine &&
                   has_left_frame(visit->worker, &visit->tracee->target, &check->entry));
    return r == -EACCES || r == -ESRCH ? 0 : r;
}

static void conclude(FunctionTrigger *trigger, const Check *check, int result, const Error *error) {
    OpenCall *call = calls_find(&trigger->calls, &check->entry);
    uint64_t now = clock_ns(RECORDING_CLOCK);

    if (!call)
        return;

    if (result < 0) {
        if (now > trigger->check_again_ns + 60 * NS_PER_S || !trigger->check_again_ns)
            session_notice(trigger->session, "cannot tell yet whether %.200s has hung: %s",
                           trigger->spec.function, error->text);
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

static void check_finish(void *state, int result, const Error *error) {
    Check *check = state;
    FunctionTrigger *trigger = check->trigger;

    /* The first poll tells whether it has ended meanwhile. The second turns to the next call. */
    if (!trigger->disarmed)
        function_poll(trigger);
    trigger->checking = false;
    if (!trigger->disarmed) {
        conclude(trigger, check, result, error);
        function_poll(trigger);
    }
    function_unref(trigger);
}

void function_check_call(FunctionTrigger *trigger, const OpenCall *call, bool overdue) {
    static const JobType type = {sizeof(Check), .run = check_run, check_finish};
    Session *session = trigger->session;

    trigger->checking = true;
    lane_submit(&session->inspector.lane, &type,
                &(Check){function_ref(trigger), call->entry, session_visit(session), overdue});
}
