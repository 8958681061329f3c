/* What libpttrail costs, beside uftrace and the clock, in the programs that trail/build.sh made. */
#include "tests/bench/measure.h"

enum { ROUNDS = 15 };

#define SCRIPT_ROUNDS "20"

typedef enum Tracer { ALONE, DAEMON, UFTRACE } Tracer;

typedef struct Case {
    Tracer tracer;
    const char *program;
    const char *argument;
    double ns; /* The least of all rounds: other work on the machine only ever adds. */
} Case;

/* A daemon that recorded nothing would look cheap. */
static void check_recording(const char *recording) {
    _cleanup_free_ char *report = output_of(ARGV(built("client/ptctl/ptctl"), "report", recording));

    if (!strstr(report, " step ") && !strstr(report, " step\n") && !strstr(report, " duk_"))
        die("%s lacks the program's calls", recording);
}

static double run_once(const Case *run) {
    const char *const *const commands[] = {
        [ALONE] = ARGV(run->program, run->argument),
        [DAEMON] = ARGV(built("client/ptctl/ptctl"), "run", "--engine", "trail", run->program,
                        run->argument),
        [UFTRACE] = ARGV("uftrace", "record", "--no-libcall", "--no-event", run->program),
    };
    _cleanup_free_ char *output = output_of(commands[run->tracer]);
    char *rest;

    double ns = strtod(output, &rest);
    if (ns <= 0)
        die("%s printed no time", run->program);
    if (run->tracer == DAEMON)
        check_recording(strtok(rest, "\n") ?: "");
    return ns;
}

static void measure(Case *const *cases) {
    for (int round = 0; round < ROUNDS; round++)
        for (Case *const *run = cases; *run; run++) {
            double ns = run_once(*run);

            (*run)->ns = round == 0 ? ns : MIN(ns, (*run)->ns);
        }
}

static void compare_calls(const char *where, const char *stem) {
    Case plain = {ALONE, format("./%s-plain", stem)}, clock = {ALONE, plain.program, "rdtsc"};
    Case idle = {ALONE, format("./%s-trail", stem)}, attached = {DAEMON, idle.program};
    Case by_pg = {UFTRACE, format("./%s-pg", stem)};
    Case by_hooks = {UFTRACE, format("./%s-hooks", stem)};

    measure((Case *[]){&plain, &clock, &idle, &attached, &by_pg, &by_hooks, NULL});

    double our_ns = attached.ns - plain.ns, pg_ns = by_pg.ns - plain.ns,
           hooks_ns = by_hooks.ns - plain.ns;
    expect_at_most(
        0.25, our_ns / MIN(pg_ns, hooks_ns),
        "%s, attached: %.1f ns a call / uftrace's lesser of %.1f ns with -pg and %.1f ns with hooks",
        where, our_ns, pg_ns, hooks_ns);
    expect_at_most(1.3, our_ns / clock.ns, "%s, attached: %.1f ns a call / two rdtscs %.1f ns",
                   where, our_ns, clock.ns);
    expect_at_most(4, idle.ns - plain.ns, "%s, idle: ns a call, above a plain call's %.1f", where,
                   plain.ns);
}

static void show_slowdown(const char *what, const char *program) {
    Case plain = {ALONE, "./script-plain", SCRIPT_ROUNDS};
    Case idle = {ALONE, program, SCRIPT_ROUNDS}, attached = {DAEMON, program, SCRIPT_ROUNDS};

    measure((Case *[]){&plain, &idle, &attached, NULL});
    printf("Duktape, %s: %.1f ms plain, %.2f times that idle, %.2f times attached\n", what,
           plain.ns / (double)NS_PER_MS, idle.ns / plain.ns, attached.ns / plain.ns);
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]) < 0)
        die("usage: bench-trail PROGRAMS");

    compare_calls("executable", "calls");
    compare_calls("shared library", "library");
    show_slowdown("every function", "./script-trail");
    show_slowdown("without its tiny hot functions", "./script-lean");
    return verdict();
}
