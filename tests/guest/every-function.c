/*
 * The programs of self-checking/ give the same output with --on-slow on any one of their functions
 * as without. Each test takes a seeded sample, or with PTTRACE_EVERY_FUNCTION=1 all in turn.
 */
#include "tests/guest/support/probes.h"

/* The whole takes minutes. Every wait has a limit of its own, and so has the guest. */
TestSuite(every_function, .init = guest_setup, .fini = support_teardown);

enum { SAMPLE_SIZE = 2, OPCODE_RET = 0xc3 };

typedef struct Survey {
    const char *program;
    const char *expected; /* The line that each round prints. */
    unsigned probed, sites, without_uprobes, refused;
} Survey;

static const char *play_round(Child *process) {
    child_write_line(process, "");
    return child_read_line(process);
}

static void check_round(const Survey *survey, Child *process, const char *function) {
    const char *line = play_round(process);

    cr_assert_str_eq(line, survey->expected, "a trigger on %s changed\n%s\nto\n%s", function,
                     survey->expected, line);
}

/* A round calls all functions but these, which began or ended before the trigger came. */
static bool is_called_in_a_round(const char *function) {
    for (const char *const *name = ARGV("main", "main.main", "main.init.0", "mixture::main"); *name;
         name++)
        if (streq(function, *name))
            return false;
    return true;
}

/* Where the return is the first safe instruction, a call begins and ends at one probe. */
static bool takes_no_time(const Survey *survey, const Child *process) {
    Offsets breakpoints = breakpoints_in(process, survey->program);
    Bytes file = read_file(survey->program);
    size_t returns = 0, for_panics = strstr(survey->program, "-go") != NULL;

    ARRAY_FOREACH(offset, &breakpoints)
        returns += file.data[*offset] == OPCODE_RET;
    return returns > 0 && breakpoints.count == returns + for_panics;
}

static void try_function(Survey *survey, const char *function) {
    Child *process = start_idle(survey->program);
    const char *session = format("mixture-%d", process->pid);
    Result attached =
        ptctl_as(ALICE, "attach", format("%d", process->pid), "--name", session, "--engine=sample",
                 "--buffer=64K", "--min-interval=1h", "--on-slow", format("%s:1us", function));

    if (attached.status != 0) {
        assert_refused(attached, 1, function);
        cr_log_warn("%s", text_trim(attached.err));
        survey->refused++;
    } else if (is_called_in_a_round(function) && !takes_no_time(survey, process)) {
        /* By the time that it has fired, the callers of a tail call have their probes too. */
        for (uint64_t began = clock_ns(CLOCK_MONOTONIC); !first_recording(session);) {
            check_round(survey, process, function);
            pause_or_give_up(began, format("a trigger on %s to fire", function));
        }
    }
    check_round(survey, process, function);

    size_t sites = breakpoints_in(process, survey->program).count;
    survey->sites += sites;
    survey->probed += sites > 0;
    survey->without_uprobes += sites == 0 && attached.status == 0;

    ok(child_finish(process));
    if (attached.status == 0)
        ok(ptctl_as(ALICE, "stop", session));
}

static void survey_program(const char *build, unsigned short seed) {
    Survey survey = {format("/opt/tests/mixture-%s", build)};
    char *names = text_trim(read_text(format("%s.functions", survey.program)));
    _cleanup_(array_clear) ARRAY(const char *) functions = {0};
    unsigned short state[3] = {seed};

    for (const char *name; (name = strsep(&names, "\n"));)
        cr_assert_geq(ARRAY_PUSH(&functions, name), 0);
    cr_assert_gt(functions.count, 15);

    size_t all = functions.count;
    size_t wanted = streq(getenv("PTTRACE_EVERY_FUNCTION") ?: "", "1") ? all : SAMPLE_SIZE;
    survey.expected = play_round(start_idle(survey.program));
    for (size_t i = 0; i < wanted; i++) {
        size_t pick = (size_t)nrand48(state) % functions.count;

        cr_log_info("%s: probing %s", build, functions.items[pick]);
        try_function(&survey, functions.items[pick]);
        ARRAY_REMOVE(&functions, pick, 1);
    }

    cr_log_info("%s: %zu of %zu functions: %u with uprobes at %u sites, %u with hardware "
                "breakpoints alone, %u refused",
                build, wanted, all, survey.probed, survey.sites, survey.without_uprobes,
                survey.refused);
    cr_assert_geq(survey.probed * 2, wanted, "too few functions got uprobes to show anything");
}

Test(every_function, gcc_O0) {
    survey_program("gcc-O0", 1);
}

Test(every_function, gcc_O2) {
    survey_program("gcc-O2", 2);
}

Test(every_function, gcc_O3) {
    survey_program("gcc-O3", 3);
}

Test(every_function, clang_O0) {
    survey_program("clang-O0", 4);
}

Test(every_function, clang_O2) {
    survey_program("clang-O2", 5);
}

Test(every_function, clang_O3) {
    survey_program("clang-O3", 6);
}

Test(every_function, go) {
    survey_program("go", 7);
}

Test(every_function, rust) {
    survey_program("rust", 8);
}
