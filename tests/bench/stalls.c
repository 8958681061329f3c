/*
 * Usage: bench-stalls SECONDS
 *
 * Counts what --on-stall 300ms finds in healthy servers. Three each of Redis, nginx and PostgreSQL
 * run side by side, under idle, steady and bursty load from clients that time every request.
 */
#include <arpa/inet.h>

#include "common/io.h"
#include "tests/bench/servers.h"

#define SLOW_NS (150 * NS_PER_MS)

enum { CONNECTIONS = 2, SKIPPED = 77 };

typedef enum Load { IDLE, STEADY, BURSTY, LOADS } Load;

typedef struct Span {
    uint64_t from_ns, to_ns;
} Span;

typedef struct Protocol {
    Server (*start)(void);
    void (*greet)(int fd);
    void (*ask)(int fd, unsigned number);
} Protocol;

typedef struct Caller {
    const Protocol *protocol;
    Load load;
    int fd;
    pthread_t thread;
    uint64_t requests;
    ARRAY(Span) slow;
} Caller;

static uint64_t end_ns;

/* Each answer ends with these bytes, which it has nowhere else. */
static void exchange(int fd, const void *request, size_t size, const char *ending,
                     size_t ending_size) {
    char answer[4096];
    size_t got = 0;

    if (write_all(fd, request, size) < 0)
        die("cannot send a request");
    while (got < ending_size || memcmp(answer + got - ending_size, ending, ending_size) != 0) {
        ssize_t n = read(fd, answer + got, sizeof(answer) - got);

        if (n <= 0)
            die("a server has hung up");
        got += (size_t)n;
    }
}

static void ask_redis(int fd, unsigned number) {
    _cleanup_free_ char *request = format("INCR key:%u\r\n", number % 100000);

    exchange(fd, request, strlen(request), "\r\n", 2);
}

static void ask_nginx(int fd, _unused_ unsigned number) {
    static const char request[] = "GET /page HTTP/1.1\r\nHost: bench\r\n\r\n";

    exchange(fd, request, strlen(request), " text", strlen(" text"));
}

#define READY_FOR_QUERY "Z\0\0\0\5I"

static void greet_postgresql(int fd) {
    static const char startup[] = "\0\0\0\46\0\3\0\0user\0bench\0database\0postgres\0";

    exchange(fd, startup, sizeof(startup), READY_FOR_QUERY, sizeof(READY_FOR_QUERY) - 1);
}

/* One in eight writes, and so waits for the disk. */
static void ask_postgresql(int fd, unsigned number) {
    char message[256] = "Q";
    int length = snprintf(message + 5, sizeof(message) - 5, "%s WHERE aid = %u",
                          number % 8 ? "SELECT abalance FROM pgbench_accounts"
                                     : "UPDATE pgbench_accounts SET abalance = abalance + 1",
                          number * 7919 % 100000 + 1);

    memcpy(message + 1, &(uint32_t){htonl((uint32_t)length + 5)}, sizeof(uint32_t));
    exchange(fd, message, (size_t)length + 6, READY_FOR_QUERY, sizeof(READY_FOR_QUERY) - 1);
}

/* A burst takes the first second of every ten, with no pause. */
static uint64_t pause_ns(Load load, uint64_t now_ns) {
    uint64_t in_cycle_ns = now_ns % (10 * NS_PER_S);

    return load == IDLE             ? 45 * NS_PER_S
           : load == STEADY         ? 10 * NS_PER_MS
           : in_cycle_ns < NS_PER_S ? 0
                                    : 10 * NS_PER_S - in_cycle_ns;
}

static void *call(void *argument) {
    Caller *caller = argument;

    for (uint64_t from_ns; (from_ns = clock_ns(RECORDING_CLOCK)) < end_ns;) {
        caller->protocol->ask(caller->fd,
                              (unsigned)caller->requests++ + (unsigned)caller->fd * 1000);

        uint64_t to_ns = clock_ns(RECORDING_CLOCK),
                 ns = MIN(pause_ns(caller->load, to_ns), end_ns - MIN(end_ns, to_ns));
        if (to_ns - from_ns >= SLOW_NS && ARRAY_PUSH(&caller->slow, (Span){from_ns, to_ns}) < 0)
            die("out of memory");
        if (ns > 0)
            usleep((useconds_t)(ns / NS_PER_US));
    }
    return NULL;
}

typedef struct Trial {
    Subject subject;
    Server server;
    Caller callers[CONNECTIONS];
} Trial;

