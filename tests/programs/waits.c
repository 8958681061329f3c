/*
 * Work and waits of known length. Each line of input is a command and its argument. The answer is
 * one number: unless the command says otherwise, the nanoseconds that it took by its own clock.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

enum { NS_PER_US = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

static const char *argument;
static long number;
static volatile uint64_t sink;

static int64_t read_clock(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void check(int succeeded) {
    if (!succeeded) {
        perror("waits");
        exit(1);
    }
}

FRAME int64_t spin(int64_t ns) {
    int64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID), now = start;

    for (; now < start + ns; now = read_clock(CLOCK_THREAD_CPUTIME_ID))
        for (unsigned i = 0; i < 20000; i++)
            sink += i;
    return now - start;
}

FRAME int64_t nap(int64_t ns) {
    int64_t start = read_clock(CLOCK_MONOTONIC_RAW);

    nanosleep(&(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, NULL);
    return read_clock(CLOCK_MONOTONIC_RAW) - start;
}

/* The CPU time in larger_share() and in smaller_share(), and all the time in short_rest(). */
static int64_t spent[3];

FRAME void short_rest(void) {
    spent[2] += nap(NS_PER_MS);
}

FRAME int64_t work_in_bursts(int64_t burst_ns) {
    int64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);

    for (long i = 0; i < number; i++) {
        spin(burst_ns);
        short_rest();
    }
    return read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

FRAME void larger_share(void) {
    spent[0] += work_in_bursts(3 * NS_PER_MS);
}

FRAME void smaller_share(void) {
    spent[1] += work_in_bursts(NS_PER_MS);
}

/*
 * So many bursts of each. Were they to take turns, a timer that fires late would fall in step with
 * them, and the shares would tell more about the machine than about the recording.
 */
FRAME int64_t mix(void) {
    larger_share();
    smaller_share();
    return 0;
}

static int64_t tell_spent(void) {
    return spent[number];
}

/* For so many milliseconds. */
FRAME int64_t stall(void) {
    return nap(number * NS_PER_MS);
}

/* So many waits, far more often than each could be an event. */
FRAME int64_t chatter(void) {
    int64_t ns = 0;

    for (long i = 0; i < number; i++)
        ns += nap(20 * NS_PER_US);
    return ns;
}

FRAME void *live_briefly(void *unused) {
    nap(100 * NS_PER_MS);
    return unused;
}

/* So many threads, which all have ended by the answer. */
static int64_t start_brief_threads(void) {
    pthread_t *threads = calloc((size_t)number, sizeof(*threads));

    check(threads != NULL);
    for (long i = 0; i < number; i++)
        check(pthread_create(&threads[i], NULL, live_briefly, NULL) == 0);
    for (long i = 0; i < number; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return 0;
}

/* The FIFO at this path. It says "open" first, and then answers how many bytes came. */
FRAME int64_t read_fifo(void) {
    char bytes[64];
    int fd = open(argument, O_RDWR);

    check(fd >= 0);
    puts("open");

    ssize_t count = read(fd, bytes, sizeof(bytes));
    close(fd);
    return count;
}

static int64_t write_fifo(void) {
    static const char text[] = "canary-in-a-buffer";
    int fd = open(argument, O_WRONLY);
    ssize_t count = write(fd, text, sizeof(text));

    close(fd);
    return count;
}

FRAME void secret_work(void) {
    spin(50 * NS_PER_MS);
    nap(120 * NS_PER_MS);
}

static int64_t work_in_secret(void) {
    secret_work();
    return 0;
}

static int64_t set_dumpable(void) {
    return prctl(PR_SET_DUMPABLE, number);
}

/* Only the effective one, so that a program that is setuid can go back and forth. */
static int64_t set_uid(void) {
    return seteuid((uid_t)number);
}

static int64_t set_name(void) {
    return prctl(PR_SET_NAME, argument);
}

/* The program says "ready", which is the answer. */
static int64_t execute(void) {
    return execl(argument, "waits", NULL);
}

/* So many pages of code, one after another. */
static int64_t map_code(void) {
    for (long i = 0; i < number; i++)
        munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    return 0;
}

/* For so many milliseconds of CPU time, with a stack that takes up much of a ring. */
FRAME int64_t flood(void) {
    volatile char ballast[24 * 1024];

    for (size_t i = 0; i < sizeof(ballast); i += 512)
        ballast[i] = 1;
    return spin(number * NS_PER_MS) + ballast[0];
}

static const struct {
    const char *name;
    int64_t (*run)(void);
} commands[] = {
    {"mix", mix},
    {"spent", tell_spent},
    {"stall", stall},
    {"chatter", chatter},
    {"brief", start_brief_threads},
    {"read", read_fifo},
    {"write", write_fifo},
    {"secret", work_in_secret},
    {"dumpable", set_dumpable},
    {"uid", set_uid},
    {"name", set_name},
    {"exec", execute},
    {"map", map_code},
    {"flood", flood},
};

int main(void) {
    setlinebuf(stdout);
    puts("ready");
    for (char line[512], *rest; (rest = fgets(line, sizeof(line), stdin));) {
        const char *name = strsep(&rest, " \n");

        argument = strsep(&rest, "\n");
        number = strtol(argument, NULL, 10);
        for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
            if (strcmp(name, commands[i].name) == 0)
                printf("%jd\n", (intmax_t)commands[i].run());
    }
    return 0;
}
