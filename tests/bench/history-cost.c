/* The CPU time that recording adds to each request of a real server, the recorder's own included.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/bench/footprint.h"
#include "tests/bench/servers.h"

/* A history worker works once a second, so a spell is a whole number of those, after a first. */
enum { ROUNDS = 11, WARM_UP_US = 1200000, SPELL_US = 2000000, PEER_ROUNDS = 3 };

typedef struct Work {
    double cpu_ns, requests;
} Work;

static Work work_of(const Server *server, pid_t recorder) {
    return (Work){footprint_of(server->pid).cpu_ns + footprint_of(recorder).cpu_ns,
                  server->count_requests(server)};
}

static double ns_each(Work before, Work after) {
    return (after.cpu_ns - before.cpu_ns) / (after.requests - before.requests);
}

/* In nanoseconds, or for a server that has a twin, in what the twin's requests take meanwhile. */
static double cost_of_request(const Server *server, pid_t recorder) {
    Work own = work_of(server, recorder), twins = server->twin ? work_of(server->twin, 0) : own;

    usleep(SPELL_US);
    double ns = ns_each(own, work_of(server, recorder));
    return server->twin ? ns / ns_each(twins, work_of(server->twin, 0)) : ns;
}

static double under_pttrace(Subject *subject, const Server *server, pid_t recorded) {
    subject_watch(subject, recorded);
    usleep(WARM_UP_US);

    double cost = cost_of_request(server, subject->pid);
    subject_detach(subject, recorded);
    subject_await_idle(subject);
    return cost;
}

static double under_perf(const Server *server) {
    pid_t perf = spawn_target(
        -1, ARGV("perf", "record", "--quiet", "--no-buildid", "--no-bpf-event", "--call-graph",
                 "dwarf", "-e", "cpu-clock/freq=199/", "-e", "context-switches/period=1/",
                 "--switch-events", "-p", format("%d", server->pid), "-o", "/dev/null"));
    usleep(WARM_UP_US);

    double cost = cost_of_request(server, perf);
    if (waitpid(perf, NULL, WNOHANG) != 0)
        die("perf record failed");
    end_target(perf);
    return cost;
}

typedef struct Costs {
    double plain_ns, ours, perfs;
} Costs;

/* Each recorded spell is set against the plain ones on either side of it. */
static Costs measure(Subject *subject, const Server *server, pid_t recorded) {
    Figures plains = {0}, ours = {0}, perfs = {0};
    double after = cost_of_request(server, 0);

    for (int round = 0; round < ROUNDS + (recorded == server->pid ? PEER_ROUNDS : 0); round++) {
        double cost =
            round < ROUNDS ? under_pttrace(subject, server, recorded) : under_perf(server);
        double before = TAKE(after, cost_of_request(server, 0));

        figures_add(&plains, after);
        figures_add(round < ROUNDS ? &ours : &perfs, 2 * cost / (before + after));
    }
    printf("%s: the middle half of the rounds is from %.3f to %.3f\n", server->name,
           figures_quantile(&ours, 0.25), figures_quantile(&ours, 0.75));
    return (Costs){figures_quantile(&plains, 0.5), figures_quantile(&ours, 0.5),
                   perfs.count > 0 ? figures_quantile(&perfs, 0.5) : 0};
}

static void measure_redis(Subject *subject) {
    Server server = server_keep_busy(redis_start());
    pid_t other = fork_target(sleep_for_ever, NULL, 1);
    Costs costs = measure(subject, &server, server.pid);

    expect_at_most(1.10, costs.ours,
                   "times the %.1f us of CPU for a Redis request; perf takes %.2f",
                   costs.plain_ns / NS_PER_US, costs.perfs);
    expect_at_most(1.05, measure(subject, &server, other).ours,
                   "times, for a Redis that is not recorded");
    end_target(other);
    server_stop(&server);
}

static void measure_other(Subject *subject, Server server) {
    Costs costs = measure(subject, &server, server.pid);

    printf("%.3f times the %.1f us of CPU for a request to %s; perf takes %.2f\n", costs.ours,
           costs.plain_ns / NS_PER_US, server.name, costs.perfs);
    server_stop(&server);
}

static void *keep_busy(void *laps) {
    for (pin_to(0);; ++*(_Atomic uint64_t *)laps)
        for (uint64_t i = 0, value = 1; i < 10000; i++)
            __asm__ volatile("" : "=r"(value) : "0"(value * 3 + i));
    return NULL;
}

static double count_laps(const Server *server) {
    return (double)*server->laps;
}

