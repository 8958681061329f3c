/*
 * Usage: bench-soak SOCKET ROUNDS
 *
 * Several players attach, snapshot and stop, while targets die or exec and clients hang up at
 * seeded random moments. They also move, rename and delete recordings behind its back.
 * The daemon, which must be idle, has to end with what it began with.
 */
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/text.h"
#include "proto/control.h"
#include "proto/varlink.h"
#include "tests/bench/measure.h"

enum {
    PLAYERS = 4,
    WARM_UP_SHARE = 10, /* Threads and their heaps come into use in the first tenth. */
    LONGEST_PAUSE_US = 3000,
    SETTLE_TRIES = 1000,
    SETTLE_US = 10000,
    HEAP_SLACK_KIB = 1024,
    ROUNDS_TO_JUDGE_MEMORY = 5000, /* A shorter soak leaves that to LeakSanitizer. */
};

typedef enum Mishap { TARGET_DIES, TARGET_EXECS, CLIENT_VANISHES, NO_MISHAP } Mishap;

typedef struct Subject {
    pid_t pid;
    int orders_fd;
    bool disturbed;
    unsigned short seed[3];
} Subject;

typedef struct Soak {
    const char *socket;
    const char *puppet;
    pid_t daemon;
    atomic_uint meddlings;
    atomic_long rounds_begun;
    long last_round;
    atomic_uint mishaps[NO_MISHAP + 1];
    atomic_uint recordings;
} Soak;

static unsigned below(Subject *subject, unsigned bound) {
    return (unsigned)nrand48(subject->seed) % bound;
}

static int dial(const Soak *soak) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    Error error;

    if (fd < 0 || unix_address(soak->socket, &address, &error) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        die("cannot connect to %s", soak->socket);
    return fd;
}

static int send_call(const Soak *soak, const char *method, const char *members) {
    _cleanup_free_ char *call = text_format(
        "{\"method\":\"" CONTROL_INTERFACE ".%s\",\"parameters\":{%s}}", method, members);
    int fd = dial(soak);

    if (!call || write_all(fd, call, strlen(call) + 1) < 0)
        die("cannot call %s", method);
    return fd;
}

static json_object *receive_reply(int fd) {
    VarlinkInbox inbox = {0};
    json_object *reply = NULL;
    Error error;

    while (varlink_inbox_take(&inbox, SIZE_MAX, &reply, &error) <= 0)
        if (varlink_inbox_fill(&inbox, fd) <= 0)
            die("the daemon hung up");
    array_clear(&inbox.bytes);
    return reply;
}

static json_object *member(json_object *reply, const char *name) {
    return json_object_object_get(json_object_object_get(reply, "parameters"), name);
}

static size_t length_of(json_object *reply, const char *name) {
    return member(reply, name) ? json_object_array_length(member(reply, name)) : 0;
}

static bool has_failed(json_object *reply) {
    return json_object_object_get(reply, "error") || length_of(reply, "failures") > 0;
}

static json_object *call(const Soak *soak, const char *method, const char *members) {
    _cleanup_close_ int fd = send_call(soak, method, members);

    return receive_reply(fd);
}

static Subject subject_start(const Soak *soak) {
    int orders[2];

    if (pipe2(orders, O_CLOEXEC) < 0)
        die("cannot make a pipe");

    pid_t pid = fork();
    if (pid < 0)
        die("cannot fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(orders[0], STDIN_FILENO);
        if (freopen("/dev/null", "w", stdout))
            execl(soak->puppet, soak->puppet, NULL);
        _exit(EXIT_FAILURE);
    }
    close(orders[0]);
    return (Subject){pid, orders[1]};
}

/* Whatever was not killed here must end well. */
static void subject_end(Subject *subject) {
    int status;

    closep(&subject->orders_fd);
    if (waitpid(subject->pid, &status, 0) < 0 || (status != 0 && status != SIGKILL))
        die("process %d came to harm", subject->pid);
}

