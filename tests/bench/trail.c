/* What libpttrail costs, beside uftrace and the clock, in the programs that trail/build.sh made. */
#include "common/json.h"
#include "common/text.h"
#include "tests/bench/measure.h"

enum { CALL_TRIES = 15, SHORT_TRIES = 150, LONG_TRIES = 9 };

#define SHORT_RUN "30" /* In rounds. */
#define LONG_RUN_NS (1.5 * NS_PER_S)

typedef enum Tracer { ALONE, EVERY_CALL, DEFAULTS, UFTRACE } Tracer;

typedef struct Case {
    Tracer tracer;
    const char *program;
    const char *argument;
    double ns;   /* The least of all tries: other work on the machine only ever adds. */
    double kept; /* With DEFAULTS: the least share of the last second's top-level calls. */
} Case;

/* 0 if the function is not in the recording, or only some of its calls are. */
static double count_whole_calls(const char *recording, const char *name) {
    _cleanup_free_ char *text = output_of(
        ARGV(built("client/ptctl/ptctl"), "report", "--json", "--engine=trail", recording));
    _cleanup_json_ json_object *report = json_tokener_parse(text);
    json_object *functions = json_object_object_get(report, "functions");

    for (size_t i = 0; functions && i < json_object_array_length(functions); i++) {
        json_object *function = json_object_array_get_idx(functions, i);

        if (streq(json_object_get_string(json_object_object_get(function, "name")), name) &&
            !json_object_object_get(function, "partial"))
            return json_object_get_double(json_object_object_get(function, "calls"));
    }
    return 0;
}

static void try_once(Case *run, bool is_first) {
    const char *ptctl = built("client/ptctl/ptctl");
    const char *const *const commands[] = {
        [ALONE] = ARGV(run->program, run->argument),
        [EVERY_CALL] = ARGV(ptctl, "run", "--engine=trail", "--overhead=100%", run->program),
        [DEFAULTS] = ARGV(ptctl, "run", "--engine=trail", run->program, run->argument),
        [UFTRACE] =
            ARGV("uftrace", "record", "--no-libcall", "--no-event", run->program, run->argument),
    };
    _cleanup_free_ char *output = output_of(commands[run->tracer]);
    char *rest;

    double ns = strtod(output, &rest), recent = strtod(rest, &rest);
    if (ns <= 0)
        die("%s printed no time", run->program);
    run->ns = is_first ? ns : MIN(ns, run->ns);

    /* A daemon that recorded nothing would look cheap. */
    const char *recording = text_trim(rest);
    if (run->tracer == EVERY_CALL && count_whole_calls(recording, "step") == 0)
        die("%s lacks the program's calls", recording);
    if (run->tracer == DEFAULTS)
        run->kept =
            MIN(count_whole_calls(recording, "top_level") / recent, is_first ? 1 : run->kept);
}

static void measure(int tries, Case *const *cases) {
    for (int i = 0; i < tries; i++)
        for (Case *const *run = cases; *run; run++)
            try_once(*run, i == 0);
}

static void compare_calls(const char *where, const char *stem) {
    static const char *const packages[] = {"pttrail-gcc", "pttrail-clang", "pttrail"};
    Case plain = {ALONE, format("./%s-plain", stem)}, clock = {ALONE, plain.program, "rdtsc"};
    Case by_pg = {UFTRACE, format("./%s-pg", stem)};
    Case by_hooks = {UFTRACE, format("./%s-hooks", stem)};

    for (size_t i = 0; i < ELEMENTSOF(packages); i++) {
        Case idle = {ALONE, format("./%s-%s", stem, packages[i])};
        Case attached = {EVERY_CALL, idle.program};
        const char *what = format("%s, %s", packages[i], where);

        measure(CALL_TRIES, (Case *[]){&plain, &clock, &idle, &attached, &by_pg, &by_hooks, NULL});

        double our_ns = attached.ns - plain.ns, peer_ns = MIN(by_pg.ns, by_hooks.ns) - plain.ns;
        expect_at_most(0.25, our_ns / peer_ns, "%s, attached: %.1f ns a call / uftrace's %.1f ns",
                       what, our_ns, peer_ns);
        expect_at_most(1.3, our_ns / clock.ns, "%s, attached: %.1f ns a call / two rdtscs %.1f ns",
                       what, our_ns, clock.ns);
        expect_at_most(4, idle.ns - plain.ns, "%s, idle: ns a call, above a plain call's %.1f",
                       what, plain.ns);
    }
}

/* Many short runs find a VM's quiet moments better, but the budget needs time to show. */
static void compare_programs(const char *title, const char *stem, const char *compiler) {
    Case plain = {ALONE, format("./%s-%s-plain", stem, compiler), SHORT_RUN};
    Case idle = {ALONE, format("./%s-%s-sites", stem, compiler), SHORT_RUN};
    Case peer = {UFTRACE, format("./%s-%s-pg", stem, compiler), SHORT_RUN};
    const char *what = format("%s, %s", title, compiler);

    measure(SHORT_TRIES, (Case *[]){&plain, &idle, NULL});
    measure(1, (Case *[]){&peer, NULL});
    expect_at_most(1.10, idle.ns / plain.ns, "%s, not attached / plain, %.2f ms a round", what,
                   plain.ns / (double)NS_PER_MS);

    Case long_plain = {ALONE, plain.program, format("%.0f", LONG_RUN_NS / plain.ns)};
    Case attached = {DEFAULTS, idle.program, long_plain.argument};
    measure(LONG_TRIES, (Case *[]){&long_plain, &attached, NULL});
    expect_at_most(1.25, attached.ns / long_plain.ns, "%s, attached / plain; uftrace has %.1f",
                   what, peer.ns / plain.ns);
    expect_at_least(1, attached.kept, "%s: share of the last second's top-level calls kept", what);
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]) < 0)
        die("usage: bench-trail PROGRAMS");

    for (const char *const *compiler = ARGV("gcc", "clang"); *compiler; compiler++) {
        compare_programs("nlohmann JSON", "json", *compiler);
        compare_programs("Duktape", "script", *compiler);
    }
    compare_calls("executable", "calls");
    compare_calls("shared library", "library");
    return verdict();
}
