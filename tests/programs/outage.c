/*
 * A small server with incidents of known cause. Three threads named "server" go round a loop, a
 * "keeper" and a "peer" act when an incident needs them, and a "bystander" is always at work.
 *
 * Each line of input names an incident. The answer is "done" once it is over and the servers have
 * gone round again; for one that never ends, at once. The argument is a directory for files.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum { SERVERS = 3, INCIDENT_MS = 600, FILE_BYTES = 16 << 20, PAGE = 4096, US_PER_MS = 1000 };

typedef void Act(void);

static _Atomic(Act *) next_for_server, next_for_keeper;
static atomic_ulong rounds[SERVERS];
static atomic_bool is_saturated;
static atomic_uint awaiting_ledger;
static sem_t keeper_wanted, peer_wanted, keeper_began, act_ended;
static volatile unsigned long sink;

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;
static int listener, peer_fd;

static long read_ms(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define FOR_AN_INCIDENT \
    for (long end_ms = read_ms(CLOCK_MONOTONIC) + INCIDENT_MS; read_ms(CLOCK_MONOTONIC) < end_ms;)

/* On a busy machine it takes longer, and so still has its samples and outlasts chance stalls. */
#define WORK_FOR_AN_INCIDENT                                                                  \
    for (long end_ms = read_ms(CLOCK_MONOTONIC) + INCIDENT_MS,                                \
              end_cpu_ms = read_ms(CLOCK_THREAD_CPUTIME_ID) + INCIDENT_MS / 3;                \
         read_ms(CLOCK_MONOTONIC) < end_ms || read_ms(CLOCK_THREAD_CPUTIME_ID) < end_cpu_ms;) \
    churn(100000)

FRAME void churn(unsigned steps) {
    for (unsigned i = 0; i < steps; i++)
        sink += i;
}

FRAME void *bystander_work(void *unused) {
    for (;;)
        churn(100000);
    return unused;
}

/* What the keeper does */

FRAME void merge_pages(void) {
    sem_post(&keeper_began);
    WORK_FOR_AN_INCIDENT;
}

/* The incident begins only once a server waits, however late a busy machine lets that one run. */
FRAME void compact_ledger(void) {
    pthread_mutex_lock(&ledger);
    while (awaiting_ledger == 0)
        churn(1000);
    merge_pages();
    pthread_mutex_unlock(&ledger);
}

FRAME void reload_catalog(void) {
    pthread_rwlock_wrlock(&catalog);
    merge_pages();
    pthread_rwlock_unlock(&catalog);
}

static bool is_settled;

FRAME void settle_accounts(void) {
    merge_pages();
    pthread_mutex_lock(&journal);
    is_settled = true;
    pthread_cond_signal(&settled);
    pthread_mutex_unlock(&journal);
}

FRAME void rotate_log(void) {
    int fd = open("lock", O_CREAT | O_RDWR, 0600);

    REQUIRE(flock(fd, LOCK_EX) == 0);
    merge_pages();
    close(fd);
}

static atomic_bool first_is_taken;

FRAME void take_both_backwards(void) {
    pthread_mutex_lock(&journal);
    sem_post(&keeper_began);
    while (!first_is_taken)
        churn(1000);
    pthread_mutex_lock(&ledger);
}

static void *keep(void *unused) {
    for (;;)
        if (sem_wait(&keeper_wanted) == 0)
            next_for_keeper();
    return unused;
}

static void have_keeper(Act *act) {
    next_for_keeper = act;
    sem_post(&keeper_wanted);
    while (sem_wait(&keeper_began) < 0)
        continue;
}

/* The peer answers late. It stands for another host, as a packet wakes its reader in a softirq. */

static void *answer_late(void *unused) {
    for (;;)
        if (sem_wait(&peer_wanted) == 0) {
            usleep(INCIDENT_MS * US_PER_MS);
            REQUIRE(write(peer_fd, "", 1) == 1);
            close(peer_fd);
        }
    return unused;
}

static int ask_peer(void) {
    struct sockaddr_in address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    REQUIRE((peer_fd = accept(listener, NULL, NULL)) >= 0);
    sem_post(&peer_wanted);
    return fd;
}

/* The descriptor then leads elsewhere. */
static void reuse(int fd) {
    close(fd);
    REQUIRE(open("/dev/null", O_RDONLY) >= 0);
}

/* What a server does */

