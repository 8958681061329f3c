/* How much a history holds in its memory: ten minutes, thousands of threads, thousands of sessions.
 */
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/bench/footprint.h"
#include "tests/bench/servers.h"

#define STALL_NS (900 * NS_PER_MS)

enum { DEFAULT_MEMORY_MIB = 64, TEN_MINUTES_S = 600, WAITERS = 200, WAIT_US = 20000 };

__attribute__((noinline)) static void stall(void) {
    usleep(STALL_NS / NS_PER_US);
    __asm__ volatile("");
}

/* One of the threads stalls when this flag, if there is one, is raised. */
static void *wait_often(void *stall_wanted) {
    for (;;)
        if (stall_wanted && atomic_exchange((atomic_bool *)stall_wanted, false))
            stall();
        else
            usleep(WAIT_US);
    return NULL;
}

typedef struct Taken {
    double snapshot_ms, report_ms;
    const char *path;
} Taken;

static Taken take(Subject *subject, pid_t pid) {
    double start_ms = now_ms();
    Taken taken = {.path = subject_snapshot(&subject->client, pid).recordings.items[0].path};

    taken.snapshot_ms = now_ms() - start_ms;
    taken.report_ms = run_command(ARGV(built("client/ptctl/ptctl"), "report", taken.path)).ms;
    return taken;
}

/* Applies a jq filter, which gives one number, to the JSON report. */
static double figure_in(const char *recording, const char *filter) {
    _cleanup_free_ char *text =
        output_of(ARGV("sh", "-c", "\"$0\" report --json --top 100000 \"$1\" | jq \"$2\"",
                       built("client/ptctl/ptctl"), recording, filter));
    return strtod(text, NULL);
}

static void expect_stall(Subject *subject, pid_t pid, const char *function, double most_mib) {
    Taken taken = take(subject, pid);
    double stall_ns = figure_in(
        taken.path,
        format("[.longWaits[] | select(.stack | index(\"%s\")) | .durationNs] | max", function));

    expect_at_most(DEFAULT_MEMORY_MIB, most_mib, "MiB in all, at its most");
    expect_at_least((double)STALL_NS / NS_PER_MS, stall_ns / NS_PER_MS,
                    "ms of the stall in %s, ten minutes later", function);
    expect_at_most(1000, taken.snapshot_ms, "ms for a snapshot");
    expect_at_most(1000, taken.report_ms, "ms for its report");
}

static void watch_memory(const Subject *subjects, double *most_mib, size_t count,
                         unsigned seconds) {
    for (double end_ms = now_ms() + seconds * 1000.0; now_ms() < end_ms; sleep(1))
        for (size_t i = 0; i < count; i++) {
            double mib = footprint_mib(subjects[i].pid);

            most_mib[i] = MAX(most_mib[i], mib);
        }
}

/* Each has a daemon of its own, and they spend the ten minutes together. */
static void measure_ten_minutes(void) {
    Subject subjects[] = {subject_start(), subject_start()};
    Server redis = server_keep_busy(redis_start());
    atomic_bool *stall_wanted = mmap(NULL, sizeof(*stall_wanted), PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stall_wanted == MAP_FAILED)
        die("cannot map memory");

    pid_t waiters = fork_target(wait_often, stall_wanted, WAITERS);
    double most_mib[ELEMENTSOF(subjects)] = {0};

    subject_watch(&subjects[0], waiters);
    subject_watch(&subjects[1], redis.pid);
    sleep(3);
    *stall_wanted = true;
    redis_do(&redis, "debug", "sleep", "0.9");
    watch_memory(subjects, most_mib, ELEMENTSOF(subjects), TEN_MINUTES_S + 1);

    printf("%d threads that each wait 50 times a second:\n", WAITERS);
    expect_stall(&subjects[0], waiters, "stall", most_mib[0]);
    printf("A saturated Redis:\n");
    expect_stall(&subjects[1], redis.pid, "debugCommand", most_mib[1]);

    end_target(waiters);
    server_stop(&redis);
    subject_stop(&subjects[0]);
    subject_stop(&subjects[1]);
}

