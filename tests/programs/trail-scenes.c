/*
 * Plays the scenes that its arguments name, each as NAME or NAME=ARGUMENT. The scene "serve" says
 * "ready", plays one for each line of its input, and answers each with "done".
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <pttrail.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define SELF "/proc/self/exe"
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

static __thread volatile long leaves;

PTTRAIL_SKIP static long number(const char *text) {
    return strtol(text, NULL, 0);
}

APART static void leaf(void) {
    leaves++;
}

APART static void step(void) {
    leaf();
}

static void work(const char *count) {
    for (long left = number(count); left > 0; left--)
        step();
}

/* Signals */

enum { TICKS = 400, MOST_STEPS = 200000 };

static volatile sig_atomic_t ticks, ticks_leap;
static sigjmp_buf landing;

PTTRAIL_SKIP static void set_timer(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

APART static void tock(void) {
    ticks++;
}

static void on_tick(int unused) {
    (void)unused;
    tock();
    if (ticks_leap)
        siglongjmp(landing, 1);
    set_timer(15);
}

/* Until the first event after a jump, nothing shows that the frames below are gone. */
APART static void land(void) {
    __asm__ volatile("");
}

APART static void endure(void) {
    sigsetjmp(landing, 1);
    land();
    if (ticks < TICKS)
        set_timer(15);
    while (ticks < TICKS && leaves < MOST_STEPS)
        step();
    signal(SIGALRM, SIG_IGN);
}

/* Two handlers jump out in a row, with no call between them. */
APART static void endure_twice(void) {
    sigsetjmp(landing, 1);
    if (ticks < 2)
        raise(SIGALRM);
    step();
}

/* Nearly all the time goes to hooks, so that is where the ticks land. */
static void timer(const char *how) {
    static char below[64 << 10];
    char above[sizeof(below)];
    stack_t stack = {.ss_sp = strstr(how, "above") ? above : below, .ss_size = sizeof(below)};
    struct sigaction action = {.sa_handler = on_tick,
                               .sa_flags = strstr(how, "same") ? 0 : SA_ONSTACK};

    ticks_leap = strstr(how, "leap") != NULL;
    REQUIRE(sigaltstack(&stack, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    if (strstr(how, "twice"))
        endure_twice();
    else
        endure();
    printf("%d %ld\n", ticks, leaves);
}

/* Threads */

static pthread_key_t key;

static void farewell(void *unused) {
    (void)unused;
    leaf();
}

static void *brief(void *leave_early) {
    pthread_setspecific(key, &key);
    prctl(PR_SET_NAME, "brief");
    step();
    if (leave_early)
        pthread_exit(NULL);
    return NULL;
}

static void threads(const char *count) {
    pthread_t four[4];

    REQUIRE(pthread_key_create(&key, farewell) == 0);
    for (long left = number(count); left > 0; left -= 4) {
        for (int i = 0; i < 4; i++)
            REQUIRE(pthread_create(&four[i], NULL, brief, i == 0 ? &key : NULL) == 0);
        for (int i = 0; i < 4; i++)
            pthread_join(four[i], NULL);
    }
}

static atomic_long rounds;

static void *spinner(void *slowly) {
    for (;; rounds++) {
        step();
        if (slowly)
            usleep(50);
    }
    return NULL;
}

static void spin(const char *how) {
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, spinner, *how ? &rounds : NULL) == 0);
}

static void await_rounds(const char *count) {
    for (long until = rounds + number(count); rounds < until;)
        sched_yield();
}

/* Processes */

PTTRAIL_SKIP static void reap(pid_t pid) {
    int status;

    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

APART static void in_child(const char *ending) {
    step();
    if (strcmp(ending, "_exit") == 0)
        _exit(0);
    if (strcmp(ending, "quick_exit") == 0)
        quick_exit(0);
    exit(0);
}

static void forks(const char *ending) {
    pid_t pid = fork();

    if (pid == 0)
        in_child(ending);
    reap(pid);
    leaf();
}

/* The child plays the remaining scenes. */
static void hand_over(const char *unused) {
    pid_t pid = fork();

    (void)unused;
    if (pid == 0) {
        printf("%d\n", getpid());
        return;
    }
    reap(pid);
    exit(0);
}

static void vforks(const char *scene) {
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

    if (pid == 0) {
        execl(SELF, SELF, scene, NULL);
        _exit(1);
    }
    reap(pid);
    leaf();
}

static void spawns(const char *scene) {
    pid_t pid;

    REQUIRE(posix_spawn(&pid, SELF, NULL, NULL, (char *[]){SELF, (char *)scene, NULL}, environ) ==
            0);
    reap(pid);
    leaf();
}

static void execs(const char *scene) {
    execlp("/nonexistent", "nonexistent", NULL);
    leaf();
    REQUIRE(execv(SELF, (char *[]){SELF, (char *)scene, NULL}) == 0);
}

static void plugin(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (*run)(void);

    REQUIRE(library && (*(void **)&run = dlsym(library, "plugin_run")));
    printf("%p\n", *(void **)&run);
    run();
    dlclose(library);
}

APART static void last_words(long signal_number) {
    static int *volatile nowhere;

    leaf();
    if (signal_number == SIGSEGV)
        *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
    raise((int)signal_number);
}

static void die(const char *signal_number) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    last_words(number(signal_number));
}

/* The API */

static pttrail_name_t kept_name;

static void intern(const char *text) {
    kept_name = pttrail_name(text);
}

static void span(const char *text) {
    PTTRAIL_SCOPE(*text ? pttrail_name(text) : kept_name);
    leaf();
}

static void ask(const char *reason) {
    pttrail_snapshot(reason);
}

/* Mishaps */

/* Overwrites the start of the header's mapping, or of a ring's. */
static void scribble(const char *what) {
    FILE *maps = fopen("/proc/self/maps", "re");

    REQUIRE(maps);
    for (char line[512]; fgets(line, sizeof(line), maps);)
        if (strstr(line, "memfd:pttrail") &&
            !strstr(line, " 00000000 ") == (strcmp(what, "ring") == 0))
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            memset((void *)strtoul(line, NULL, 16), 0x5a, *what == 'r' ? 1024 : 1 << 20);
    fclose(maps);
}

/* Closes all descriptors, and puts a file of its own where libpttrail's was. */
static void usurp(const char *path) {
    closefrom(STDERR_FILENO + 1);
    REQUIRE(dup2(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600), 900) == 900);
}