FRAME void query_database(void) {
    int fd = ask_peer();

    REQUIRE(recv(fd, &(char){0}, 1, 0) == 1);
    reuse(fd);
}

FRAME void poll_database(void) {
    struct pollfd fds[] = {{listener, POLLIN}, {ask_peer(), POLLIN}};

    REQUIRE(poll(fds, 2, -1) == 1);
    reuse(fds[1].fd);
}

FRAME void epoll_database(void) {
    int set = epoll_create1(0), fd = ask_peer();
    struct epoll_event event = {EPOLLIN};

    REQUIRE(epoll_ctl(set, EPOLL_CTL_ADD, listener, &event) == 0 &&
            epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0);
    REQUIRE(epoll_wait(set, &event, 1, -1) == 1);
    close(set);
    reuse(fd);
}

FRAME void read_queue(void) {
    mkfifo("queue", 0600);
    int fd = open("queue", O_RDWR);

    peer_fd = dup(fd);
    sem_post(&peer_wanted);
    REQUIRE(read(fd, &(char){0}, 1) == 1);
    reuse(fd);
}

FRAME void await_silent_peer(void) {
    int fd = ask_peer();

    REQUIRE(dup(peer_fd) >= 0);
    sem_post(&act_ended);
    REQUIRE(recv(fd, &(char[2]){0}, 2, MSG_WAITALL) == 2);
}

FRAME void replicate(void) {
    pthread_mutex_lock(&ledger);
    sem_post(&keeper_began);
    query_database();
    pthread_mutex_unlock(&ledger);
}

FRAME void await_settlement(void) {
    have_keeper(settle_accounts);
    pthread_mutex_lock(&journal);
    while (!is_settled)
        pthread_cond_wait(&settled, &journal);
    is_settled = false;
    pthread_mutex_unlock(&journal);
}

FRAME void append_log(void) {
    have_keeper(rotate_log);
    int fd = open("lock", O_RDWR);

    REQUIRE(flock(fd, LOCK_EX) == 0);
    close(fd);
}

FRAME void take_both(void) {
    have_keeper(take_both_backwards);
    pthread_mutex_lock(&ledger);
    first_is_taken = true;
    sem_post(&act_ended);
    pthread_mutex_lock(&journal);
}

static _Alignas(PAGE) char page[PAGE];

/* A fast disk's waits would vanish beside those for a CPU that follow each on a busy machine. */
static void go_before_others(bool wanted) {
    sched_setscheduler(0, wanted ? SCHED_FIFO : SCHED_OTHER, &(struct sched_param){wanted});
}

FRAME void commit_journal(void) {
    int fd = open("data", O_WRONLY);

    go_before_others(true);
    FOR_AN_INCIDENT REQUIRE(pwrite(fd, page, PAGE, 0) == PAGE && fsync(fd) == 0);
    go_before_others(false);
    close(fd);
}

FRAME void scan_table(void) {
    int fd = open("data", O_RDONLY | O_DIRECT);

    go_before_others(true);
    FOR_AN_INCIDENT REQUIRE(pread(fd, page, PAGE, (off_t)(sink++ * PAGE % FILE_BYTES)) == PAGE);
    go_before_others(false);
    close(fd);
}

FRAME void touch_index(void) {
    int fd = open("data", O_RDONLY);
    volatile char *index = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);

    madvise((void *)index, FILE_BYTES, MADV_RANDOM);
    go_before_others(true);
    FOR_AN_INCIDENT {
        madvise((void *)index, FILE_BYTES, MADV_DONTNEED);
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        for (size_t at = 0; at < FILE_BYTES; at += 64 * (size_t)PAGE)
            sink += (unsigned long)index[at];
    }
    go_before_others(false);
    munmap((void *)index, FILE_BYTES);
    close(fd);
}

FRAME void back_off(void) {
    usleep(INCIDENT_MS * US_PER_MS);
}

FRAME void rebuild_index(void) {
    WORK_FOR_AN_INCIDENT;
}

static atomic_bool hog_may_go;

static void *hog(void *unused) {
    while (!hog_may_go)
        churn(1000);
    return unused;
}

