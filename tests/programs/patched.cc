/*
 * A server to build with patch sites. It says "ready", does what each line of its input asks, and
 * answers "done". It aborts if it ever computes a wrong result.
 */
#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

/* Keeps a call from becoming a jump, and its result from being known. */
#define OPAQUE(value) __asm__ volatile("" : "+m"(value))

extern "C" {

/* Work of three kinds: tiny and hot, rare, and long. */

APART int tiny(int n) {
    OPAQUE(n);
    return n + 1;
}

APART int rare(int n) {
    OPAQUE(n);
    return n;
}

APART int request(int steps) {
    int sum = 0;

    for (int i = 0; i < steps; i++)
        sum = tiny(sum);
    OPAQUE(sum);
    return sum;
}

APART void batch(int requests) {
    for (int i = 0; i < requests; i++)
        REQUIRE(request(100000) == 100000);
    REQUIRE(rare(requests) == requests);
}
}

/* Arguments and results in every kind of register. */

typedef float Floats __attribute__((vector_size(16)));

struct Pair {
    int64_t whole;
    double part;
};

APART static Pair mix(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f, double x,
                      double y) {
    return {a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f, x - y};
}

APART static Floats square(Floats values) {
    return values * values;
}

APART static long double halve(long double value) {
    return value / 2;
}

APART static __int128 widen(int64_t a, int64_t b) {
    return (__int128)a * b;
}

APART static double add_up(int count, ...) { // NOLINT(cert-dcl50-cpp)
    double sum = 0;
    va_list values;

    va_start(values, count);
    while (count-- > 0)
        sum += va_arg(values, double);
    va_end(values);
    return sum;
}

APART static int64_t throw_if_odd(int64_t n) {
    if (n % 2)
        throw int64_t{n};
    return n;
}

APART static int64_t hand_on(int64_t n) {
    return throw_if_odd(n + 2);
}

APART static void check_results(int64_t n) {
    double x = (double)n;
    Floats values = {1, 2, 3, (float)(n % 1000)};

    OPAQUE(n);
    OPAQUE(values);
    Pair pair = mix(n, n + 1, n + 2, n + 3, n + 4, n + 5, x, 0.5);
    REQUIRE(pair.whole == 21 * n + 70 && pair.part == x - 0.5);
    REQUIRE(square(values)[3] == values[3] * values[3]);
    REQUIRE(halve(2.0L * n) == n);
    REQUIRE(widen(n, INT64_MAX) / INT64_MAX == n);
    REQUIRE(add_up(3, x, 1.0, 2.0) == x + 3);
    try {
        REQUIRE(hand_on(n) == n + 2 && n % 2 == 0);
    } catch (int64_t thrown) {
        REQUIRE(thrown == n + 2 && n % 2 == 1);
    }
}

static void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);

    REQUIRE(plugin);
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
    REQUIRE(dlclose(plugin) == 0);
}

/* Threads that check, take signals and load a plugin, until they are told to settle. */

enum { CHURNERS = 3 };

static pthread_t churners[CHURNERS];
static std::atomic<bool> churning;
static std::atomic<int64_t> rounds[CHURNERS], ticks;
static char plugin_path[4096];

static void on_tick(int) {
    int n = (int)(++ticks % 1000);

    REQUIRE(tiny(n) == n + 1 && halve(2.0L * n) == n);
}

static void *churn(void *counter) {
    auto *round = (std::atomic<int64_t> *)counter;

    for (; churning; ++*round) {
        check_results(*round);
        if (round == rounds)
            use_plugin(plugin_path);
    }
    return nullptr;
}

static void set_timer(suseconds_t microseconds) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    struct sigaction action = {};

    action.sa_handler = on_tick;
    action.sa_flags = SA_RESTART;
    REQUIRE(sigaction(SIGPROF, &action, nullptr) == 0);
    REQUIRE(setitimer(ITIMER_PROF, &timer, nullptr) == 0);
}

static void begin_churn(const char *plugin) {
    snprintf(plugin_path, sizeof(plugin_path), "%s", plugin);
    churning = true;
    set_timer(500);
    for (int i = 0; i < CHURNERS; i++)
        REQUIRE(pthread_create(&churners[i], nullptr, churn, &rounds[i]) == 0);
}

static void await_rounds(void) {
    for (auto &round : rounds)
        for (int64_t before = round; round < before + 2;)
            usleep(200);
}

static void settle(void) {
    churning = false;
    for (pthread_t thread : churners)
        REQUIRE(pthread_join(thread, nullptr) == 0);
    set_timer(0);
    REQUIRE(ticks > 0);
}

/* A table whose rows lead to what is no site, though some of it looks much like one. */

