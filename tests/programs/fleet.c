/*
 * A service of several processes, with incidents of known cause. A "waiter" goes round a loop, a
 * "holder" acts when an incident needs it, a "proxy" rests in an event loop, and a "bystander" is
 * always at work. Those are their names, and each has a title that says what it does.
 *
 * After "ready" it prints their pids, a line each. Each line of input then names an incident, and
 * the answer is "done" once that is over. The argument is a directory for files.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/asleep.h"

#define FRAME __attribute__((noinline, used)) static
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum { INCIDENT_MS = 400, ROUNDS = 20, US_PER_MS = 1000 };

typedef void Act(void);

static struct {
    pthread_mutex_t ledger;
    sem_t holder_began, result_ready, act_ended;
    _Atomic(Act *) next_for_waiter, next_for_holder;
    atomic_ulong rounds;
    pid_t waiter;
    _Atomic pid_t victim; /* Its next sleep is its wait for the holder. 0 between incidents. */
} * shared;

/* Each has the waiter's or the proxy's end first, and the holder's second. */
static int orders[2], pipe_ends[2], unix_ends[2], tcp_ends[2], upstream[2];
static int requests[2], signals;

static char *title;
static size_t title_room;
static volatile unsigned long sink;

static void set_title(const char *role, const char *state) {
    memset(title, 0, title_room);
    snprintf(title, title_room, "fleet: %s %s", role, state);
}

static long read_ms(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FRAME void churn(void) {
    for (unsigned i = 0; i < 100000; i++)
        sink += i;
}

static void send_byte(int fd) {
    REQUIRE(write(fd, "x", 1) == 1);
}

static void take_byte(int fd) {
    REQUIRE(read(fd, &(char){0}, 1) == 1);
}

static bool victim_waits(void) {
    pid_t victim = shared->victim;

    return victim && is_asleep(victim);
}

/* What the holder does */

/* On a busy machine it takes longer, and so still has its samples and outlasts chance stalls. */
FRAME void work_for_long(const char *state) {
    set_title("holder", state);
    sem_post(&shared->holder_began);
    while (!victim_waits())
        churn();

    long end_ms = read_ms(CLOCK_MONOTONIC) + INCIDENT_MS;
    long end_cpu_ms = read_ms(CLOCK_THREAD_CPUTIME_ID) + INCIDENT_MS / 3;
    while (read_ms(CLOCK_MONOTONIC) < end_ms || read_ms(CLOCK_THREAD_CPUTIME_ID) < end_cpu_ms)
        churn();
}

FRAME void hold_mutex(void) {
    pthread_mutex_lock(&shared->ledger);
    work_for_long("mutex");
    pthread_mutex_unlock(&shared->ledger);
}

FRAME void hold_semaphore(void) {
    work_for_long("semaphore");
    sem_post(&shared->result_ready);
}

FRAME void hold_file_lock(void) {
    int fd = open("lock", O_CREAT | O_RDWR, 0600);

    REQUIRE(flock(fd, LOCK_EX) == 0);
    work_for_long("file_lock");
    close(fd);
}

FRAME void hold_signal(void) {
    work_for_long("signal");
    kill(shared->waiter, SIGUSR1);
}

FRAME void hold_pipe(void) {
    work_for_long("pipe");
    send_byte(pipe_ends[1]);
}

FRAME void hold_unix(void) {
    work_for_long("unix");
    send_byte(unix_ends[1]);
}

FRAME void hold_tcp(void) {
    work_for_long("tcp");
    send_byte(tcp_ends[1]);
}

FRAME void answer_proxy(void) {
    work_for_long("request");
    send_byte(upstream[1]);
}

static void begin_transaction(void) {
    pthread_mutex_lock(&shared->ledger);
    sem_post(&shared->holder_began);
}

static void end_transaction(void) {
    pthread_mutex_unlock(&shared->ledger);
}

static void do_little(void) {
    sem_post(&shared->holder_began);
}

FRAME void store_total(void) {
    static int *volatile nowhere;

    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
}

FRAME void run_holder(void) {
    for (;;) {
        take_byte(orders[1]);
        shared->next_for_holder();
        set_title("holder", "idle");
    }
}

/* What the waiter does */

FRAME void await_mutex(void) {
    pthread_mutex_lock(&shared->ledger);
    pthread_mutex_unlock(&shared->ledger);
}

FRAME void await_transaction(void) {
    await_mutex();
}

FRAME void await_semaphore(void) {
    sem_wait(&shared->result_ready);
}

FRAME void await_file_lock(void) {
    int fd = open("lock", O_RDWR);

    REQUIRE(flock(fd, LOCK_EX) == 0);
    close(fd);
}

FRAME void await_signal(void) {
    struct signalfd_siginfo signal;

    REQUIRE(read(signals, &signal, sizeof(signal)) > 0);
}

FRAME void await_pipe(void) {
    take_byte(pipe_ends[0]);
}

FRAME void await_unix(void) {
    take_byte(unix_ends[0]);
}

FRAME void await_tcp(void) {
    take_byte(tcp_ends[0]);
}

FRAME void handle(Act *act) {
    shared->victim = getpid();
    act();
    sem_post(&shared->act_ended);
}

FRAME void run_waiter(void) {
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    signals = signalfd(-1, &wanted, 0);
    for (;; shared->rounds++) {
        Act *act = atomic_exchange(&shared->next_for_waiter, NULL);

        if (act)
            handle(act);
        nanosleep(&(struct timespec){0, 2000000}, NULL);
    }
}

/* The others */

FRAME void run_proxy(void) {
    int epoll = epoll_create1(0);
    struct epoll_event event;

    epoll_ctl(epoll, EPOLL_CTL_ADD, requests[0],
              &(struct epoll_event){EPOLLIN, {.fd = requests[0]}});
    epoll_ctl(epoll, EPOLL_CTL_ADD, upstream[0],
              &(struct epoll_event){EPOLLIN, {.fd = upstream[0]}});
    for (;;) {
        if (epoll_wait(epoll, &event, 1, -1) < 1)
            continue;
        take_byte(event.data.fd);
        if (event.data.fd == requests[0]) {
            shared->victim = getpid();
            send_byte(orders[0]);
        } else {
            sem_post(&shared->act_ended);
        }
    }
}

FRAME void run_bystander(void) {
    for (;;)
        churn();
}

static pid_t start(const char *role, Act *body) {
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, role);
        set_title(role, "idle");
        sem_post(&shared->act_ended);
        body();
    }
    REQUIRE(pid > 0 && sem_wait(&shared->act_ended) == 0);
    return pid;
}

