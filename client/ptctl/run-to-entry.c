#include "client/ptctl/run-to-entry.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "common/io.h"

enum { DEBUG_ADDRESS = 0, DEBUG_CONTROL = 7, BREAK_ON_FIRST_ADDRESS = 1 };

static long trace(enum __ptrace_request request, pid_t pid, uintptr_t address, uintptr_t data) {
    return ptrace(request, pid, address, data);
}

int entry_seize(pid_t pid, Error *error) {
    if (trace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXEC) < 0)
        return error_set_errno(error, negative_errno(),
                               "cannot hold the command to place its probes");
    return 0;
}

static uint64_t entry_point(pid_t pid) {
    Elf64_auxv_t item;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/auxv", pid);
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    while (read_all(fd, &item, sizeof(item)) == sizeof(item))
        if (item.a_type == AT_ENTRY)
            return item.a_un.a_val;
    return 0;
}

/* A debug register leaves the code as it is, which a PT decoder relies on. */
static long set_debug_register(pid_t pid, size_t number, uint64_t value) {
    return trace(PTRACE_POKEUSER, pid, offsetof(struct user, u_debugreg) + number * sizeof(value),
                 value);
}

int entry_await(pid_t pid, Error *error) {
    for (bool has_execed = false;;) {
        siginfo_t info = {0};

        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOWAIT));
        if (info.si_code != CLD_TRAPPED)
            return error_set(error, -ESRCH, "the command ended before its own code ran");
        if (has_execed && info.si_status == SIGTRAP)
            return 0;

        if (info.si_status == (SIGTRAP | PTRACE_EVENT_EXEC << 8)) {
            has_execed = true;
            if (set_debug_register(pid, DEBUG_ADDRESS, entry_point(pid)) < 0 ||
                set_debug_register(pid, DEBUG_CONTROL, BREAK_ON_FIRST_ADDRESS) < 0)
                return 0; /* Then only the executable's own functions can be found. */
        }
        trace(PTRACE_CONT, pid, 0, info.si_status < NSIG ? (uintptr_t)info.si_status : 0);
    }
}

void entry_release(pid_t pid) {
    set_debug_register(pid, DEBUG_CONTROL, 0);
    trace(PTRACE_DETACH, pid, 0, 0);
}