static void watch_all_processes(Trial *trial) {
    pid_t leader = trial->server.leader;
    char *rest = output_of(ARGV("cat", format("/proc/%d/task/%d/children", leader, leader)));

    for (pid_t pid = leader; pid; pid = (pid_t)strtol(rest, &rest, 10))
        subject_watch(&trial->subject, pid);
}

static void trial_start(Trial *trial, const Protocol *protocol, Load load) {
    trial->subject = subject_start();
    trial->server = protocol->start();
    for (size_t i = 0; i < CONNECTIONS; i++) {
        trial->callers[i] = (Caller){protocol, load, server_connect(&trial->server)};
        if (protocol->greet)
            protocol->greet(trial->callers[i].fd);
    }
    watch_all_processes(trial);
}

static bool was_slow(const Trial *trial, Span stall) {
    for (size_t i = 0; i < CONNECTIONS; i++)
        if (ARRAY_FIND(slow, &trial->callers[i].slow,
                       slow->from_ns < stall.to_ns && stall.from_ns < slow->to_ns))
            return true;
    return false;
}

/* A server can lack a CPU while nobody asks it anything. That is true, though no latency shows it.
 */
static bool lacked_cpu(const char *recording, uint64_t from_ns) {
    _cleanup_free_ char *state = output_of(ARGV(
        "sh", "-c", "\"$0\" report --json \"$1\" | jq \"$2\"", built("client/ptctl/ptctl"),
        recording,
        format(".stalls | min_by(.startNs - %ju | fabs) | .causes[-1].state", (uintmax_t)from_ns)));
    return strstr(state, "runnable");
}

static void trial_finish(Trial *trial) {
    static const char *const loads[] = {"idle", "steady", "bursty"};
    BatchReply stopped = subject_stop_sessions(&trial->subject, 0);
    size_t slow = 0, starved = 0, unexplained = 0;
    uint64_t requests = 0;

    ARRAY_FOREACH(recording, &stopped.recordings) {
        _cleanup_(manifest_clear) Manifest manifest = {0};
        _cleanup_close_ int fd = open(recording->path, O_RDONLY | O_CLOEXEC);
        Error error;

        if (manifest_load(fd, &manifest, &error) < 0)
            die("%s", error.text);
        if (was_slow(trial, (Span){manifest.trigger.start_ns, manifest.trigger.time_ns}))
            slow++;
        else if (lacked_cpu(recording->path, manifest.trigger.start_ns))
            starved++;
        else if (unexplained++ < 2)
            printf("%.2000s\n",
                   output_of(ARGV(built("client/ptctl/ptctl"), "report", recording->path)));
    }
    for (size_t i = 0; i < CONNECTIONS; i++) {
        requests += trial->callers[i].requests;
        close(trial->callers[i].fd);
    }
    expect_at_most(
        0, (double)unexplained,
        "unexplained triggers in %ju requests to %s, %s; %zu with a slow request, %zu for lack of a CPU",
        (uintmax_t)requests, trial->server.name, loads[trial->callers->load], slow, starved);
    server_stop(&trial->server);
    subject_stop(&trial->subject);
}

int main(int argc, char **argv) {
    static const Protocol protocols[] = {{redis_start, NULL, ask_redis},
                                         {nginx_start, NULL, ask_nginx},
                                         {postgresql_start, greet_postgresql, ask_postgresql}};
    static Trial trials[ELEMENTSOF(protocols) * LOADS];

    if (argc != 2)
        die("give the number of seconds");
    if (geteuid() != 0) {
        puts("needs root, for the shared hooks");
        return SKIPPED;
    }

    for (size_t i = 0; i < ELEMENTSOF(trials); i++)
        trial_start(&trials[i], &protocols[i / LOADS], (Load)(i % LOADS));
    end_ns = clock_ns(RECORDING_CLOCK) + strtoull(argv[1], NULL, 10) * NS_PER_S;
    for (size_t i = 0; i < ELEMENTSOF(trials) * CONNECTIONS; i++) {
        Caller *caller = &trials[i / CONNECTIONS].callers[i % CONNECTIONS];

        pthread_create(&caller->thread, NULL, call, caller);
    }
    for (size_t i = 0; i < ELEMENTSOF(trials) * CONNECTIONS; i++)
        pthread_join(trials[i / CONNECTIONS].callers[i % CONNECTIONS].thread, NULL);
    for (size_t i = 0; i < ELEMENTSOF(trials); i++)
        trial_finish(&trials[i]);
    return verdict();
}
