/* Child processes. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/support/support.h"

static void close_input(Child *child) {
    if (child->in)
        fclose(TAKE_PTR(child->in));
}

static void end_child(void *object) {
    Child *child = object;

    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    close_input(child);
    fclose(child->out);
    free(child);
}

static _Noreturn void become(const char *const *argv, int in, int out, int err) {
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(in, STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    unsetenv("BXFI_MAP"); /* Criterion's own, which would confuse another Criterion program. */
    unsetenv("DEBUGINFOD_URLS"); /* Tests ask no server but their own. */
    execvp(argv[0], (char *const *)argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(127);
}

Child *child_start(const char *const *argv) {
    static unsigned started;
    char *err_path = scratch(format("stderr-%u", started++));
    _cleanup_close_ int err = open(err_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    int in[2], out[2];

    cr_assert_geq(err, 0);
    cr_assert_eq(pipe2(in, O_CLOEXEC), 0);
    cr_assert_eq(pipe2(out, O_CLOEXEC), 0);
    signal(SIGPIPE, SIG_IGN);

    pid_t pid = fork();
    if (pid == 0)
        become(argv, in[0], out[1], err);
    cr_assert_gt(pid, 0);
    close(in[0]);
    close(out[1]);

    Child *child = at_teardown(end_child, malloc(sizeof(*child)));
    *child = (Child){pid, fdopen(in[1], "w"), fdopen(out[0], "r"), err_path};
    return child;
}

/* Up to and with `delimiter`; NULL at the end of the output. */
static char *read_until(Child *child, int delimiter) {
    char *text = NULL;
    size_t capacity = 0;

    if (getdelim(&text, &capacity, delimiter, child->out) >= 0)
        return at_teardown(free, text);
    free(text);
    return NULL;
}

/* Empty if the thread has gone, or if the file takes root. */
static const char *read_thread_file(const char *directory, const char *name) {
    _cleanup_close_ int fd = open(format("%s/%s", directory, name), O_RDONLY | O_CLOEXEC);
    char text[2048];
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof(text));

    return format("%.*s", (int)MAX(size, (ssize_t)0), text);
}

/* For each thread: its state and CPU time, its system call, and its stack in the kernel. */
static void log_threads(pid_t pid) {
    _cleanup_(globfree) glob_t threads = {0};

    glob(format("/proc/%d/task/*", pid), 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        cr_log_error("stat: %ssyscall: %s%s", read_thread_file(threads.gl_pathv[i], "stat"),
                     read_thread_file(threads.gl_pathv[i], "syscall"),
                     read_thread_file(threads.gl_pathv[i], "stack"));
}

static bool await_input(int fd, uint64_t deadline_ns) {
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

    return now_ns < deadline_ns &&
           poll(&(struct pollfd){fd, POLLIN}, 1, (int)((deadline_ns - now_ns) / NS_PER_MS)) != 0;
}

char *child_read_line(Child *child) {
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_S;
    int fd = fileno(child->out), flags = fcntl(fd, F_GETFL), byte;
    _cleanup_(array_clear) Buffer line = {0};

    /* The stream may hold the line already, so it is asked before the descriptor is. */
    cr_assert_eq(fcntl(fd, F_SETFL, flags | O_NONBLOCK), 0);
    while ((byte = getc(child->out)) != '\n' && !feof(child->out)) {
        if (byte != EOF) {
            if (ARRAY_PUSH(&line, (uint8_t)byte) < 0)
                abort();
        } else if (errno == EAGAIN && await_input(fd, deadline_ns)) {
            clearerr(child->out);
        } else {
            log_threads(child->pid);
            cr_assert_fail("process %d wrote no line in %d s:\n%s", child->pid, PATIENCE_S,
                           read_text(child->err_path));
        }
    }
    cr_assert_eq(fcntl(fd, F_SETFL, flags), 0);
    cr_assert(byte == '\n' || line.count > 0, "process %d ended its output early:\n%s", child->pid,
              read_text(child->err_path));
    return format("%.*s", (int)line.count, line.items ? (char *)line.items : "");
}

void child_write_line(Child *child, const char *line) {
    fprintf(child->in, "%s\n", line);
    cr_assert_eq(fflush(child->in), 0, "process %d reads no more", child->pid);
}

Result child_finish(Child *child) {
    int status;

    close_input(child);
    char *out = read_until(child, '\0') ?: format("%s", "");
    while (read_until(child, '\0'))
        continue;
    cr_assert_gt(waitpid(TAKE(child->pid, 0), &status, 0), 0);

    Result result = {
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = out,
        .err = read_text(child->err_path),
    };
    assert_lacks(result.err, "Sanitizer");
    assert_lacks(result.err, "runtime error:");
    return result;
}

Result run_argv(const char *const *argv) {
    return child_finish(child_start(argv));
}

char *ok(Result result) {
    size_t length = strlen(result.out);

    cr_assert_eq(result.status, 0, "exit code %d:\n%.4000s", result.status, result.err);
    if (length > 0 && result.out[length - 1] == '\n')
        result.out[length - 1] = '\0';
    return result.out;
}

void assert_refused(Result result, int status, const char *part) {
    cr_assert_eq(result.status, status, "exit code %d:\n%s", result.status, result.err);
    cr_assert_str_empty(result.out);
    assert_contains(result.err, part);

    /* On a busy machine, the daemon may be slow to start. */
    if (strstr(result.err, "does not answer; still waiting\n"))
        strsep(&result.err, "\n");
    cr_assert_eq(strcspn(result.err, "\n") + 1, strlen(result.err), "not one line:\n%s",
                 result.err);
}
