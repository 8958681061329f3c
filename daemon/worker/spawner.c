#include "daemon/worker/spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "common/lock.h"
#include "common/text.h"
#include "proto/worker.h"

enum { MAX_KEPT = 16 };

typedef struct KeptWorker {
    Credentials rights;
    WorkerProcess process;
} KeptWorker;

struct Spawner {
    uint64_t timeout_ns;
    int program_fd; /* An upgrade replaces the file, and the next one may not understand us. */
    pthread_mutex_t lock;
    WorkerProcess parent; /* The process that forks them, which is nobody's to pay for. */
    unsigned generation;
    ARRAY(WorkerProcess) stuck;
    ARRAY(KeptWorker) kept;
};

/* Nothing of ours reaches it: no environment, no terminal and no log. */
static int spawn(int program_fd, int socket_fd, pid_t *ret_pid) {
    char *arguments[] = {WORKER_PROGRAM, NULL}, *environment[] = {NULL}, path[32];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    /* In glibc, none of these three can fail. */
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    snprintf(path, sizeof(path), "/proc/self/fd/%d", program_fd);
    int r = posix_spawn_file_actions_adddup2(&actions, socket_fd, WORKER_SOCKET_FD);
    for (int fd = STDIN_FILENO; r == 0 && fd <= STDERR_FILENO; fd++)
        r = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (r == 0)
        r = posix_spawn(ret_pid, path, &actions, &attributes, arguments, environment);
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
        r = spawn(spawner->program_fd, theirs, &pid);

    /* It waits for its first message, so the pid is still its own. */
    if (r >= 0)
        spawner->parent.pidfd = pidfd_open(pid, 0);
    return r;
}

int spawner_new(uint64_t timeout_ns, Spawner **ret, Error *error) {
    _cleanup_free_ char *self = realpath("/proc/self/exe", NULL);
    _cleanup_free_ char *path =
        self ? text_format("%.*s" WORKER_PROGRAM, (int)(path_basename(self) - self), self) : NULL;

    *ret = path ? malloc(sizeof(**ret)) : NULL;
    if (!*ret)
        return error_oom(error);

    _cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);
    **ret = (Spawner){timeout_ns, fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, WORKER_SOCKET_FD + 1),
                      PTHREAD_MUTEX_INITIALIZER, .parent = {-1, -1}};
    int r = (*ret)->program_fd < 0 ? negative_errno() : start_parent(*ret);
    return r < 0 ? error_set_errno(error, r, "cannot run %s", path) : 0;
}

static void kept_clear(KeptWorker *kept) {
    credentials_clear(&kept->rights);
    forget_process(&kept->process);
}

void spawner_free(Spawner *spawner) {
    if (!spawner)
        return;

    forget_process(&spawner->parent);
    ARRAY_FOREACH(process, &spawner->stuck)
        forget_process(process);
    ARRAY_FOREACH(kept, &spawner->kept)
        kept_clear(kept);
    array_clear(&spawner->stuck);
    array_clear(&spawner->kept);
    closep(&spawner->program_fd);
    free(spawner);
}

static bool has_died(const WorkerProcess *process) {
    return poll(&(struct pollfd){process->pidfd, POLLIN}, 1, 0) > 0;
}

void spawner_release_dead(Spawner *spawner) {
    LOCK_SCOPE(&spawner->lock);

    for (size_t i = spawner->stuck.count; i-- > 0;)
        if (has_died(&spawner->stuck.items[i])) {
            forget_process(&spawner->stuck.items[i]);
            ARRAY_REMOVE(&spawner->stuck, i, 1);
        }
}

/* Restarts the spawner first if it is of `*generation`, which has failed this caller before. */
static int ask_parent(Spawner *spawner, int socket_fd, unsigned *generation) {
    LOCK_SCOPE(&spawner->lock);

    int r = *generation == spawner->generation ? start_parent(spawner) : 0;
    *generation = spawner->generation;
    return r < 0 ? r
                 : message_send(spawner->parent.socket_fd, 0, (Bytes){0}, &(Attachment){socket_fd});
}

/* A new worker's first message is its own pidfd. */
static int fork_worker(Spawner *spawner, uint64_t deadline_ns, WorkerProcess *process,
                       unsigned *generation) {
    _cleanup_(message_clear) Message greeting = {.with = NO_ATTACHMENT};
    int theirs = -1;

    closep(&process->socket_fd);
    int r = make_sockets(spawner, &process->socket_fd, &theirs);
    if (r >= 0)
        r = ask_parent(spawner, theirs, generation);
    closep(&theirs);
    if (r >= 0)
        r = message_receive(process->socket_fd, deadline_ns, &greeting);
    if (r < 0)
        return r;

    process->pidfd = TAKE_FD(greeting.with.fd);
    return process->pidfd < 0 ? -EMFILE : 0;
}

int spawner_start(Spawner *spawner, uint64_t deadline_ns, WorkerProcess *process) {
    unsigned generation = 0;

    int r = fork_worker(spawner, deadline_ns, process, &generation);
    if (r == -EPIPE || r == -ECONNRESET || r == -ETIMEDOUT || r == -EBADF)
        r = fork_worker(spawner, deadline_ns + spawner->timeout_ns, process, &generation);
    return r;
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

void spawner_keep(Spawner *spawner, const Credentials *rights, WorkerProcess *process) {
    KeptWorker kept = {0};
    LOCK_SCOPE(&spawner->lock);

    charge_release(&process->charge);
    if (ARRAY_RESERVE_BOUNDED(&spawner->kept, MAX_KEPT, kept_clear) < 0 ||
        schema_copy(&credentials_schema, rights, &kept.rights) < 0)
        return;
    kept.process = TAKE(*process, ((WorkerProcess){-1, -1}));
    (void)ARRAY_PUSH(&spawner->kept, kept);
}

bool spawner_take_kept(Spawner *spawner, const Credentials *rights, WorkerProcess *process) {
    LOCK_SCOPE(&spawner->lock);

    for (size_t i = spawner->kept.count; process->pidfd < 0 && i-- > 0;) {
        KeptWorker *kept = &spawner->kept.items[i];
        if (!credentials_equal(&kept->rights, rights))
            continue;

        if (!has_died(&kept->process)) {
            process->socket_fd = TAKE_FD(kept->process.socket_fd);
            process->pidfd = TAKE_FD(kept->process.pidfd);
        }
        kept_clear(kept);
        ARRAY_REMOVE(&spawner->kept, i, 1);
    }
    return process->pidfd >= 0;
}

void spawner_end_kept(Spawner *spawner, uid_t uid) {
    LOCK_SCOPE(&spawner->lock);

    for (size_t i = spawner->kept.count; i-- > 0;)
        if (spawner->kept.items[i].rights.uid == uid) {
            kept_clear(&spawner->kept.items[i]);
            ARRAY_REMOVE(&spawner->kept, i, 1);
        }
}
