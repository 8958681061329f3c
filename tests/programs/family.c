/*
 * A process with children, for the tests of groups. Each line of input is an order, and the answer
 * is the pid of the process that it was about. With an argument, it crashes as it starts.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/asleep.h"

#define NOINLINE __attribute__((noinline))

static int lifeline[2]; /* Those that stay end when the first process does. */
static int answers[2];

static long cpu_ms(void) {
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static NOINLINE void work(long ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static NOINLINE void crash(void) {
    static int *volatile nowhere = (int *)16;

    *nowhere = 1;
}

static void answer(void) {
    pid_t pid = getpid();

    if (write(answers[1], &pid, sizeof(pid)) < 0)
        abort();
}

static NOINLINE void nap_briefly(void) {
    answer();
    usleep(3000);
}

static NOINLINE void crash_at_once(void) {
    answer();
    crash();
}

static void exec_and_crash(void) {
    answer();
    execl("/proc/self/exe", "family", "crash", NULL);
}

static NOINLINE void keep_secret(void) {
    prctl(PR_SET_DUMPABLE, 0);
    crash_at_once();
}

static NOINLINE void stay(void) {
    close(lifeline[1]);
    answer();
    while (read(lifeline[0], &(char){0}, 1) > 0)
        continue;
}

static void start(void (*life)(void)) {
    if (fork() == 0) {
        life();
        _exit(0);
    }
}

static void beget_crash(void) {
    start(crash_at_once);
    wait(NULL);
}

static void leave_orphan(void) {
    start(stay);
}

static int open_ledger(void) {
    return open("ledger", O_RDWR | O_CREAT, 0600);
}

static NOINLINE void hold_ledger(void) {
    int fd = open_ledger();

    flock(fd, LOCK_EX);
    answer();
    while (!is_asleep(getppid())) /* The answer has woken it, and its next wait is for the lock. */
        work(1);
    work(500);
    flock(fd, LOCK_UN);
}

/* Until SIGTERM. */
static NOINLINE void keep_ledger(void) {
    int fd = open_ledger();
    sigset_t release;

    sigemptyset(&release);
    sigaddset(&release, SIGTERM);
    sigprocmask(SIG_BLOCK, &release, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    flock(fd, LOCK_EX);
    answer();
    sigwait(&release, &(int){0});
    flock(fd, LOCK_UN);
}

static NOINLINE void await_ledger(void) {
    int fd = open_ledger();

    flock(fd, LOCK_EX);
    close(fd);
}

static void storm(long count) {
    for (; count > 0; count--) {
        pid_t pid = fork();

        if (pid == 0)
            _exit(0);
        waitpid(pid, NULL, 0);
    }
}

static pid_t obey(const char *order) {
    static const struct {
        const char *order;
        void (*life)(void);
    } lives[] = {
        {"brief\n", nap_briefly},   {"crash\n", crash_at_once},
        {"exec\n", exec_and_crash}, {"grandchild\n", beget_crash},
        {"secret\n", keep_secret},  {"orphan\n", leave_orphan},
        {"stay\n", stay},           {"lock\n", hold_ledger},
        {"keep\n", keep_ledger},
    };
    pid_t pid = 0;

    if (strcmp(order, "await\n") == 0)
        await_ledger();
    if (strncmp(order, "storm ", strlen("storm ")) == 0)
        storm(strtol(strchr(order, ' '), NULL, 10));
    for (size_t i = 0; i < sizeof(lives) / sizeof(*lives); i++) {
        if (strcmp(order, lives[i].order) != 0)
            continue;
        start(lives[i].life);
        if (read(answers[0], &pid, sizeof(pid)) < 0)
            abort();
        if (lives[i].life == hold_ledger)
            await_ledger();
        if (lives[i].life != stay && lives[i].life != keep_ledger)
            wait(NULL);
    }
    return pid;
}

int main(int argc, char **argv) {
    char order[64];

    if (argc > 1 && strcmp(argv[1], "crash") == 0)
        crash();
    if (pipe(lifeline) < 0 || pipe(answers) < 0)
        return EXIT_FAILURE;

    setlinebuf(stdout);
    puts("ready");
    while (fgets(order, sizeof(order), stdin))
        printf("%d\n", obey(order));
}