static void have_holder(Act *act) {
    shared->next_for_holder = act;
    send_byte(orders[0]);
}

/* An order that finds the holder awake would look like a backlog. */
static void await_sleep(pid_t pid) {
    do
        usleep(US_PER_MS);
    while (!is_asleep(pid));
}

/* Both the waiter and the holder go round. */
static void go_round(pid_t holder) {
    for (int i = 0; i < ROUNDS; i++) {
        await_sleep(holder);
        have_holder(do_little);
        sem_wait(&shared->holder_began);
        for (unsigned long before = shared->rounds; shared->rounds == before;)
            usleep(US_PER_MS);
    }
}

static void play(const char *incident, pid_t holder) {
    static const struct {
        const char *name;
        Act *by_holder, *by_waiter;
    } causes[] = {
        {"mutex", hold_mutex, await_mutex},
        {"semaphore", hold_semaphore, await_semaphore},
        {"file_lock", hold_file_lock, await_file_lock},
        {"signal", hold_signal, await_signal},
        {"pipe", hold_pipe, await_pipe},
        {"unix", hold_unix, await_unix},
        {"tcp", hold_tcp, await_tcp},
        {"transaction", begin_transaction, await_transaction},
    };

    if (strcmp(incident, "crash") == 0) {
        have_holder(store_total);
        waitpid(holder, NULL, 0);
        return;
    }
    if (strcmp(incident, "request") == 0) {
        shared->next_for_holder = answer_proxy;
        send_byte(requests[1]);
        sem_wait(&shared->holder_began);
        sem_wait(&shared->act_ended);
    }
    for (size_t i = 0; i < sizeof(causes) / sizeof(causes[0]); i++) {
        if (strcmp(incident, causes[i].name) != 0)
            continue;

        have_holder(causes[i].by_holder);
        sem_wait(&shared->holder_began);
        shared->next_for_waiter = causes[i].by_waiter;
        if (causes[i].by_holder == begin_transaction) {
            while (!victim_waits())
                usleep(US_PER_MS);
            await_sleep(holder);
            usleep(INCIDENT_MS * US_PER_MS);
            have_holder(end_transaction);
        }
        sem_wait(&shared->act_ended);
    }
    shared->victim = 0;
    go_round(holder);
    await_sleep(holder);
}

static void connect_over_tcp(int ends[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
            listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    REQUIRE(connect(ends[0], (struct sockaddr *)&address, sizeof(address)) == 0);
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
}

static void set_up(void) {
    int *pairs[] = {orders, unix_ends, upstream, requests};
    pthread_mutexattr_t attributes;

    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared != MAP_FAILED && pipe(pipe_ends) == 0);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->ledger, &attributes);
    sem_init(&shared->holder_began, 1, 0);
    sem_init(&shared->result_ready, 1, 0);
    sem_init(&shared->act_ended, 1, 0);
    for (size_t i = 0; i < sizeof(pairs) / sizeof(pairs[0]); i++)
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]) == 0);
    connect_over_tcp(tcp_ends);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && chdir(argv[1]) == 0);
    title = argv[0];
    title_room = strlen(argv[0]) + strlen(argv[1]) + 2;
    set_up();

    pid_t waiter = shared->waiter = start("waiter", run_waiter);
    pid_t holder = start("holder", run_holder);
    pid_t proxy = start("proxy", run_proxy);
    pid_t bystander = start("bystander", run_bystander);

    setlinebuf(stdout);
    printf("ready\n%d\n%d\n%d\n%d\n", waiter, holder, proxy, bystander);
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        line[strcspn(line, "\n")] = '\0';
        play(line, holder);
        puts("done");
    }
    return 0;
}
