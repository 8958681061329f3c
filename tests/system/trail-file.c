/* PTTRAIL_FILE when writing goes wrong, and ptctl on files that are cut or damaged. */
#include <signal.h>

#include "proto/trail-file.h"
#include "tests/support/perfetto.h"
#include "tests/system/trail-builds.h"

SUITE(trail_file);

#define TO(path) "env", format("PTTRAIL_FILE=%s", path)

enum { STEPS = 30000 };

static void assert_lives_with_one_warning(Result result, const char *cause) {
    cr_assert_str_eq(ok(result), "plain");
    assert_refused((Result){0, "", result.err}, 0, format("%s; tracing has stopped", cause));
}

#define BUSY SCENES, "work=30000", "threads=8", "forks=exit", "privilege"

Test(trail_file, a_path_that_cannot_be_written) {
    assert_lives_with_one_warning(run(TO("/dev/full"), BUSY), "No space left on device");
    assert_lives_with_one_warning(run(TO(scratch("no/such\033[m")), BUSY),
                                  "such?[m: No such file or directory");
    assert_lives_with_one_warning(run(TO(scratch("")), BUSY), "Is a directory");
    assert_lives_with_one_warning(run(TO(format("%5000d", 0)), BUSY), "File name too long");

    ok(run("mkfifo", scratch("unread")));
    assert_lives_with_one_warning(run(TO(scratch("unread")), BUSY), "No such device or address");
}

Test(trail_file, a_limit_on_file_sizes) {
    assert_lives_with_one_warning(run("prlimit", "--fsize=1000000", TO(scratch("trail")), BUSY),
                                  "File too large");

    const TrailCalls *calls = calls_of(scratch("trail"));
    assert_contains(calls->warnings, "cut short");
    cr_assert_gt(count_calls(calls, "step", "leaf"), 7000);
}

Test(trail_file, a_pipe_that_is_closed) {
    const char *script =
        "{ PTTRAIL_FILE=/dev/fd/3 \"$@\" 3>&1 >&4 || echo died >&4; } | head -c1 >&-";

    assert_lives_with_one_warning(
        run("sh", "-c", format("exec 4>&1; %s 2>&-; true", script), "sh", BUSY), "Broken pipe");
}

Test(trail_file, a_descriptor_that_the_program_takes_over) {
    ok(run(TO(scratch("trail")), SCENES, "work=1", format("usurp=%s", scratch("own")), "work=1"));

    cr_assert_eq(read_file(scratch("own")).size, 0);
    assert_outline(calls_of(scratch("trail")), "work(step(leaf)) usurp work(step(leaf))");
}

#define RINGS scratch("trail" TRAIL_RINGS_SUFFIX)
#define LAST_WORDS "die(last_words(leaf))"

static const TrailCalls *calls_before(int signal_number, Result result) {
    cr_assert_eq(result.status, 128 + signal_number, "%s", result.err);

    const TrailCalls *calls = calls_of(scratch("trail"));
    cr_assert_str_empty(calls->warnings, "%s", calls->warnings);
    cr_assert_eq(calls->gaps, 0);
    return calls;
}

Test(trail_file, a_crash_loses_no_call) {
    FOR_EACH_BUILD(build) {
        const char *path = build_as(build, "trail-scenes.c", "-fno-optimize-sibling-calls");
        const TrailCalls *calls = calls_before(
            SIGSEGV, run(TO(scratch("trail")), path, "work=30000", "span=late", "die=11"));

        assert_count(calls, "step", "leaf", STEPS);
        assert_count(calls, "late", "leaf", 1);
        assert_count(calls, "last_words", "leaf", 1);
    }
}

Test(trail_file, a_kill_loses_no_call_of_any_thread) {
    assert_outline(calls_before(SIGKILL, run(TO(scratch("trail")), SCENES, "work=1", "die=9")),
                   "work(step(leaf)) " LAST_WORDS);

    /* The spinner goes on in the ring of a thread that has ended. */
    const TrailCalls *calls = calls_before(SIGKILL, run(TO(scratch("trail")), SCENES, "threads=8",
                                                        "spin=slowly", "await_rounds=9", "die=9"));
    assert_count(calls, "brief", "step", 8);
    cr_assert_geq(count_calls(calls, "spinner", "step"), 9);
}

