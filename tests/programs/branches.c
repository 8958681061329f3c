/*
 * Takes every kind of turn that a PT decoder must follow.
 *
 *   branches threads              calls of all sorts, in three threads at once
 *   branches signals              handlers entered from a system call, a fault and a timer
 *   branches plugins LIBRARY...   loads, calls and unloads each, so that they share an address
 */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

/* The CPU remembers 64 return addresses. */
enum { ROUNDS = 60, DEEP = 100, N_WORKERS = 2, N_TICKS = 20 };

static volatile unsigned sink;
static volatile sig_atomic_t ticks;
static char *guarded_page;

KEEP static void leaf(void) {
    sink++;
}

KEEP static void descend(int depth, jmp_buf *escape) {
    if (depth > 0)
        descend(depth - 1, escape);
    else if (escape)
        longjmp(*escape, 1);
    leaf();
}

KEEP static void descend_and_escape(int depth) {
    jmp_buf escape;

    if (setjmp(escape) == 0)
        descend(depth, &escape);
}

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

KEEP static void play_round(int round) {
    int numbers[16];
    int count = sizeof(numbers) / sizeof(*numbers);

    for (int i = 0; i < count; i++)
        numbers[i] = (i + round) * 7 % count;
    qsort(numbers, count, sizeof(*numbers), compare);
    descend(DEEP, NULL);
    descend_and_escape(round % 5);
}

static void *play(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        play_round(round);
        sink += getppid();
    }
    return unused;
}

static int run_threads(void) {
    pthread_t workers[N_WORKERS];

    for (int i = 0; i < N_WORKERS; i++)
        if (pthread_create(&workers[i], NULL, play, NULL) != 0)
            return EXIT_FAILURE;
    play(NULL);
    for (int i = 0; i < N_WORKERS; i++)
        pthread_join(workers[i], NULL);
    return EXIT_SUCCESS;
}

static void on_signal(int number) {
    if (number == SIGSEGV)
        mprotect(guarded_page, 1, PROT_WRITE);
    ticks += number == SIGALRM;
    leaf();
}

static int run_signals(void) {
    struct sigaction action = {.sa_handler = on_signal};
    struct itimerval often = {.it_interval.tv_usec = 500, .it_value.tv_usec = 500};

    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGALRM, &action, NULL);

    raise(SIGUSR1);

    guarded_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guarded_page == MAP_FAILED)
        return EXIT_FAILURE;
    *(volatile char *)guarded_page = 1;

    setitimer(ITIMER_REAL, &often, NULL);
    for (int round = 0; ticks < N_TICKS; round++)
        play_round(round);
    return setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_plugins(char **paths) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        void (*entry)(void) = library ? (void (*)(void))dlsym(library, "plugin_entry") : NULL;

        if (!entry)
            return EXIT_FAILURE;
        entry();
        dlclose(library);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";

    if (strcmp(mode, "threads") == 0)
        return run_threads();
    if (strcmp(mode, "signals") == 0)
        return run_signals();
    if (strcmp(mode, "plugins") == 0)
        return run_plugins(argv + 2);
    return EXIT_FAILURE;
}