static void measure_ten_times_the_threads(void) {
    enum { SECONDS = 180 };
    Subject subject = subject_start();
    pid_t waiters = fork_target(wait_often, NULL, 10 * WAITERS);
    double most_mib = 0;

    subject_attach(&subject, waiters, 0);
    watch_memory(&subject, &most_mib, 1, SECONDS);
    expect_at_most(DEFAULT_MEMORY_MIB, most_mib, "MiB in all for %d such threads, over %d s",
                   10 * WAITERS, SECONDS);
    end_target(waiters);
    subject_stop(&subject);
}

enum { BRIEF_THREADS = 3000, BIRTH_SPACING_NS = 500000, BRIEF_LIFE_US = 100000 };

static void *live_briefly(void *unused) {
    usleep(BRIEF_LIFE_US);
    return unused;
}

/* Once it is told to, by the pipe that `argument` points to. */
static void *start_brief_threads(void *argument) {
    char nothing;

    if (read(*(int *)argument, &nothing, 1) != 1)
        return NULL;
    for (uint64_t i = 0, start_ns = clock_ns(CLOCK_MONOTONIC); i < BRIEF_THREADS; i++) {
        uint64_t due_ns = start_ns + i * BIRTH_SPACING_NS;
        pthread_t thread;

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){(time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S)},
                        NULL);
        if (pthread_create(&thread, NULL, live_briefly, NULL) == 0)
            pthread_detach(thread);
    }
    return sleep_for_ever(NULL);
}

static void measure_brief_threads(void) {
    Subject subject = subject_start();
    int go[2];

    if (pipe(go) < 0)
        die("cannot make a pipe");

    pid_t target = fork_target(start_brief_threads, &go[0], 1);
    subject_attach(&subject, target, 0);
    if (write(go[1], "", 1) != 1)
        die("cannot start the threads");
    sleep(3);
    expect_at_least(
        BRIEF_THREADS - 10,
        figure_in(
            take(&subject, target).path,
            "[.longWaits[] | select(.stack | index(\"live_briefly\")) | .tid] | unique | length"),
        "of %d threads that live 100 ms are seen with their wait", BRIEF_THREADS);
    end_target(target);
    subject_stop(&subject);
}

static double ping_p99(void) {
    Pinger pinger;

    pinger_start(&pinger);
    sleep(5);
    return pinger_finish_p99(&pinger);
}

static void measure_idle_sessions(void) {
    enum { WANTED = 10000, DESCRIPTORS_EACH = 5, IDLE_SECONDS = 10 };
    static pid_t pids[WANTED];
    struct rlimit descriptors;

    getrlimit(RLIMIT_NOFILE, &descriptors);
    size_t count = MIN(WANTED, descriptors.rlim_max / DESCRIPTORS_EACH);
    if (count < WANTED)
        printf("The hard limit of %ju descriptors allows %zu sessions, not %d.\n",
               (uintmax_t)descriptors.rlim_max, count, WANTED);
    for (size_t i = 0; i < count; i++)
        pids[i] = fork_target(sleep_for_ever, NULL, 1);

    Subject subject = subject_start_with("max-sessions-per-user = 10000\n");
    double empty_ms = ping_p99(), empty_mib = footprint_mib(subject.pid);
    for (size_t i = 0; i < count; i++)
        subject_attach(&subject, pids[i], 0);
    subject_await_idle(&subject);
    sleep(3);

    double wakeups = footprint_of(subject.pid).wakeups;
    sleep(IDLE_SECONDS);
    printf("%.0f wakeups of the daemon and its workers in %d s\n",
           footprint_of(subject.pid).wakeups - wakeups, IDLE_SECONDS);
    expect_at_most(64, (footprint_mib(subject.pid) - empty_mib) * KIB / (double)count,
                   "KiB in all for each of %zu idle sessions", count);

    double full_ms = ping_p99();
    expect_at_most(5, full_ms / empty_ms,
                   "the 99th percentile of a call: %.2f ms / %.2f ms with no session", full_ms,
                   empty_ms);
    subject_stop(&subject);
    for (size_t i = 0; i < count; i++)
        end_target(pids[i]);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*measure)(void);
    } parts[] = {{"brief", measure_brief_threads},
                 {"idle", measure_idle_sessions},
                 {"threads", measure_ten_times_the_threads},
                 {"minutes", measure_ten_minutes}};

    if (geteuid() != 0)
        die("the shared hooks need root");
    for (size_t i = 0; i < ELEMENTSOF(parts); i++)
        if (argc < 2 || strcmp(argv[1], parts[i].name) == 0)
            parts[i].measure();
    return verdict();
}
