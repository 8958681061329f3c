#include "tests/system/trap.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Any of the daemon's threads may have started it, and one that ends passes it on to another. */
pid_t spawner_of(const Child *daemon) {
    const char *command = format("cat /proc/%d/task/*/children", daemon->pid);
    pid_t spawner;

    AWAIT((spawner = (pid_t)strtol(run("sh", "-c", command).out, NULL, 10)) > 0);
    return spawner;
}

static int await_change(pid_t pid) {
    int status;

    cr_assert_eq(waitpid(pid, &status, __WALL), pid);
    return status;
}

static bool is_inspecting(const Child *daemon) {
    return *run("sh", "-c", format("grep -sx inspection /proc/%d/task/*/comm", daemon->pid)).out;
}

/*
 * The daemon may inspect a process at any time, as when the host has mapped a flood of code. That
 * takes turns with the session's requests, so a worker that is forked meanwhile is not ours.
 */
static pid_t await_fork(const Child *daemon, pid_t spawner) {
    unsigned long worker;

    for (;; ptrace(PTRACE_CONT, spawner, 0, 0)) {
        if (await_change(spawner) >> 16 != PTRACE_EVENT_FORK)
            continue;
        cr_assert_eq(ptrace(PTRACE_GETEVENTMSG, spawner, 0, &worker), 0);
        if (!is_inspecting(daemon))
            break;
        await_change((pid_t)worker);
        trap_release((pid_t)worker);
    }
    cr_assert_eq(ptrace(PTRACE_DETACH, spawner, 0, 0), 0);
    return (pid_t)worker;
}

static bool is_about_to_send(pid_t worker) {
    struct __ptrace_syscall_info call = {0};

    ptrace(PTRACE_GET_SYSCALL_INFO, worker, sizeof(call), &call);
    return call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == SYS_sendmsg;
}

Child *trap_request(const Child *daemon, unsigned answer, const char *const *argv,
                    pid_t *ret_worker) {
    pid_t spawner = spawner_of(daemon);

    if (ptrace(PTRACE_SEIZE, spawner, 0, PTRACE_O_TRACEFORK | PTRACE_O_TRACESYSGOOD) < 0)
        cr_skip_test("needs ptrace: %s", strerror(errno));

    Child *client = child_start(argv);
    pid_t worker = await_fork(daemon, spawner);

    /* Before its answers, a worker sends a greeting. */
    *ret_worker = 0;
    for (unsigned sent = 0; !*ret_worker && WIFSTOPPED(await_change(worker));)
        if (is_about_to_send(worker) && sent++ == answer)
            *ret_worker = worker;
        else
            ptrace(PTRACE_SYSCALL, worker, 0, 0);
    return client;
}

void trap_release(pid_t worker) {
    cr_assert_eq(ptrace(PTRACE_DETACH, worker, 0, 0), 0);
}

void trap_await_death(pid_t worker) {
    cr_assert(WIFSIGNALED(await_change(worker)));
}

bool trap_next_answer(pid_t worker) {
    do {
        ptrace(PTRACE_SYSCALL, worker, 0, 0);
        if (!WIFSTOPPED(await_change(worker)))
            return false;
    } while (!is_about_to_send(worker));
    return true;
}
