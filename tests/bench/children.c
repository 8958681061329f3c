/*
 * What --children costs where processes come and go fast. Both the work and the recorder's share of
 * it are in processes that end, so this takes the CPU time of the whole host, which must be quiet.
 */
#include <sys/resource.h>

#include "common/io.h"
#include "tests/bench/servers.h"

enum { ROUNDS = 7 };

typedef struct Workload {
    const char *name;
    pid_t root;
    const void *context;

    /* Does a fixed amount of work. Returns the CPU time of that which is not recorded, in ms. */
    double (*run)(const struct Workload *workload);
} Workload;

/* The kernel times idleness exactly, and only samples the rest. */
static double host_busy_ms(void) {
    enum { IDLE = 3, IO_WAIT, STOLEN = 7 };
    _cleanup_free_ char *text = NULL;
    double unused_ticks = 0;

    if (read_text_at(AT_FDCWD, "/proc/stat", MIB, &text) < 0)
        die("cannot read /proc/stat");

    char *rest = text + strlen("cpu");
    for (int field = 0; field <= STOLEN; field++) {
        double ticks = strtod(rest, &rest);

        unused_ticks += field == IDLE || field == IO_WAIT || field == STOLEN ? ticks : 0;
    }
    return now_ms() * (double)sysconf(_SC_NPROCESSORS_ONLN) -
           unused_ticks * 1000 / (double)sysconf(_SC_CLK_TCK);
}

static double time_of(const Workload *workload) {
    double before_ms = host_busy_ms(), others_ms = workload->run(workload);

    return host_busy_ms() - before_ms - others_ms;
}

/* The first run uses up what a group is allowed at once, so the second shows the lasting cost. */
static double time_recorded(Subject *subject, const Workload *workload) {
    run_command(ARGV("sh", "-c", "\"$@\" 2>&1", "sh", built("client/ptctl/ptctl"), "attach",
                     "--children", "--on-stall=300ms", "--on-crash", format("%d", workload->root)));
    workload->run(workload);

    double ms = time_of(workload);
    subject_detach(subject, 0);
    subject_await_idle(subject);
    return ms;
}

static void measure(Subject *subject, const Workload *workload) {
    Figures plains = {0}, ratios = {0};
    double after_ms = time_of(workload);

    for (int round = 0; round < ROUNDS; round++) {
        double ms = time_recorded(subject, workload), before_ms = TAKE(after_ms, time_of(workload));

        figures_add(&plains, after_ms);
        figures_add(&ratios, 2 * ms / (before_ms + after_ms));
    }
    expect_at_most(1.15, figures_quantile(&ratios, 0.5),
                   "times the %.1f s of CPU for %s; the middle half is from %.3f to %.3f",
                   figures_quantile(&plains, 0.5) / 1000, workload->name,
                   figures_quantile(&ratios, 0.25), figures_quantile(&ratios, 0.75));
}

static double reaped_ms(void) {
    struct rusage usage;

    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

static double run_pgbench(const Workload *workload) {
    const Server *server = workload->context;
    double before_ms = reaped_ms();

    run_command(ARGV("pgbench", "-n", "--connect", "--select-only", "-c", "2", "-t", "600", "-h",
                     "127.0.0.1", "-p", server->port, "-U", "bench", "postgres"));
    return reaped_ms() - before_ms;
}

static void measure_pgbench(Subject *subject) {
    Server server = postgresql_start();

    run_command(ARGV("taskset", "-p", "ffffffff", format("%d", server.leader)));
    measure(subject,
            &(Workload){"1,200 connections to PostgreSQL", server.leader, &server, run_pgbench});
    server_stop(&server);
}

typedef struct Builder {
    const char *directory;
    int orders[2], answers[2];
} Builder;

static void *build_when_asked(void *context) {
    const Builder *builder = context;

    for (char order; read(builder->orders[0], &order, 1) == 1;) {
        run_command(ARGV("make", "--always-make", "-j4", "-C", builder->directory));
        write_all(builder->answers[1], &order, 1);
    }
    return NULL;
}

static double run_build(const Workload *workload) {
    const Builder *builder = workload->context;

    if (write_all(builder->orders[1], "", 1) < 0 ||
        read_all(builder->answers[0], &(char){0}, 1) != 1)
        die("the build failed");
    return 0;
}

static void measure_build(Subject *subject) {
    Builder builder = {subject->directory};

    write_text(format("%s/Makefile", builder.directory),
               "VPATH = " SOURCE_DIR "/common " SOURCE_DIR "/common/symbols\n"
               "CC = gcc\n"
               "CFLAGS = -O2 -g -w -D_GNU_SOURCE -DPTTRACE_VERSION='\"\"' -I" SOURCE_DIR
               " -I/usr/include/json-c -I/usr/include/libiberty\n"
               "all: $(patsubst %.c,%.o,$(notdir $(wildcard $(VPATH:=/*.c))))\n");
    if (pipe(builder.orders) < 0 || pipe(builder.answers) < 0)
        die("out of descriptors");

    pid_t root = fork_target(build_when_asked, &builder, 1);
    close(builder.answers[1]);
    measure(subject, &(Workload){"a build of common/ with make -j4", root, &builder, run_build});
    end_target(root);
}

/* With an argument, it measures only the work of that name. */
int main(int argc, char **argv) {
    if (geteuid() != 0)
        die("the shared hooks need root");

    Subject subject = subject_start();
    if (argc < 2 || strcmp(argv[1], "pgbench") == 0)
        measure_pgbench(&subject);
    if (argc < 2 || strcmp(argv[1], "build") == 0)
        measure_build(&subject);
    subject_stop(&subject);
    return verdict();
}
