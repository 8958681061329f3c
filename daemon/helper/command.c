/* Runs a command with the worker's rights, and sees to its deadline. */
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/cursor.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/helper/operations.h"

/* The end of what the command wrote. */
typedef struct Tail {
    char text[256];
    size_t length;
} Tail;

/* In a process group of its own, with none of the daemon's signal settings. */
static int spawn(char **arguments, char **environment, int output_fd, pid_t *ret_pid) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    int r = posix_spawn_file_actions_addclose(&actions, WORKER_SOCKET_FD);
    for (int fd = STDOUT_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
        r = posix_spawn_file_actions_adddup2(&actions, output_fd, fd);
    if (r == 0)
        r = posix_spawn(ret_pid, arguments[0], &actions, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

/* False at the end of the output. */
static bool tail_read(Tail *tail, int fd) {
    char text[sizeof(tail->text) + 64 * KIB]; /* A full pipe, as no read follows the exit. */

    memcpy(text, tail->text, tail->length);
    ssize_t n = read(fd, text + tail->length, sizeof(text) - tail->length);
    if (n <= 0)
        return false;

    size_t total = tail->length + (size_t)n;
    tail->length = MIN(total, sizeof(tail->text) - 1);
    memcpy(tail->text, text + total - tail->length, tail->length);
    tail->text[tail->length] = '\0';
    return true;
}

static const char *tail_last_line(Tail *tail) {
    const char *text = text_trim(tail->text), *newline = strrchr(text, '\n');

    return newline ? newline + 1 : text;
}

/* False if the deadline comes first. */
static bool await_exit(int pidfd, int output_fd, uint64_t deadline_ns, Tail *tail) {
    struct pollfd fds[] = {{pidfd, POLLIN}, {output_fd, POLLIN}};

    for (uint64_t now; (now = clock_ns(CLOCK_MONOTONIC)) < deadline_ns;) {
        poll(fds, ELEMENTSOF(fds), (int)MIN((deadline_ns - now) / NS_PER_MS + 1, INT32_MAX));
        if (fds[1].revents && !tail_read(tail, output_fd))
            fds[1].fd = -1;
        if (fds[0].revents)
            return true;
    }
    return false;
}

static int supervise(pid_t pid, int output_fd, uint64_t timeout_ns, Error *error) {
    _cleanup_close_ int pidfd = pidfd_open(pid, 0);
    Tail tail = {0};
    int status = 0;

    bool in_time = await_exit(pidfd, output_fd, clock_ns(CLOCK_MONOTONIC) + timeout_ns, &tail);
    kill(-pid, SIGKILL); /* Also what it leaves behind, as systemd would. */
    if (!in_time)
        return error_set(error, -ETIME, "it was killed after %s (after-recording-timeout)",
                         format_duration(timeout_ns).text);

    waitpid(pid, &status, 0);
    if (WIFSIGNALED(status))
        return error_set(error, -EIO, "it was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == 0)
        return 0;

    const char *line = tail_last_line(&tail);
    return error_set(error, -EIO, "it exited with %d%s%s", WEXITSTATUS(status), *line ? ": " : "",
                     line);
}

SERVE(run_command, CommandRequest, Nothing) {
    _cleanup_(array_clear) Strings arguments = {0}, environment = {0};
    int output[2], r = 0;
    pid_t pid = 0;

    for (Cursor cursor = cursor_over(buffer_bytes(&context->in.bytes));
         r >= 0 && cursor.left > 0;) {
        Strings *list = arguments.count < request->arguments ? &arguments : &environment;

        r = ARRAY_PUSH(list, (char *)cursor_string(&cursor));
    }
    if (r < 0 || ARRAY_PUSH(&arguments, NULL) < 0 || ARRAY_PUSH(&environment, NULL) < 0)
        return error_oom(error);
    if (pipe2(output, O_CLOEXEC) < 0)
        return error_set_errno(error, negative_errno(), "cannot make a pipe");

    _cleanup_close_ int output_fd = output[0];
    signal(SIGCHLD, SIG_DFL);
    r = spawn(arguments.items, environment.items, output[1], &pid);
    close(output[1]);
    if (r < 0)
        return error_set_errno(error, r, "cannot run %s", arguments.items[0]);
    return supervise(pid, output_fd, request->timeout_ns, error);
}