/* It shares one CPU with a thread of far more weight. */
FRAME void yield_to_hog(void) {
    cpu_set_t all, one = {0};
    pthread_t thread;

    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_getaffinity(0, sizeof(all), &all) == 0 &&
            sched_setaffinity(0, sizeof(one), &one) == 0);
    REQUIRE(pthread_create(&thread, NULL, hog, NULL) == 0);
    REQUIRE(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    FOR_AN_INCIDENT churn(1000);
    hog_may_go = true;
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    sched_setaffinity(0, sizeof(all), &all);
}

FRAME void read_balance(void) {
    awaiting_ledger++;
    pthread_mutex_lock(&ledger);
    awaiting_ledger--;
    pthread_mutex_unlock(&ledger);
    pthread_rwlock_rdlock(&catalog);
    pthread_rwlock_unlock(&catalog);
}

FRAME void handle_request(size_t server) {
    Act *act = server == 0 ? atomic_exchange(&next_for_server, NULL) : NULL;

    read_balance();
    churn(20000);
    if (act) {
        act();
        sem_post(&act_ended);
    }
    rounds[server]++;
}

FRAME void await_request(int set) {
    epoll_wait(set, &(struct epoll_event){0}, 1, is_saturated ? 0 : 3);
}

static void *serve(void *number) {
    for (int set = epoll_create1(0);;) {
        await_request(set);
        handle_request((size_t)number);
    }
    return NULL;
}

/* What the main thread does */

static void await_rounds(unsigned long count) {
    for (size_t server = 0; server < SERVERS; server++)
        for (unsigned long until = rounds[server] + count; rounds[server] < until;)
            usleep(US_PER_MS);
}

static void warm_up(void) {
    await_rounds(100);
}

/* For a while, every round finds work. */
static void saturate(void) {
    is_saturated = true;
    FOR_AN_INCIDENT usleep(US_PER_MS);
    is_saturated = false;
}

static void stay_saturated(void) {
    is_saturated = true;
}

static const struct {
    const char *name;
    Act *by_main, *by_keeper, *by_server;
    bool never_ends;
} incidents[] = {
    {"warm", warm_up},
    {"saturate", saturate},
    {"stay-saturated", stay_saturated},
    {"mutex", .by_keeper = compact_ledger},
    {"rwlock", .by_keeper = reload_catalog},
    {"chain", .by_keeper = replicate},
    {"condition", .by_server = await_settlement},
    {"file-lock", .by_server = append_log},
    {"socket", .by_server = query_database},
    {"poll", .by_server = poll_database},
    {"epoll", .by_server = epoll_database},
    {"pipe", .by_server = read_queue},
    {"fsync", .by_server = commit_journal},
    {"read", .by_server = scan_table},
    {"fault", .by_server = touch_index},
    {"starve", .by_server = yield_to_hog},
    {"sleep", .by_server = back_off},
    {"work", .by_server = rebuild_index},
    {"deadlock", .by_server = take_both, true},
    {"hang", .by_server = await_silent_peer, true},
};

static void play(size_t index) {
    if (incidents[index].by_main)
        incidents[index].by_main();
    if (incidents[index].by_keeper)
        have_keeper(incidents[index].by_keeper);
    next_for_server = incidents[index].by_server;
    while (incidents[index].by_server && sem_trywait(&act_ended) < 0)
        usleep(US_PER_MS);
    if (!incidents[index].never_ends)
        await_rounds(20);
}

static void start(const char *name, void *(*body)(void *), size_t number) {
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, body, (void *)number) == 0);
    pthread_setname_np(thread, name);
}

static void make_data(void) {
    int fd = open("data", O_CREAT | O_WRONLY, 0600);

    for (size_t at = 0; at < FILE_BYTES; at += PAGE)
        REQUIRE(write(fd, page, PAGE) == PAGE);
    REQUIRE(fsync(fd) == 0);
    close(fd);
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};

    REQUIRE(argc == 2 && chdir(argv[1]) == 0);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
            listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});

    start("bystander", bystander_work, 0);
    start("keeper", keep, 0);
    start("peer", answer_late, 0);
    for (size_t server = 0; server < SERVERS; server++)
        start("server", serve, server);

    setlinebuf(stdout);
    puts("ready");
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(line, "port") == 0) {
            printf("%u\n", ntohs(address.sin_port));
            continue;
        }
        if (strcmp(line, "make-data") == 0)
            make_data();
        for (size_t i = 0; i < sizeof(incidents) / sizeof(incidents[0]); i++)
            if (strcmp(line, incidents[i].name) == 0)
                play(i);
        puts("done");
    }
    return 0;
}