/* A call may fail only once something has befallen its round. */
static void step(Soak *soak, Subject *subject, const char *method, const char *members) {
    _cleanup_close_ int fd = send_call(soak, method, members);
    Mishap mishap = below(subject, 4) == 0 ? below(subject, NO_MISHAP) : NO_MISHAP;

    soak->mishaps[mishap]++;
    if (mishap != NO_MISHAP) {
        subject->disturbed = true;
        usleep(below(subject, LONGEST_PAUSE_US));
    }
    if (mishap == TARGET_DIES)
        kill(subject->pid, SIGKILL);
    if (mishap == TARGET_EXECS)
        dprintf(subject->orders_fd, "churn 2\nexec %s\n", soak->puppet);
    if (mishap == CLIENT_VANISHES)
        return;

    _cleanup_json_ json_object *reply = receive_reply(fd);
    if (has_failed(reply) && (!subject->disturbed || strstr(json_to_line(reply), "pttraced.conf")))
        die("%s failed: %s", method, json_to_line(reply));
}

static json_object *field(json_object *reply, const char *list, size_t index, const char *name) {
    return json_object_object_get(json_object_array_get_idx(member(reply, list), index), name);
}

/* For those whose clients did not wait for them. Another player may get there first. */
static void stop_exited_sessions(const Soak *soak) {
    _cleanup_json_ json_object *list = call(soak, "List", "");

    for (size_t i = 0; i < length_of(list, "sessions"); i++) {
        _cleanup_free_ char *which =
            text_format("\"pid\":%s", json_to_line(field(list, "sessions", i, "pid")));

        if (streq(json_object_get_string(field(list, "sessions", i, "state")), "exited"))
            json_object_put(call(soak, "Stop", which));
    }
}

/* As an operator might. Returns true if it is no longer at that path. */
static bool meddle_with(Soak *soak, const char *path) {
    enum { DELETE, MOVE_OUT, RENAME, WAYS };
    unsigned number = soak->meddlings++;
    int user_dir = (int)(path_basename(path) - path);
    _cleanup_free_ char *outside = text_format("%.*s../../moved-%u", user_dir, path, number);
    _cleanup_free_ char *renamed = text_format("%.*srenamed-%u", user_dir, path, number);

    switch (number % (2 * WAYS)) {
    case DELETE:
        return remove_tree_at(AT_FDCWD, path) == 0;
    case MOVE_OUT:
        return rename(path, outside) == 0 && remove_tree_at(AT_FDCWD, outside) == 0;
    case RENAME:
        return rename(path, renamed) == 0;
    default:
        return false;
    }
}

static void tidy_up(Soak *soak) {
    stop_exited_sessions(soak);

    _cleanup_json_ json_object *list = call(soak, "Recordings", "");
    for (size_t i = 0; i < length_of(list, "recordings"); i++) {
        if (meddle_with(soak, json_object_get_string(field(list, "recordings", i, "path"))))
            continue;

        _cleanup_free_ char *which =
            text_format("\"recording\":%s", json_to_line(field(list, "recordings", i, "path")));
        _cleanup_json_ json_object *reply = call(soak, "Remove", which);

        if (!has_failed(reply))
            soak->recordings++;
        else if (!strstr(json_to_line(reply), "NoSuchRecording"))
            die("Remove failed: %s", json_to_line(reply));
    }
}

static void play_round(Soak *soak, long round) {
    Subject subject = subject_start(soak);
    _cleanup_free_ char *which = text_format("\"pid\":%d", subject.pid);
    _cleanup_free_ char *how = text_format("%s,\"bufferBytes\":65536", which);

    subject.seed[0] = subject.seed[1] = (unsigned short)round;
    step(soak, &subject, "Attach", how);
    step(soak, &subject, "Snapshot", which);
    step(soak, &subject, "Stop", which);
    subject_end(&subject);
    tidy_up(soak);
}

static void *play(void *context) {
    Soak *soak = context;

    for (long round; (round = ++soak->rounds_begun) <= soak->last_round;)
        play_round(soak, round);
    return NULL;
}

static void play_until(Soak *soak, long last_round) {
    pthread_t players[PLAYERS];

    soak->rounds_begun = TAKE(soak->last_round, last_round);
    for (size_t i = 0; i < PLAYERS; i++)
        if (pthread_create(&players[i], NULL, play, soak) != 0)
            die("cannot start a thread");
    for (size_t i = 0; i < PLAYERS; i++)
        pthread_join(players[i], NULL);
}

static void play_quiet_round(const Soak *soak) {
    Subject subject = subject_start(soak);
    _cleanup_free_ char *which = text_format("\"pid\":%d", subject.pid);

    json_object_put(call(soak, "Attach", which));
    json_object_put(call(soak, "Snapshot", which));
    subject_end(&subject);
}

typedef struct Holdings {
    double descriptors, mappings, workers, store_bytes, memory_kib;
} Holdings;