/* From here on, any system call but these three ends the process. */
static void forbid_system_calls(const char *unused) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_read, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};

    (void)unused;
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void privilege(const char *unused) {
    (void)unused;
    puts(getauxval(AT_SECURE) ? "raised" : "plain");
}

static void serve(const char *unused);

static const struct {
    const char *name;
    void (*play)(const char *argument);
} scenes[] = {
#define SCENE(name) \
    { #name, name }
    SCENE(work),
    SCENE(timer),
    SCENE(threads),
    SCENE(spin),
    SCENE(await_rounds),
    SCENE(forks),
    SCENE(hand_over),
    SCENE(vforks),
    SCENE(spawns),
    SCENE(execs),
    SCENE(plugin),
    SCENE(die),
    SCENE(intern),
    SCENE(span),
    SCENE(ask),
    SCENE(usurp),
    SCENE(serve),
    SCENE(scribble),
    SCENE(forbid_system_calls),
    SCENE(privilege),
};

PTTRAIL_SKIP static void play(char *argument) {
    const char *name = strsep(&argument, "=");

    for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
        if (strcmp(scenes[i].name, name) == 0) {
            scenes[i].play(argument ?: "");
            return;
        }
    abort();
}

PTTRAIL_SKIP static void serve(const char *unused) {
    (void)unused;
    puts("ready");
    for (char line[4096]; fgets(line, sizeof(line), stdin); puts("done"))
        play(strtok(line, "\n"));
}

PTTRAIL_SKIP int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++)
        play(argv[i]);
    return 0;
}
