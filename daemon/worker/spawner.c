#include "daemon/worker/spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/lock.h"
#include "daemon/worker/message.h"

struct Spawner {
    uint64_t timeout_ns;
    pthread_mutex_t lock;
    WorkerProcess parent; /* The process that forks them, which is nobody's to pay for. */
    unsigned generation;
    ARRAY(WorkerProcess) stuck;
};

/* Nothing of ours reaches it: no environment, no terminal and no log. */
static int spawn(int socket_fd, pid_t *ret_pid) {
    char *arguments[] = {program_invocation_short_name, SPAWNER_ARGUMENT, NULL};
    char *environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    /* In glibc, none of these three can fail. */
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int r = posix_spawn_file_actions_adddup2(&actions, socket_fd, WORKER_SOCKET_FD);
    for (int fd = STDIN_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
        r = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (r == 0)
        r = posix_spawn(ret_pid, "/proc/self/exe", &actions, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

static int make_sockets(const Spawner *spawner, int *ret_ours, int *ret_theirs) {
    struct timeval timeout = {.tv_sec = (time_t)(spawner->timeout_ns / NS_PER_S + 1)};
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return negative_errno();
    setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
    return 0;
}

/* SIGCHLD is ignored, so nothing has to wait for a process that is slow to die. */
static void kill_process(WorkerProcess *process) {
    if (process->pidfd >= 0)
        pidfd_send_signal(process->pidfd, SIGKILL, NULL, 0);
    closep(&process->socket_fd);
}

static void forget_process(WorkerProcess *process) {
    kill_process(process);
    closep(&process->pidfd);
    charge_release(&process->charge);
}

static int start_parent(Spawner *spawner) {
    _cleanup_close_ int theirs = -1;
    pid_t pid = 0;

    forget_process(&spawner->parent);
    spawner->generation++;
    int r = make_sockets(spawner, &spawner->parent.socket_fd, &theirs);
    if (r >= 0)
        r = spawn(theirs, &pid);

    /* It waits for its first message, so the pid is still its own. */
    if (r >= 0)
        spawner->parent.pidfd = pidfd_open(pid, 0);
    return r;
}

int spawner_new(uint64_t timeout_ns, Spawner **ret) {
    Spawner *spawner = malloc(sizeof(*spawner));
    if (!spawner)
        return -ENOMEM;

    *spawner = (Spawner){timeout_ns, PTHREAD_MUTEX_INITIALIZER, {-1, -1}};
    *ret = spawner;
    return start_parent(spawner);
}

void spawner_free(Spawner *spawner) {
    if (!spawner)
        return;

    forget_process(&spawner->parent);
    ARRAY_FOREACH(process, &spawner->stuck)
        forget_process(process);
    array_clear(&spawner->stuck);
    free(spawner);
}

uint64_t spawner_timeout_ns(const Spawner *spawner) {
    return spawner->timeout_ns;
}

static void bury_the_dead(Spawner *spawner) {
    LOCK_SCOPE(&spawner->lock);

    for (size_t i = spawner->stuck.count; i-- > 0;)
        if (poll(&(struct pollfd){spawner->stuck.items[i].pidfd, POLLIN}, 1, 0) > 0) {
            forget_process(&spawner->stuck.items[i]);
            ARRAY_REMOVE(&spawner->stuck, i, 1);
        }
}

/* `*generation` is that of a parent that has let this caller down, or 0; it becomes the one asked.
 */
static int ask_parent(Spawner *spawner, int socket_fd, unsigned *generation) {
    LOCK_SCOPE(&spawner->lock);

    int r = *generation == spawner->generation ? start_parent(spawner) : 0;
    *generation = spawner->generation;
    return r < 0 ? r
                 : message_send(spawner->parent.socket_fd,
                                &(Message){.has_fd = true, .fd = socket_fd});
}

/* A new worker's first message is its own pidfd. */
static int fork_worker(Spawner *spawner, WorkerProcess *process, unsigned *generation) {
    _cleanup_(message_clear) Message greeting = {0};
    int theirs = -1;

    closep(&process->socket_fd);
    int r = make_sockets(spawner, &process->socket_fd, &theirs);
    if (r >= 0)
        r = ask_parent(spawner, theirs, generation);
    closep(&theirs);
    if (r >= 0)
        r = message_receive(process->socket_fd, clock_ns(CLOCK_MONOTONIC) + spawner->timeout_ns,
                            &greeting);
    if (r < 0)
        return r;

    process->pidfd = greeting.has_fd ? TAKE_FD(greeting.fd) : -1;
    return process->pidfd < 0 ? -EMFILE : 0;
}

static bool is_parents_fault(int code) {
    return code == -EPIPE || code == -ECONNRESET || code == -ETIMEDOUT || code == -EBADF;
}

int spawner_start(Spawner *spawner, Account *account, WorkerProcess *ret, Error *error) {
    _cleanup_(forget_process)
        WorkerProcess process = {-1, -1, charge_of(account, RESOURCE_WORKERS)};
    unsigned generation = 0;

    bury_the_dead(spawner);
    int r = charge_add(&process.charge, 1, error);
    if (r < 0)
        return error_set(error, r, "cannot start a worker: %s", error->text);

    r = fork_worker(spawner, &process, &generation);
    if (is_parents_fault(r))
        r = fork_worker(spawner, &process, &generation);
    if (r < 0)
        return error_set_errno(error, r, "cannot start a worker");

    *ret = TAKE(process, ((WorkerProcess){-1, -1}));
    return 0;
}

void spawner_end(Spawner *spawner, WorkerProcess *process, bool may_be_stuck) {
    kill_process(process);
    if (may_be_stuck && process->pidfd >= 0) {
        LOCK_SCOPE(&spawner->lock);

        if (ARRAY_PUSH(&spawner->stuck, *process) >= 0)
            *process = (WorkerProcess){-1, -1};
    }
    forget_process(process);
}