static double count_in(pid_t pid, const char *file, const char *part) {
    _cleanup_free_ char *path = text_format("/proc/%d/%s", pid, file), *text = NULL;
    double count = 0;

    if (read_text_at(AT_FDCWD, path, SIZE_MAX, &text) < 0)
        die("cannot read %s", path);
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

/* The number after `key`, or 0 if the file has none. */
static long number_in(pid_t pid, const char *file, const char *key) {
    _cleanup_free_ char *path = text_format("/proc/%d/%s", pid, file), *text = NULL;
    const char *at = read_text_at(AT_FDCWD, path, SIZE_MAX, &text) < 0 ? NULL : strstr(text, key);

    return at ? strtol(at + strlen(key), NULL, 10) : 0;
}

static double count_workers(pid_t daemon) {
    _cleanup_free_ char *own = text_format("task/%d/children", daemon);
    pid_t spawner = (pid_t)number_in(daemon, own, "");
    _cleanup_free_ char *theirs = text_format("task/%d/children", spawner);

    return count_in(spawner, theirs, " ");
}

static double count_descriptors(pid_t pid) {
    _cleanup_free_ char *path = text_format("/proc/%d/fd", pid);
    _cleanup_(closedirp) DIR *dir = opendir(path);
    double count = 0;

    if (!dir)
        die("cannot read %s", path);
    while (dir_next(dir))
        count++;
    return count;
}

/* While a call's connection is open, so that there is no doubt whether it counts. */
static Holdings measure(const Soak *soak) {
    _cleanup_close_ int fd = send_call(soak, "Counters", "");
    _cleanup_json_ json_object *counters = receive_reply(fd);

    return (Holdings){
        count_descriptors(soak->daemon),
        count_in(soak->daemon, "maps", " /") + count_in(soak->daemon, "maps", "perf_event"),
        count_workers(soak->daemon),
        json_object_get_double(member(counters, "storeBytes")),
        (double)number_in(soak->daemon, "status", "RssAnon:"),
    };
}

static Holdings play_and_settle(Soak *soak, long last_round, const Holdings *idle) {
    Holdings now = {0};

    play_until(soak, last_round);
    for (int tries = 0; tries < SETTLE_TRIES; tries++, usleep(SETTLE_US)) {
        tidy_up(soak);
        now = measure(soak);
        if (now.descriptors <= idle->descriptors && now.mappings <= idle->mappings &&
            now.workers == 0 && now.store_bytes == 0)
            break;
    }
    return now;
}

static pid_t find_daemon(const Soak *soak) {
    _cleanup_close_ int fd = dial(soak);
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        die("cannot tell who listens on %s", soak->socket);
    return peer.pid;
}

int main(int argc, char **argv) {
    if (argc != 3)
        die("usage: bench-soak SOCKET ROUNDS");

    _cleanup_free_ char *puppet = built("tests/programs/puppet");
    Soak soak = {argv[1], puppet};
    long rounds = strtol(argv[2], NULL, 10);

    signal(SIGPIPE, SIG_IGN);
    soak.daemon = find_daemon(&soak);

    /* The event loop opens a clock's descriptor when it first needs it, and keeps it. */
    play_quiet_round(&soak);
    Holdings first = play_and_settle(&soak, 0, &(Holdings){INT_MAX, INT_MAX});
    Holdings warm = play_and_settle(&soak, rounds / WARM_UP_SHARE, &first);
    Holdings last = play_and_settle(&soak, rounds, &first);

    printf(
        "%ld rounds; %u recordings removed through the daemon, and the rest by hand; %u kills, %u execs and %u clients that vanished\n",
        rounds, soak.recordings, soak.mishaps[TARGET_DIES], soak.mishaps[TARGET_EXECS],
        soak.mishaps[CLIENT_VANISHES]);
    expect_at_most(first.descriptors, last.descriptors, "descriptors");
    expect_at_most(first.mappings, last.mappings, "mappings of files and rings");
    expect_at_most(0, last.workers, "workers");
    expect_at_most(0, last.store_bytes, "bytes that count against the store");
    if (rounds >= ROUNDS_TO_JUDGE_MEMORY)
        expect_at_most(HEAP_SLACK_KIB, last.memory_kib - warm.memory_kib,
                       "KiB gained since the first tenth (%.0f KiB at the start, %.0f at the end)",
                       first.memory_kib, last.memory_kib);
    return verdict();
}