static void measure_busy_thread(Subject *subject) {
    _Atomic uint64_t *laps =
        mmap(NULL, sizeof(*laps), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (laps == MAP_FAILED)
        die("out of memory");

    Server loop = {"A busy thread", fork_target(keep_busy, (void *)laps, 1),
                   .count_requests = count_laps, .laps = laps};
    Costs costs = measure(subject, &loop, loop.pid);
    expect_at_most(1.02, costs.ours, "times the CPU for a busy thread's work; perf takes %.3f",
                   costs.perfs);
    end_target(loop.pid);
}

/* It counts its laps in the file that it is given. Each ends in a wait, 30 calls deep. */
static const char python_script[] =
    "import json, mmap, sys, time\n"
    "with open(sys.argv[1], 'r+b') as file: laps = memoryview(mmap.mmap(file.fileno(), 8)).cast('Q')\n"
    "def handle(depth):\n"
    "    if depth: return handle(depth - 1)\n"
    "    for _ in range(20): json.loads(json.dumps({str(n): [n] for n in range(50)}))\n"
    "    time.sleep(0.0001)\n"
    "while True: handle(30); laps[0] += 1\n";

/* The same, as is tests/programs/laps.go. */
static const char node_script[] =
    "const fs = require('fs'), file = fs.openSync(process.argv[1], 'r+'), laps = new BigUint64Array(1);\n"
    "const table = Object.fromEntries(Array.from({length: 50}, (_, n) => ['key' + n, [n]]));\n"
    "function handle(depth) {\n"
    "    if (depth) return handle(depth - 1);\n"
    "    for (let i = 0; i < 50; i++) JSON.parse(JSON.stringify(table));\n"
    "    laps[0]++; fs.writeSync(file, laps, 0, 8, 0); setTimeout(handle, 1, 30);\n"
    "}\n"
    "handle(30);\n";

/* The file for the laps is added to `command`. */
static Server start_laps(const char *name, const char *const *command) {
    _Atomic uint64_t *laps;
    const char *argv[8] = {0};
    size_t count = 0;
    _cleanup_close_ int fd = memfd_create("laps", MFD_CLOEXEC);

    if (fd < 0 || ftruncate(fd, sizeof(*laps)) < 0 ||
        (laps = mmap(NULL, sizeof(*laps), PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
        die("out of memory");

    for (; command[count]; count++)
        argv[count] = command[count];
    argv[count] = format("/proc/%d/fd/%d", getpid(), fd);

    Server server = {name, spawn_target(0, argv), .count_requests = count_laps, .laps = laps};
    while (*laps == 0)
        usleep(10000);
    return server;
}

/* The speed of a VM varies far more than the limit, so an unrecorded twin shares the core. */
static void measure_runtime(Subject *subject, const char *name, const char *const *command) {
    Server server = start_laps(name, command), twin = start_laps(name, command);

    server.twin = &twin;
    Costs costs = measure(subject, &server, server.pid);
    expect_at_most(1.05, costs.ours, "times the CPU for a request in %s; perf takes %.2f", name,
                   costs.perfs);
    end_target(server.pid);
    end_target(twin.pid);
}

/* With an argument, it measures only the server of that name. */
int main(int argc, char **argv) {
    if (geteuid() != 0)
        die("the shared hooks need root");

    Subject subject = subject_start();
    if (argc < 2 || strcmp(argv[1], "redis") == 0)
        measure_redis(&subject);
    if (argc < 2 || strcmp(argv[1], "nginx") == 0)
        measure_other(&subject, server_keep_busy(nginx_start()));
    if (argc < 2 || strcmp(argv[1], "postgresql") == 0)
        measure_other(&subject, server_keep_busy(postgresql_start()));
    if (argc < 2 || strcmp(argv[1], "loop") == 0)
        measure_busy_thread(&subject);
    if (argc < 2 || strcmp(argv[1], "python") == 0)
        measure_runtime(&subject, "Python", ARGV("/usr/bin/python3", "-c", python_script));
    if (argc < 2 || strcmp(argv[1], "go") == 0)
        measure_runtime(&subject, "Go", ARGV(built("tests/programs/laps-go")));
    if (argc < 2 || strcmp(argv[1], "node") == 0)
        measure_runtime(&subject, "Node", ARGV("node", "-e", node_script));
    if (argc < 2 || strcmp(argv[1], "java") == 0)
        measure_runtime(&subject, "Java",
                        ARGV("/usr/lib/jvm/default-java/bin/java", "-XX:-UsePerfData", "-cp",
                             built("tests/programs"), "Laps"));
    subject_stop(&subject);
    return verdict();
}
