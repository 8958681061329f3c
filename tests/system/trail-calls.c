/* Exact calls and nesting from libpttrail, each through the daemon and through a file. */
#include <signal.h>

#include "tests/support/trail.h"

SUITE(trail_calls);

#define SOURCE(name) source_path("tests/programs/" name)

typedef enum Way { TO_FILE, TO_DAEMON, WAYS } Way;

typedef struct Recorded {
    const char *source;
    const TrailCalls *calls;
    char *out;
} Recorded;

static Recorded record_argv(Way way, int status, const char *const *command) {
    static Child *daemon;
    const char *argv[16] = {"env", format("PTTRAIL_FILE=%s", scratch("trail"))};
    size_t count = 2;

    if (way == TO_DAEMON) {
        const char *words[] = {product("ptctl"), "run", "--engine=trail", "--buffer=64M"};

        daemon = daemon ?: daemon_start(NULL);
        memcpy(argv, words, sizeof(words));
        count = ELEMENTSOF(words);
    }
    while (*command)
        argv[count++] = *command++;

    Result result = run_argv(argv);
    cr_assert_eq(result.status, status, "exit code %d:\n%s", result.status, result.err);
    if (way == TO_DAEMON)
        assert_contains(strsep(&result.err, "\n"), "the snapshot covers");
    if (status > 128)
        assert_contains(result.err, sigabbrev_np(status - 128));
    else
        cr_assert_str_empty(result.err, "%s", result.err);

    Recorded recorded = {scratch("trail"), .out = ok((Result){.out = result.out})};
    if (way == TO_DAEMON)
        recorded.source =
            strrchr(recorded.out, '\n') ? strrchr(recorded.out, '\n') + 1 : recorded.out;
    recorded.calls = calls_of(recorded.source);
    cr_assert_str_empty(recorded.calls->warnings, "%s", recorded.calls->warnings);
    cr_assert_eq(recorded.calls->gaps, 0);
    return recorded;
}

#define record(way, ...) record_argv(way, 0, ARGV(__VA_ARGS__))

#define CALLS_TOUR                                                                 \
    "calls(inlined(leaf) inlined(leaf) recurse(recurse(recurse(leaf) leaf) leaf) " \
    "realign(grow(leaf leaf)))"
#define TAILS_TOUR "tails(tail_middle(tail_end))"
#define JUMPS_TOUR "jumps(dive(leap) dive(leap) roomy dive(leap))"
#define ON_ONE_STACK "signals_on(provoke(on_signal(leaf) leaf) provoke(on_signal(leaf leap)) roomy)"
#define SIGNALS_TOUR "signals(" ON_ONE_STACK " " ON_ONE_STACK " " ON_ONE_STACK ")"
#define SPANS_TOUR "spans(outer(leaf scope(leaf) leaf) script(first second) leaf)"
#define C_TOUR CALLS_TOUR " " TAILS_TOUR " " JUMPS_TOUR " " SIGNALS_TOUR " " SPANS_TOUR
#define ONE_THROW "guarded(thrower Guard::~Guard(leaf)) roomy"

static void assert_tour(const char *path, bool with_exceptions) {
    const char *expected =
        format("main(tour(" C_TOUR "%s))",
               with_exceptions ? " exceptions(" ONE_THROW " " ONE_THROW ")" : "");

    for (Way way = 0; way < WAYS; way++) {
        const char *seen = outline(record(way, path).calls);

        cr_expect(streq(seen, expected), "%s, %s: expected\n%s\nbut found\n%s", path,
                  way == TO_FILE ? "file" : "daemon", expected, seen);
    }
}

static void assert_tours(const char *compiler, const char *language) {
    const char *main = SOURCE("trail-main.c"), *tour = SOURCE("trail-tour.c");
    bool is_cxx = streq(language, "-xc++");

    for (const char *const *level = ARGV("-O0", "-O2"); *level; level++) {
#define BUILD(name, ...) \
    build_with_pttrail(format("%s%s", name, *level), compiler, *level, language, __VA_ARGS__)
        const char *library = BUILD("library", "-shared", "-fPIC", tour);

        assert_tour(BUILD("plain", main, tour), is_cxx);
        assert_tour(BUILD("static", "-static", main, tour), is_cxx);
        assert_tour(BUILD("shared", main, "-xnone", library), is_cxx);
    }
}

Test(trail_calls, gcc_c) {
    assert_tours("gcc", "-xc");
}

Test(trail_calls, gcc_cxx) {
    assert_tours("g++", "-xc++");
}

Test(trail_calls, clang_c) {
    assert_tours("clang", "-xc");
}

Test(trail_calls, clang_cxx) {
    assert_tours("clang++", "-xc++");
}

Test(trail_calls, version_1_always_opens) {
    const char *recording = source_path("tests/recordings/version-1-trail");

    assert_outline(calls_of(recording), "main(tour(" C_TOUR "))");

    ok(run("install", "-D", format("%s/images/tour-0cf3194c0a879fcb", recording),
           scratch("root/tmp/example/tour")));
    assert_outline(calls_from(ptctl("decode", source_path("tests/recordings/version-1.pttrail"),
                                    "--symfs", scratch("root"), "--format=events", "-o", "-")),
                   "main(tour(" C_TOUR "))");
}

Test(trail_calls, many_buffers_of_calls) {
    for (Way way = 0; way < WAYS; way++) {
        const TrailCalls *calls = record(way, SCENES, "work=50000").calls;

        assert_count(calls, "work", "step", 50000);
        assert_count(calls, "step", "leaf", 50000);
        cr_assert_eq(calls->all.count, 100001);
    }
}

