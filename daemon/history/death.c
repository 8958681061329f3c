/* How a process ended, from what the hooks saw of it. */
#include <signal.h>
#include <sys/wait.h>

#include "common/text.h"
#include "daemon/history/domain.h"

static void find_blame(const HookProcess *process, ManifestDeath *death) {
    const HookDeath *seen = &process->death;
    const HookFault *fault = &seen->fault;
    ClockReading now = clock_read_all();

    if (fault->time_ns && death->signal != SIGKILL) {
        /* The worker converts the mark's time in its own way. */
        uint64_t time_ns = fault->time_ns + now.ns - now.monotonic_ns - NS_PER_MS;

        death->fault = (ManifestFault){fault->signal, fault->code, fault->address, time_ns,
                                       fault->is_near_stack_pointer};
        death->tid = seen->fault_tid;
        death->mark = MARK_FAULT;
    } else if (death->signal && death->signal == seen->sent_signal) {
        death->sender = (ManifestSender){
            (WakerKind)seen->sender.kind, seen->sender.pid,
            *seen->sender_name ? strndup(seen->sender_name, TASK_NAME_BYTES) : NULL};
    } else if (seen->ending_mark == (death->signal ? MARK_SIGNAL : MARK_EXIT) &&
               death->signal != SIGKILL) {
        death->tid = seen->ending_tid;
        death->mark = (MarkKind)seen->ending_mark;
    }
}

ManifestDeath death_of_status(int status) {
    return (ManifestDeath){true, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                           WIFSIGNALED(status) ? WTERMSIG(status) : 0};
}

ManifestDeath history_death(const History *history) {
    const HookProcess *process = history->hooked;

    if (!process || !process->ended_ns)
        return (ManifestDeath){0};

    ManifestDeath death = death_of_status(process->death.status);
    death.by_oom_killer = death.signal == SIGKILL && process->death.by_oom_killer;
    if (!death.by_oom_killer && (death.signal || death.exit_code))
        find_blame(process, &death);
    return death;
}

void death_note_panic(ManifestDeath *death, pid_t tid) {
    enum { GO_PANIC_CODE = 2, RUST_PANIC_CODE = 101 };
    bool fits = death->exit_code == GO_PANIC_CODE || death->exit_code == RUST_PANIC_CODE ||
                death->signal == SIGABRT;

    if (tid > 0 && tid == death->tid && fits && death->mark != MARK_FAULT)
        death->mark = MARK_PANIC;
}
