/* Frames that end without an exit, and those that began without an entry. */
#include <fnmatch.h>
#include <signal.h>

#include "tests/system/trail-builds.h"

SUITE(trail_frames);

/* A little less than a REST of trail-exits.cc. A busy machine can only make those longer. */
#define REST_NS (4900 * NS_PER_US)

static char *folded(const char *source) {
    return ok(ptctl("decode", source, "--engine=trail", "--format=folded", "-o", "-"));
}

/* The time in just this stack, on the CPU or off it. `pattern` is as for the shell. */
static uint64_t time_in(const char *stacks, const char *pattern) {
    uint64_t total_ns = 0;

    for (char *rest = format("%s", stacks), *line; (line = strsep(&rest, "\n")) && *line;) {
        char *weight = strrchr(line, ' '), *state = strstr(line, ";[");

        *(state ?: weight) = '\0';
        if (fnmatch(pattern, line, FNM_EXTMATCH) == 0)
            total_ns += strtoull(weight + 1, NULL, 10);
    }
    return total_ns;
}

static void assert_rests(const TrailBuild *build, const char *path, const char *source) {
    /* Under -finstrument-functions, clang gives a resumed coroutine no events. */
    const char *coroutine = build->clang && !build->sites ? "" : ";serve*([!;])";
    const struct {
        const char *stack;
        uint64_t rests;
    } expected[] = {
        {"main", 1},
        {"main;jumps", 3},
        {"main;catches", 1},
        {"main;catches_again", 1},
        {"main;catches_again;pass_on", 1},
        {"main;catches_from_library", 1},
        {"main;catches_from_library;ask_library", 1},
        {"main;cleans_up;guarded;clean_up", 1},
        {"main;vforks", 1},
        {"main;switches", 1},
        {"main;switches;run_fiber", 4},
        {"fiber_low", 1},
        {"fiber_low;step_low", 1},
        {"fiber_high", 1},
        {"fiber_high;step_high", 1},
        {"main;awaits", 2},
        {"main;awaits;resume_task", 3},
        {format("main;awaits;resume_task%s", coroutine), 2},
        {format("main;awaits;resume_task%s;in_coroutine", coroutine), 2},
    };
    const char *stacks = folded(source);

    for (size_t i = 0; i < ELEMENTSOF(expected); i++)
        cr_expect_geq(time_in(stacks, expected[i].stack), expected[i].rests * REST_NS,
                      "%s: too little time in %s:\n%s", path, expected[i].stack, stacks);
    assert_lacks(stacks, "child_exec");

    /* Frames that come back with their context are no new calls, and no piece is a duration. */
    json_object *report = report_of(source);
    cr_expect_eq(int_at(function_in(report, "main"), "/calls"), 1, "%s", path);
    cr_expect_eq(int_at(function_in(report, "run_fiber"), "/calls"), 4, "%s", path);
    cr_expect_eq(int_at(function_in(report, "yield"), "/calls"), 2, "%s", path);
    cr_expect_null(json_object_object_get(function_in(report, "yield"), "p50Ns"), "%s", path);
}

Test(trail_frames, time_goes_to_the_frame_that_goes_on) {
    daemon_start(NULL);

    FOR_EACH_BUILD(build) {
        const char *path = build_as(build, "trail-exits.cc", "-std=c++20");

        ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), path));
        assert_rests(build, path, scratch("trail"));
        assert_rests(build, path, ok(ptctl("run", "--engine=trail", "--overhead=100%", path)));
    }
}

/* There, the linker also sends the C++ library's own calls through the wrappers. */
Test(trail_frames, the_same_in_a_fortified_static_program) {
    const TrailBuild build = {.sites = true};
    const char *path =
        build_as(&build, "trail-exits.cc", "-std=c++20", "-static", "-D_FORTIFY_SOURCE=2");

    ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), path));
    assert_rests(&build, path, scratch("trail"));
}

/* Whether step() has its true callers. It may have none, but never others. */
static bool has_outer_frames(const char *session) {
    const char *stacks = folded(snapshot(session));

    assert_lacks(stacks, "read_line");
    cr_assert_eq(time_in(stacks, "*step"), time_in(stacks, "?(main;serve;)step"), "%s", stacks);
    return time_in(stacks, "main;serve;step") > 0;
}

Test(trail_frames, calls_older_than_the_ring_come_from_the_real_stack) {
    daemon_start(NULL);

    FOR_EACH_BUILD(build) {
        Child *target = target_start(ARGV(build_as(build, "trail-older.c")));
        const char *session = attach(target, "--engine=trail", "--overhead=100%", "--buffer=4K");

        /* From a wait within the ring's time, and then from the samples before it. */
        play(target, "pause");
        AWAIT(has_outer_frames(session));
        child_write_line(target, "spin");
        AWAIT(time_in(folded(snapshot(session)), "*leap") == 0 && has_outer_frames(session));

        ok(ptctl("stop", session));
        kill(target->pid, SIGKILL);
        child_finish(target);
    }
}
