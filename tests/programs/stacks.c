/*
 * Known stacks for the sampler. Each line of input is a command and the milliseconds of CPU time to
 * spend on it; the answer is the nanoseconds that it took. With an argument, it takes one short
 * tour for a debugger to step through.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

enum { NS_PER_MS = 1000000, LEVELS = 24, LEVEL_BYTES = 1024, HUGE_BYTES = 32 * 1024 };

static volatile uint64_t sink;
static uint64_t budget_ns;
static _Atomic pid_t sleeper_tid;

static uint64_t cpu_ns(void) {
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

/* Optimized, it has no frame. */
FRAME void churn(unsigned rounds) {
    for (unsigned i = 0; i < rounds; i++)
        sink += i;
}

FRAME void spin(uint64_t ns) {
    for (uint64_t until = cpu_ns() + ns; cpu_ns() < until;)
        churn(20000);
}

FRAME void alpha(void) {
    spin(budget_ns / 4 * 3);
}

FRAME void beta(void) {
    spin(budget_ns / 4);
}

FRAME void *worker(void *unused) {
    beta();
    return unused;
}

FRAME void work(void) {
    pthread_t thread;

    if (pthread_create(&thread, NULL, worker, NULL) != 0)
        exit(1);
    alpha();
    pthread_join(thread, NULL);
}

FRAME void handler(int number) {
    (void)number;
    if (budget_ns > 0)
        spin(budget_ns);
}

FRAME void interrupted(void) {
    raise(SIGUSR1);
}

FRAME void read_clock(void) {
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void descend(unsigned levels) {
    volatile char ballast[LEVEL_BYTES];

    ballast[0] = 0;
    spin(budget_ns / LEVELS);
    if (levels > 1)
        descend(levels - 1);
    sink += (uint64_t)ballast[0];
}

FRAME void deep(void) {
    descend(LEVELS);
}

FRAME void huge(void) {
    volatile char ballast[HUGE_BYTES];

    ballast[0] = 0;
    spin(budget_ns);
    sink += (uint64_t)ballast[0];
}

FRAME void nap(uint64_t ns) {
    nanosleep(&(struct timespec){.tv_nsec = (long)ns}, NULL);
}

FRAME void naps(void) {
    nap(budget_ns);
}

/* The budget is for the bursts alone, whatever it costs to sleep between them. */
FRAME void bursts(void) {
    for (uint64_t spent = 0; spent < budget_ns;) {
        uint64_t start = cpu_ns();

        spin(NS_PER_MS / 5);
        spent += cpu_ns() - start;
        nap(NS_PER_MS / 5);
    }
}

/* Called from here first, doze() leaves a return address behind that a careless search finds. */
FRAME void doze(int asleep) {
    volatile char untouched[512];

    untouched[0] = 0;
    if (asleep)
        pause();
    sink += (uint64_t)untouched[0];
}

FRAME void decoy(void) {
    volatile char ballast[128];

    ballast[0] = 0;
    doze(ballast[0]);
}

FRAME void *sleeper(void *unused) {
    sleeper_tid = gettid();
    decoy();
    doze(sleeper_tid);
    return unused;
}

static int sleeper_sleeps(void) {
    char path[64], status[256] = "";

    snprintf(path, sizeof(path), "/proc/self/task/%d/stat", sleeper_tid);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;

    const char *line = fgets(status, sizeof(status), file);
    fclose(file);
    return line && strstr(line, ") S ");
}

FRAME void tour(void) {
    churn(2);
    read_clock();
    decoy();
    interrupted();
    if (pthread_create(&(pthread_t){0}, NULL, sleeper, NULL) != 0)
        exit(1);
}

static const struct {
    const char *name;
    void (*run)(void);
} commands[] = {
    {"work", work}, {"signal", interrupted}, {"deep", deep},
    {"huge", huge}, {"nap", naps},           {"bursts", bursts},
};

int main(int argc, char **argv) {
    pthread_t thread;

    (void)argv;
    signal(SIGUSR1, handler);
    if (argc > 1) {
        raise(SIGSTOP);
        tour();
        _exit(0);
    }

    if (pthread_create(&thread, NULL, sleeper, NULL) != 0)
        return 1;
    while (!sleeper_sleeps())
        sched_yield();
    setlinebuf(stdout);
    puts("ready");

    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        uint64_t start = cpu_ns();

        budget_ns = strtoull(line + strcspn(line, " "), NULL, 10) * NS_PER_MS;
        for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
            if (strncmp(line, commands[i].name, strlen(commands[i].name)) == 0)
                commands[i].run();
        printf("%ju\n", (uintmax_t)(cpu_ns() - start));
    }
    return 0;
}
