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
    return subject_start_with("");
}

Subject subject_start_with(const char *configuration) {
    Subject subject = {.directory = mkdtemp(built("pttraced.XXXXXX")), CLIENT_NONE};
    char *socket = format("%s/socket", subject.directory);
    Error error;

    char *settings = format("%s/pttraced.conf", subject.directory);
    write_text(settings, configuration);
    subject.pid = subject.directory ? fork_mortal() : -1;
    if (subject.pid == 0) {
        dup2(open(format("%s/log", subject.directory), O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
             STDERR_FILENO);
        execl(built("daemon/pttraced"), "pttraced", "--config", settings, "--socket", socket,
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

pid_t spawn_target(int cpu, const char *const *argv) {
    pid_t pid = fork_mortal();

    if (pid == 0) {
        pin_to(cpu);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        execvp(argv[0], (char *const *)argv);
        die("cannot run %s", argv[0]);
    }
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

static void call_attach(Subject *subject, const AttachRequest *request) {
    _cleanup_(attach_reply_clear) AttachReply reply = {0};
    Error error;

    if (client_call(&subject->client, "Attach", &attach_request_schema, request,
                    &attach_reply_schema, &reply, &error) < 0)
        die("%s", error.text);
}

void subject_attach_with(Subject *subject, pid_t pid, const char *engine, uint64_t buffer_bytes) {
    call_attach(subject, &(AttachRequest){pid, .engines = {(char *[]){(char *)engine}, 1},
                                          .buffer_bytes = buffer_bytes});
}

void subject_watch(Subject *subject, pid_t pid) {
    call_attach(subject, &(AttachRequest){pid, .engines = {(char *[]){"sample"}, 1},
                                          .functions.on_stall_ns = 300 * NS_PER_MS,
                                          .min_interval_ns = NS_PER_S});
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

BatchReply subject_stop_sessions(Subject *subject, pid_t pid) {
    return call_batch(&subject->client, "Stop", pid, &stop_request_schema, &stop_reply_schema);
}

void subject_detach(Subject *subject, pid_t pid) {
    BatchReply reply = subject_stop_sessions(subject, pid);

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

/* As a command would: on a connection of its own. */
static double ping_ms(void) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    CountersReply reply = {0};
    double start_ms = now_ms();
    Error error;

    if (client_connect(NULL, &client, &error) < 0 ||
        client_call(&client, "Counters", &empty_schema, NULL, &counters_reply_schema, &reply,
                    &error) < 0)
        die("%s", error.text);
    return now_ms() - start_ms;
}

static void *ping_until_done(void *argument) {
    enum { PING_EVERY_US = 1000 };

    for (Pinger *pinger = argument; !pinger->done; usleep(PING_EVERY_US))
        figures_add(&pinger->latencies, ping_ms());
    return NULL;
}

void pinger_start(Pinger *pinger) {
    *pinger = (Pinger){0};
    pthread_create(&pinger->thread, NULL, ping_until_done, pinger);
}

double pinger_finish_p99(Pinger *pinger) {
    pinger->done = true;
    pthread_join(pinger->thread, NULL);

    double p99 = figures_quantile(&pinger->latencies, 0.99);
    array_clear(&pinger->latencies);
    return p99;
}