Test(trail_file, a_child_that_crashes_has_its_own_rings_and_the_names) {
    Result result = run(TO(scratch("trail")), "sh", "-c", "ulimit -c 0; exec \"$@\"", "sh", SCENES,
                        "intern=early", "hand_over", "span", "die=9");

    /* The parent aborts, as its child has failed. */
    const TrailCalls *calls = calls_before(SIGABRT, result);
    assert_count(calls, NULL, "hand_over", 1);
    assert_count(calls, "early", "leaf", 1);
    assert_count(calls, "last_words", "leaf", 1);
}

Test(trail_file, rings_are_left_only_by_the_latest_crash) {
    run(TO(scratch("trail")), SCENES, "die=9");
    run(TO(scratch("trail")), SCENES, "die=9");
    cr_assert_str_eq(ok(run("find", RINGS, "-type", "f", "-printf", "x")), "x");

    ok(run(TO(scratch("trail")), SCENES, "threads=8", "forks=_exit", "execs=work=1"));
    cr_assert_neq(access(RINGS, F_OK), 0);
}

Test(trail_file, without_its_rings_a_crash_leaves_the_full_buffers_and_a_warning) {
    run(TO(scratch("trail")), SCENES, "work=30000", "die=9");
    ok(run("rm", "-r", RINGS));

    const TrailCalls *calls = calls_of(scratch("trail"));
    cr_assert_gt(count_calls(calls, "step", "leaf"), STEPS / 2);
    assert_contains(calls->warnings, "last calls are missing");

    /* Nothing is written behind a link in their place. */
    ok(run("mkdir", scratch("other")));
    ok(run("ln", "-s", scratch("other"), RINGS));
    run(TO(scratch("trail")), SCENES, "work=1", "die=9");
    ok(run("rmdir", scratch("other")));
    assert_refused(ptctl("report", scratch("trail")), 1, TRAIL_RINGS_SUFFIX " is gone");
}

static Bytes sound_file(void) {
    ok(run(TO(scratch("trail")), SCENES, "work=30000"));
    return read_file(scratch("trail"));
}

Test(trail_file, a_cut_file_yields_what_it_holds) {
    Bytes file = sound_file();
    size_t before = 0;

    for (size_t fifths = 1; fifths < 5; fifths++) {
        write_file(scratch("cut"), file.data, file.size * fifths / 5 | 1);

        const TrailCalls *calls = calls_of(scratch("cut"));
        size_t count = count_calls(calls, "step", "leaf");
        assert_contains(calls->warnings, "cut short");
        assert_count(calls, NULL, "leaf", count);
        cr_assert_gt(count, TAKE(before, count));
    }
    write_file(scratch("cut"), file.data, sizeof(TrailChunk) - 1);
    assert_refused(ptctl("report", scratch("cut")), 1, "no events");
}

Test(trail_file, damaged_events_become_a_gap) {
    enum { DAMAGED_STEPS = 10 };
    Bytes file = sound_file();

    memset((uint8_t *)file.data + file.size / 2, 0x5a, sizeof(TrailEvent[DAMAGED_STEPS][4]));
    write_file(scratch("damaged"), file.data, file.size);

    const TrailCalls *calls = calls_of(scratch("damaged"));
    size_t leaves = count_calls(calls, NULL, "leaf");
    assert_contains(calls->warnings, "damaged");
    cr_assert_eq(calls->gaps, 1);
    cr_assert(leaves == STEPS - DAMAGED_STEPS || leaves == STEPS - DAMAGED_STEPS - 1, "%zu",
              leaves);
    cr_assert_eq(calls->all.count, 1 + leaves + count_calls(calls, NULL, "step"));
}

Test(trail_file, a_later_version_is_refused) {
    Bytes file = sound_file();

    ((uint8_t *)file.data)[sizeof(uint64_t) - 1]++;
    write_file(scratch("later"), file.data, file.size);
    assert_refused(ptctl("report", scratch("later")), 1, "upgrade pttrace");
}

Test(trail_file, perfetto_finds_what_the_report_counts) {
    ok(run(TO(scratch("trail")), SCENES, "span=named", "threads=8", "forks=exit", "execs=work=3"));
    assert_perfetto_agrees_with_report(scratch("trail"));
}
