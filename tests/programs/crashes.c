/* Ends in the way that its one line of input names, in a thread called "victim", beside a busy one.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

static volatile unsigned long sink;
static int *volatile nowhere = (int *)0x10;

FRAME void *bystander_work(void *unused) {
    for (;;)
        sink++;
    return unused;
}

FRAME void store_total(void) {
    *nowhere = 1; /* The line of the fault. */
}

FRAME void divide(void) {
    sink = 100 / (unsigned long)(nowhere - (int *)0x10);
}

FRAME void check_invariant(void) {
    abort();
}

FRAME void recurse(void) {
    volatile char ballast[200];

    ballast[0] = 1;
    if (nowhere)
        recurse();
    sink += (unsigned long)ballast[0];
}

FRAME void give_up(void) {
    exit(3);
}

FRAME void hoard(void) {
    for (volatile char *block; (block = malloc(1 << 20));)
        for (size_t at = 0; at < 1 << 20; at += 4096)
            block[at] = 1;
}

static void finish(void) {
    exit(0);
}

/* As Redis does, so that any thread may take it. */
static void raise_again(int number) {
    signal(number, SIG_DFL);
    kill(getpid(), number);
    pause();
}

static void fault_and_raise_again(void) {
    signal(SIGSEGV, raise_again);
    store_total();
}

static void abort_in_handler(int number) {
    (void)number;
    abort();
}

static void fault_and_abort(void) {
    signal(SIGSEGV, abort_in_handler);
    store_total();
}

static sigjmp_buf recovery;

static void recover(int number) {
    siglongjmp(recovery, number);
}

FRAME void survive_fault(void) {
    signal(SIGSEGV, recover);
    if (sigsetjmp(recovery, 1) == 0)
        store_total();
}

static void overflow_with_handler(void) {
    signal(SIGSEGV, abort_in_handler);
    recurse();
}

static void survive_and_finish(void) {
    survive_fault();
    finish();
}

static void survive_and_abort(void) {
    survive_fault();
    check_invariant();
}

static const struct {
    const char *name;
    void (*act)(void);
} endings[] = {
    {"segv", store_total},
    {"divide", divide},
    {"abort", check_invariant},
    {"overflow", recurse},
    {"overflow-with-handler", overflow_with_handler},
    {"exit", give_up},
    {"hoard", hoard},
    {"finish", finish},
    {"raise-again", fault_and_raise_again},
    {"abort-in-handler", fault_and_abort},
    {"survive", survive_and_finish},
    {"survive-and-abort", survive_and_abort},
};

FRAME void *obey(void *unused) {
    char line[64] = "";

    pthread_setname_np(pthread_self(), "victim");
    puts("ready");
    if (fgets(line, sizeof(line), stdin))
        for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++)
            if (strncmp(line, endings[i].name, strlen(line) - 1) == 0 &&
                !endings[i].name[strlen(line) - 1])
                endings[i].act();
    exit(0);
    return unused;
}

int main(void) {
    pthread_t thread;

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setlinebuf(stdout);
    pthread_create(&thread, NULL, bystander_work, NULL);
    pthread_create(&thread, NULL, obey, NULL);
    pthread_join(thread, NULL);
    return 0;
}