extern "C" {
void pttrail_add_sites(const void *module);
__attribute__((visibility("hidden"))) void pttrail_entry_hook(void), pttrail_exit_hook(void);
}

enum { DECOYS = 5, DECOY_BYTES = 16 };

static const uint8_t decoy_models[DECOYS][DECOY_BYTES] = {{0xa9, 1, 2, 3, 4},
                                                          {0xe8, 1, 2, 3, 4},
                                                          {0xeb, 0x09, 0xe8, 1, 2, 3, 4},
                                                          {0xc3, 1, 2, 3, 4, 0xc3},
                                                          {0x0f, 0x1f, 0x44, 0, 0}};
static uint8_t decoys[DECOYS][DECOY_BYTES];

static void forge(const char *how) {
    static int32_t gcc_rows[DECOYS][2];
    static int64_t clang_rows[DECOYS][4];
    static const void *clang_entries[DECOYS], *modules[2][8];
    bool has_hooks = strcmp(how, "hooks") != 0;

    memcpy(decoys, decoy_models, sizeof(decoys));
    for (int i = 0; i < DECOYS; i++) {
        for (int member = 0; member < 2; member++) {
            gcc_rows[i][member] = (int32_t)((intptr_t)decoys[i] - (intptr_t)&gcc_rows[i][member]);
            clang_rows[i][member] = (intptr_t)decoys[i] - (intptr_t)&clang_rows[i][member];
        }
        clang_rows[i][2] = 2 << 16 | 2; /* A tail call, in version 2. */
        clang_entries[i] = decoys[i];
    }

    /* Without the true hooks, the first decoy is just what a site that calls these would be. */
    const void *entry = has_hooks ? (void *)pttrail_entry_hook : decoys[0] + 5 + 0x04030201;
    const void *module[] = {
        entry,      (void *)pttrail_exit_hook, gcc_rows,      gcc_rows + DECOYS,
        clang_rows, clang_rows + DECOYS,       clang_entries, clang_entries + DECOYS};
    memcpy((void *)modules[has_hooks], (const void *)module, sizeof(module));
    pttrail_add_sites((const void *)modules[has_hooks]);
    REQUIRE(memcmp(decoys, decoy_models, sizeof(decoys)) == 0);
}

/* What lies below a coroutine's small stack must stay as it is. */
static void on_small_stack(void) {
    enum { STACK_BYTES = 1024, BELOW_BYTES = 8192 };
    alignas(64) static char memory[BELOW_BYTES + STACK_BYTES];
    static ucontext_t caller, coroutine;

    REQUIRE(getcontext(&coroutine) == 0);
    coroutine.uc_stack = {memory + BELOW_BYTES, 0, STACK_BYTES};
    coroutine.uc_link = &caller;
    makecontext(
        &coroutine, [] { request(20000); }, 0);
    REQUIRE(swapcontext(&caller, &coroutine) == 0);
    for (int i = 0; i < BELOW_BYTES; i++)
        REQUIRE(memory[i] == 0);
}

static void in_child(void) {
    int status;
    pid_t child = fork();

    if (child == 0) {
        check_results(1);
        _exit(0);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void obey(const char *verb, const char *argument) {
    int number = (int)strtol(argument, nullptr, 10);

    if (strcmp(verb, "request") == 0)
        REQUIRE(request(number) == number);
    else if (strcmp(verb, "batch") == 0)
        batch(number);
    else if (strcmp(verb, "check") == 0)
        while (number-- > 0)
            check_results(number);
    else if (strcmp(verb, "plugin") == 0)
        use_plugin(argument);
    else if (strcmp(verb, "churn") == 0)
        begin_churn(argument);
    else if (strcmp(verb, "await_rounds") == 0)
        await_rounds();
    else if (strcmp(verb, "settle") == 0)
        settle();
    else if (strcmp(verb, "forge") == 0)
        forge(argument);
    else if (strcmp(verb, "small_stack") == 0)
        on_small_stack();
    else if (strcmp(verb, "fork") == 0)
        in_child();
    else
        REQUIRE(strcmp(verb, "exec") == 0 &&
                execl("/proc/self/exe", "patched", "done", nullptr) == 0);
}

/* Its argument is what to say in place of "ready". */
int main(int argc, char **argv) {
    char line[4096];

    setvbuf(stdin, nullptr, _IONBF, 0);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts(argc > 1 ? argv[1] : "ready");
    while (fgets(line, sizeof(line), stdin)) {
        char *argument = line;

        line[strcspn(line, "\n")] = '\0';
        const char *verb = strsep(&argument, "=");
        obey(verb, argument ?: "");
        puts("done");
    }
}