static void assert_ticks(Way way, const char *how) {
    Recorded recorded = record(way, SCENES, format("timer=%s", how));
    const TrailCalls *calls = recorded.calls;
    size_t ticks = strtoul(recorded.out, &recorded.out, 10),
           leaves = strtoul(recorded.out, NULL, 10);
    size_t steps = count_calls(calls, NULL, "step"), entered = count_calls(calls, NULL, "leaf");

    cr_assert_gt(ticks, 0);
    assert_count(calls, NULL, "on_tick", ticks);
    assert_count(calls, "on_tick", "tock", ticks);
    assert_count(calls, "endure", "step", steps);
    assert_count(calls, "step", "leaf", entered);
    cr_assert_eq(count_calls(calls, "endure", "on_tick") + count_calls(calls, "step", "on_tick") +
                     count_calls(calls, "leaf", "on_tick"),
                 ticks, "%s", how);

    /* Each leap can cut one step short, before it has been counted. */
    size_t most = leaves + (strstr(how, "leap") ? ticks : 0);
    cr_assert(leaves <= entered && entered <= steps && steps <= most, "%s: %zu, %zu and %zu", how,
              leaves, entered, steps);
}

Test(trail_calls, a_fast_timer_interrupts_the_hooks) {
    for (Way way = 0; way < WAYS; way++)
        for (const char *const *how = ARGV("same", "below", "above"); *how; how++)
            assert_ticks(way, *how);
}

Test(trail_calls, a_fast_timer_jumps_out_of_the_hooks) {
    for (Way way = 0; way < WAYS; way++)
        for (const char *const *how = ARGV("same,leap", "below,leap", "above,leap"); *how; how++)
            assert_ticks(way, *how);
}

Test(trail_calls, two_handlers_in_a_row_jump_off_a_stack_above) {
    for (Way way = 0; way < WAYS; way++)
        assert_outline(record(way, SCENES, "timer=above,leap,twice").calls,
                       "timer(endure_twice(on_tick(tock) on_tick(tock) step(leaf)))");
}

/* More than there are rings. One in four leaves by pthread_exit(). */
Test(trail_calls, threads_by_the_thousand) {
    enum { THREADS = 3000 };

    for (Way way = 0; way < WAYS; way++) {
        Recorded recorded = record(way, SCENES, "threads=3000");
        json_object *report = report_of(recorded.source);
        size_t named = 0;

        assert_count(recorded.calls, "", "brief", THREADS);
        assert_count(recorded.calls, "brief", "step", THREADS);
        assert_count(recorded.calls, "step", "leaf", THREADS);
        assert_count(recorded.calls, "", "farewell", THREADS);
        assert_count(recorded.calls, "farewell", "leaf", THREADS);
        cr_assert_eq(length_at(report, "/threads"), THREADS + 1);
        for (size_t i = 0; i <= THREADS; i++)
            named += streq(text_at(report, format("/threads/%zu/name", i)), "brief");
        cr_assert_eq(named, THREADS);
    }
}

/* A session is one process's, while a file takes in the children too. */
Test(trail_calls, fork) {
    for (const char *const *ending = ARGV("exit", "_exit", "quick_exit"); *ending; ending++) {
        const char *scene = format("forks=%s", *ending);

        assert_outline(record(TO_FILE, SCENES, "work=1", scene).calls,
                       "work(step(leaf)) forks(leaf) | in_child(step(leaf))");
        assert_outline(record(TO_DAEMON, SCENES, "work=1", scene).calls,
                       "work(step(leaf)) forks(leaf)");
    }
}

Test(trail_calls, vfork_and_posix_spawn) {
    for (const char *const *how = ARGV("vforks", "spawns"); *how; how++) {
        const char *scene = format("%s=work=2", *how);

        assert_outline(record(TO_FILE, SCENES, scene).calls,
                       format("%s(leaf) | work(step(leaf) step(leaf))", *how));
        assert_outline(record(TO_DAEMON, SCENES, scene).calls, format("%s(leaf)", *how));
    }
}

Test(trail_calls, exec_after_one_that_fails) {
    const char *linked_statically =
        build_with_pttrail("static", "cc", "-static", "-O2", SOURCE("trail-scenes.c"));

    for (Way way = 0; way < WAYS; way++)
        for (const char *const *path = ARGV(SCENES, linked_statically); *path; path++)
            assert_outline(record(way, *path, "span=before", "execs=span=after").calls,
                           "span(before(leaf)) execs(leaf) span(after(leaf))");
}

static const char *plugin_scene(const char *name) {
    return format("plugin=%s",
                  build_with_pttrail(name, "cc", "-shared", "-fPIC", format("-DWORK=%s", name),
                                     SOURCE("trail-plugin.c")));
}

#define PLUGIN(name) "plugin(plugin_load(" name ") plugin_run(" name ") plugin_unload(" name "))"

Test(trail_calls, one_library_after_another_at_the_same_address) {
    const char *one = plugin_scene("one"), *two = plugin_scene("two");

    for (Way way = 0; way < WAYS; way++) {
        Recorded recorded = record(way, SCENES, one, two, one);

        assert_outline(recorded.calls, PLUGIN("one") " " PLUGIN("two") " " PLUGIN("one"));
        const char *first = strsep(&recorded.out, "\n"), *second = strsep(&recorded.out, "\n");
        cr_assert_str_eq(first, second, "the libraries were not loaded at one address");
    }
}

Test(trail_calls, the_last_calls_before_a_fatal_signal) {
    static const int signals[] = {SIGSEGV, SIGKILL};

    for (size_t i = 0; i < ELEMENTSOF(signals); i++)
        assert_outline(record_argv(TO_DAEMON, 128 + signals[i],
                                   ARGV(SCENES, "work=1", format("die=%d", signals[i])))
                           .calls,
                       "work(step(leaf)) die(last_words(leaf))");
}
