/*
 * Calls that end in every way, for triggers to catch. Each line of input is "WAY MILLISECONDS", or
 * one of the other commands in obey(), and is answered with "done".
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used))

typedef int Way(long ms);

static volatile int sink;
static jmp_buf landing;

PROBED static int nap(long ms) {
    return ms > 0 ? usleep((useconds_t)ms * 1000) : sink;
}

PROBED static int plain(long ms) {
    return nap(ms) + sink;
}

static Way *volatile nap_pointer = nap;

PROBED static int tail_direct(long ms) {
    return nap(ms);
}

PROBED static int tail_plt(long ms) {
    return usleep((useconds_t)ms * 1000);
}

PROBED static int tail_indirect(long ms) {
    return nap_pointer(ms);
}

/* Each level takes 100 ms of the whole, and the innermost none. */
PROBED static int recursive(long ms) {
    if (ms > 0)
        sink = recursive(ms - 100 + nap(100));
    return sink;
}

PROBED static int jumping(long ms) {
    nap(ms);
    longjmp(landing, 1);
}

PROBED static int quitting(long ms) {
    nap(ms);
    pthread_exit(NULL);
}

/* Returns after the next line of input, from this many levels down. */
PROBED static int hanging(long depth) {
    char line[64];

    sink = depth > 0 ? hanging(depth - 1) : fgets(line, sizeof(line), stdin) != NULL;
    return sink;
}

PROBED static int exiting(long ms) {
    exit(nap(ms));
}

__attribute__((noinline)) long six(long a, long b, long c, long d, long e, long f);
long six(long a, long b, long c, long d, long e, long f) {
    return a + b + c + d + e + f + sink;
}

static long (*volatile six_pointer)(long, long, long, long, long, long) = six;

#define WAY(name) \
    { #name, name }

static const struct {
    const char *name;
    Way *volatile way;
} ways[] = {WAY(nap),       WAY(plain),   WAY(tail_direct), WAY(tail_plt), WAY(tail_indirect),
            WAY(recursive), WAY(jumping), WAY(quitting),    WAY(hanging),  WAY(exiting)};

static char command[256];
static long number;

/* All the ways share this one call site. */
PROBED static void *dispatch(void *unused) {
    for (volatile size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
        if (strcmp(ways[i].name, command) == 0 && setjmp(landing) == 0)
            sink = ways[i].way(number);
    return unused;
}

static pthread_barrier_t turn;

static void *wait_for_turns(void *unused) {
    for (;;) {
        pthread_barrier_wait(&turn);
        sink = plain(number);
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void in_new_thread(const char *way) {
    pthread_t thread;

    snprintf(command, sizeof(command), "%s", way);
    if (pthread_create(&thread, NULL, dispatch, NULL) || pthread_join(thread, NULL))
        errx(EXIT_FAILURE, "cannot run a thread");
}

static void in_child(void) {
    int status;

    if (fork() == 0)
        _exit(plain(number) != sink);
    if (wait(&status) < 0 || status != 0)
        errx(EXIT_FAILURE, "the child has failed");
}

static void *exec_at_once(void *argv) {
    execv("/proc/self/exe", argv);
    return NULL;
}

static void obey(char **argv, const char *argument) {
    static void *library;

    if (strcmp(command, "six") == 0) {
        six_pointer(number, 2, 3, 4, 5, -1);
    } else if (strcmp(command, "old-thread") == 0) {
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    } else if (strcmp(command, "new-thread") == 0) {
        in_new_thread("plain");
    } else if (strcmp(command, "quitting") == 0) {
        in_new_thread("quitting");
    } else if (strcmp(command, "child") == 0) {
        in_child();
    } else if (strcmp(command, "loop") == 0) {
        for (long i = 0; i < number; i++)
            sink = plain(0);
    } else if (strcmp(command, "dlopen") == 0) {
        library = dlopen(argument, RTLD_NOW);
    } else if (strcmp(command, "dlsym") == 0) {
        ((void (*)(void))dlsym(library, argument))();
    } else if (strcmp(command, "exec") == 0) {
        execv(argument, argv);
    } else if (strcmp(command, "exec-in-thread") == 0) {
        pthread_create(&(pthread_t){0}, NULL, exec_at_once, argv);
        pause();
    } else if (strcmp(command, "dlclose") == 0 && library) {
        dlclose(library);
    } else if (strcmp(command, "unprotect") == 0) {
        mprotect((void *)((unsigned long)six & -4096UL), 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    } else if (strcmp(command, "exit") == 0) {
        exit((int)number);
    } else {
        dispatch(NULL);
    }
}

/* With an argument, it calls plain() a thousand times a second until it is killed. */
int main(int argc, char **argv) {
    pthread_t old_thread;
    char line[4096], argument[4096] = "";

    setlinebuf(stdout);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&old_thread, NULL, wait_for_turns, NULL);
    puts("ready");
    if (argc > 1)
        for (;;)
            sink = plain(1);

    while (fgets(line, sizeof(line), stdin) &&
           sscanf(line, "%255s %4095s", command, argument) > 0) {
        number = strtol(argument, NULL, 10);
        obey(argv, argument);
        puts("done");
    }
}
