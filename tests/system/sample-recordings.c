/* Recordings away from home: copied, old and damaged. */
#include <glob.h>
#include <sys/stat.h>

#include "tests/system/sampling.h"

SUITE(sample_recordings);

#define VERSION_1 "tests/recordings/version-1"

Test(sample_recordings, a_copy_has_names_after_the_program_and_the_store_are_gone) {
    daemon_start(NULL);
    ok(run("cp", program("stacks"), scratch("doomed")));
    Child *target = target_start(ARGV(scratch("doomed")));
    const char *session = attach(target, "--engine", "sample", "--frequency", "999");

    perform(target, "work 40");
    ok(run("cp", "-r", snapshot(session), scratch("copy")));
    ok(ptctl("stop", session));
    ok(child_finish(target));
    ok(run("rm", "-r", scratch("doomed")));
    remove_from_store(scratch("store"));

    assert_contains(stacks_of(scratch("copy")), ";__libc_start_main;");
    assert_contains(stacks_of(scratch("copy")), ";main;work;alpha;spin;churn\n");
}

Test(sample_recordings, version_1_always_opens) {
    const char *stacks = stacks_of(source_path(VERSION_1));
    json_object *report = report_of(source_path(VERSION_1));

    assert_stacks(stacks, "count", "begin;count", 3);
    assert_contains(stacks, "begin;await_input;call_kernel;[blocked]\n");
    assert_contains(stacks, "\nbegin;rest;call_kernel;[blocked]\n");
    cr_assert_gt(figure_of(report, "rest", "/offCpuNs"), 9 * (int64_t)NS_PER_MS);
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(sample_recordings, version_2_always_opens) {
    const char *path = source_path("tests/recordings/version-2"), *stacks = stacks_of(path);
    json_object *report = report_of(path);

    assert_stacks(stacks, "count", "begin;count", 3);
    assert_contains(stacks, "\nbegin;rest;call_kernel;[blocked]\n");
    cr_assert_gt(figure_of(report, "rest", "/offCpuNs"), 9 * (int64_t)NS_PER_MS);
    cr_assert_str_eq(text_at(report, "/longWaits/0/stack/1"), "await_input");
    cr_assert_str_eq(text_at(report, "/longWaits/0/syscall"), "read");
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

typedef enum Damage { REMOVED, CUT_SHORT, ALTERED, MADE_A_FIFO, DAMAGE_COUNT } Damage;

/* Makes scratch("copy") anew, and returns the path in it of the file that was hit. */
static const char *damage_copy(const char *pattern, Damage damage) {
    glob_t matches;

    ok(run("rm", "-rf", scratch("copy")));
    ok(run("cp", "-r", source_path(VERSION_1), scratch("copy")));
    cr_assert_eq(glob(format("%s/%s", scratch("copy"), pattern), 0, NULL, &matches), 0);
    const char *path = format("%s", matches.gl_pathv[0]);
    globfree(&matches);

    Bytes content = read_file(path);
    cr_assert_eq(unlink(path), 0);
    if (damage == ALTERED)
        *(uint8_t *)content.data ^= 1;
    if (damage == MADE_A_FIFO)
        cr_assert_eq(mkfifo(path, 0600), 0);
    else if (damage != REMOVED)
        write_file(path, content.data, damage == CUT_SHORT ? content.size / 2 : content.size);
    return path + strlen(scratch("copy/"));
}

Test(sample_recordings, damage_to_a_stream_or_the_manifest_is_an_error_that_names_the_file) {
    const char *patterns[] = {"manifest.json", "sideband.bin", "threads/*/samples.bin",
                              "threads/*/waits.bin"};

    for (size_t i = 0; i < ELEMENTSOF(patterns); i++) {
        for (Damage damage = 0; damage < DAMAGE_COUNT; damage++) {
            const char *file = damage_copy(patterns[i], damage);

            assert_refused(ptctl("report", scratch("copy")), 1, file);
        }
    }
}

Test(sample_recordings, damage_to_an_image_costs_only_its_names) {
    size_t samples = count_lines(stacks_of(source_path(VERSION_1)), "count");

    for (Damage damage = 0; damage < DAMAGE_COUNT; damage++) {
        const char *file = damage_copy("images/*tiny*", damage);
        Result result = ptctl("report", scratch("copy"));

        assert_lacks(ok(result), "call_kernel");
        assert_contains(result.err, file);
        cr_assert_gt(count_lines(stacks_of(scratch("copy")), "tiny+0x"), samples);
    }
}

Test(sample_recordings, what_is_no_recording_is_told_so) {
    write_text(scratch("notes.txt"), "hello");
    assert_refused(ptctl("report", scratch("notes.txt")), 1, "not a recording");
    assert_refused(ptctl("report", scratch("nothing")), 1, "No such file");
}
