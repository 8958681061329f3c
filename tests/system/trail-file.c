/* PTTRAIL_FILE when writing goes wrong, and ptctl on files that are cut or damaged. */
#include <signal.h>

#include "proto/trail-file.h"
#include "tests/support/perfetto.h"
#include "tests/support/trail.h"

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

Test(trail_file, a_killed_program_leaves_its_full_buffers) {
    cr_assert_eq(run(TO(scratch("trail")), SCENES, "work=30000", "die=9").status, 128 + SIGKILL);
    cr_assert_gt(count_calls(calls_of(scratch("trail")), "step", "leaf"), STEPS / 2);

    cr_assert_eq(run(TO(scratch("trail")), SCENES, "work=1", "die=9").status, 128 + SIGKILL);
    assert_refused(ptctl("report", scratch("trail")), 1, "died before it filled a buffer");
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
