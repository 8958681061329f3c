#include "tests/bench/subject.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/io.h"

static pid_t fork_mortal(void) {
    pid_t pid = fork();

    if (pid < 0)
        die("cannot fork");
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

Subject subject_start(void) {
    Subject subject = {.directory = mkdtemp(built("pttraced.XXXXXX")), CLIENT_NONE};
    char *socket = format("%s/socket", subject.directory);
    Error error;

    subject.pid = subject.directory ? fork_mortal() : -1;
    if (subject.pid == 0) {
        dup2(open(format("%s/log", subject.directory), O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
             STDERR_FILENO);
        execl(built("daemon/pttraced"), "pttraced", "--config", "/dev/null", "--socket", socket,
              "--store", format("%s/store", subject.directory), NULL);
        _exit(EXIT_FAILURE);
    }
    while (client_connect(socket, &subject.client, &error) < 0)
        if (subject.pid < 0 || waitpid(subject.pid, NULL, WNOHANG) != 0 || usleep(1000) < 0)
            die("pttraced did not start");
    setenv("PTTRACE_SOCKET", socket, true);
    return subject;
}

void subject_stop(Subject *subject) {
    client_close(&subject->client);
    kill(subject->pid, SIGTERM);
    waitpid(subject->pid, NULL, 0);
    remove_tree_at(AT_FDCWD, subject->directory);
}

pid_t fork_target(void *(*body)(void *), void *argument, unsigned threads) {
    int begun[2];
    char nothing;

    if (pipe(begun) < 0)
        die("cannot make a pipe");

    pid_t pid = fork_mortal();
    if (pid == 0) {
        for (pthread_t thread; --threads > 0;)
            pthread_create(&thread, NULL, body, argument);
        close(begun[1]);
        body(argument);
        _exit(EXIT_SUCCESS);
    }
    close(begun[1]);
    read_all(begun[0], &nothing, 1);
    close(begun[0]);
    return pid;
}

void end_target(pid_t pid) {
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

void *sleep_for_ever(void *unused) {
    while (pause() < 0)
        continue;
    return unused;
}

void subject_attach(Subject *subject, pid_t pid, uint64_t buffer_bytes) {
    subject_attach_with(subject, pid, "sample", buffer_bytes);
}

void subject_attach_with(Subject *subject, pid_t pid, const char *engine, uint64_t buffer_bytes) {
    AttachRequest request = {pid, .engines = {(char *[]){(char *)engine}, 1},
                             .buffer_bytes = buffer_bytes};
    _cleanup_(attach_reply_clear) AttachReply reply = {0};
    Error error;

    if (client_call(&subject->client, "Attach", &attach_request_schema, &request,
                    &attach_reply_schema, &reply, &error) < 0)
        die("%s", error.text);
}

static BatchReply call_batch(Client *client, const char *method, pid_t pid,
                             const Schema *request_schema, const Schema *reply_schema) {
    BatchRequest request = {{.pid = pid, .all = pid == 0}};
    BatchReply reply = {0};
    Error error;

    if (client_call(client, method, request_schema, &request, reply_schema, &reply, &error) < 0)
        die("%s", error.text);
    if (reply.failures.count > 0)
        die("%s", reply.failures.items[0].message);
    return reply;
}

BatchReply subject_snapshot(Client *client, pid_t pid) {
    return call_batch(client, "Snapshot", pid, &snapshot_request_schema, &snapshot_reply_schema);
}

void subject_detach(Subject *subject, pid_t pid) {
    BatchReply reply =
        call_batch(&subject->client, "Stop", pid, &stop_request_schema, &stop_reply_schema);

    stop_reply_clear(&reply);
}

double subject_write_ms(const Subject *subject, size_t bytes) {
    static int written;
    _cleanup_free_ char *data = malloc(bytes),
                        *path = format("%s/peer.%d", subject->directory, written++);

    if (!data)
        die("out of memory");
    memset(data, 1, bytes);

    double start_ms = now_ms();
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write_all(fd, data, bytes) < 0 || fsync(fd) < 0)
        die("cannot write %s", path);
    return now_ms() - start_ms;
}

static uint64_t read_field(int dir_fd, const char *task, const char *field) {
    _cleanup_free_ char *path = format("%s/status", task), *key = format("\n%s:", field),
                        *status = NULL;

    if (read_text_at(dir_fd, path, MIB, &status) < 0 || !strstr(status, key))
        die("cannot read %s from %s", field, path);
    return strtoull(strstr(status, key) + strlen(key), NULL, 10);
}

uint64_t subject_status(const Subject *subject, const char *field, bool each_thread) {
    _cleanup_free_ char *path = format("/proc/%d/task", subject->pid);
    _cleanup_(closedirp) DIR *tasks = opendir(path);
    uint64_t sum = 0;

    if (!tasks)
        die("pttraced has died");
    if (!each_thread)
        return read_field(dirfd(tasks), "..", field);
    for (const char *task; (task = dir_next(tasks));)
        sum += read_field(dirfd(tasks), task, field);
    return sum;
}

void subject_await_idle(const Subject *subject) {
    enum { QUIET_US = 200000, MOST_ROUNDS = 300 };
    uint64_t before = UINT64_MAX;

    for (int round = 0; round < MOST_ROUNDS; round++) {
        uint64_t now = subject_status(subject, "voluntary_ctxt_switches", true);

        if (TAKE(before, now) == now)
            return;
        usleep(QUIET_US);
    }
}
