/* ptctl decode and ptctl report, as people and scripts use them. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"

SUITE(reading);

/* A recording of what ptgen runs, in the current directory, which is this test's own. */
#define record(...)                                                               \
    ({                                                                            \
        cr_assert_eq(chdir(scratch("")), 0);                                      \
        ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", "made", __VA_ARGS__)); \
        "made/recording";                                                         \
    })

#define record_nesting() record(program("nesting"), "10")

/* Runs a line of bash in which "$0" is ptctl. */
static Result shell(const char *line) {
    return run("bash", "-o", "pipefail", "-c", line, product("ptctl"));
}

Test(reading, perfetto_goes_to_a_file_named_after_the_source) {
    const char *recording = record_nesting();

    cr_assert_str_eq(ok(ptctl("decode", format("%s/", recording))), "./recording.pftrace.gz");
    ok(shell("\"$0\" decode made/recording -o - | cmp - recording.pftrace.gz"));
    ok(run("gzip", "--test", "recording.pftrace.gz"));

    json_object *result = parse_json(ok(ptctl("decode", recording, "--json", "-o", "other")));
    cr_assert_str_eq(text_at(result, "/path"), "other");
    cr_assert_eq(int_at(result, "/bytes"), read_file("other").size);
}

Test(reading, calls_tail_calls_and_library_calls_have_the_right_depths) {
    const char *recording = record_nesting();
    json_object *lines = parse_json_lines(ok(ptctl("decode", recording, "--format", "events")));
    json_object *report = report_of(recording);
    int64_t below_main = int_at(json_find(lines, "name", "main"), "/depth") + 1;
    size_t checked = 0;

    for (size_t i = 0; i < json_object_array_length(lines); i++) {
        json_object *line = json_object_array_get_idx(lines, i);
        const char *name = json_object_get_string(json_object_object_get(line, "name"));

        if (streq(name, "ping") || streq(name, "pong") || streq(name, "getppid")) {
            cr_assert_eq(int_at(line, "/depth"), below_main, "%s", json_to_line(line));
            checked++;
        }
    }
    cr_assert_gt(checked, 2000);
    cr_assert_eq(int_at(function_in(report, "recurse"), "/calls"), 10);
    cr_assert_eq(int_at(function_in(report, "pong"), "/calls"), 1000);
    cr_assert_eq(int_at(function_in(report, "getppid"), "/calls"), 50);
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(reading, the_report_says_what_it_is_about_and_how_good_its_times_are) {
    const char *text = ok(ptctl("report", record("--timing=tsc", program("nesting")), "--top=3"));

    assert_contains(text, "Process  nesting (pid ");
    assert_contains(text, "Reason   made by ptgen");
    assert_contains(text, "Gaps     none\n");
    assert_contains(text, "Engine   pt; times are coarse");
    assert_contains(text, "Covers   ");
    assert_contains(text, "more; --top or --json shows them");
}

Test(reading, without_a_clock_nothing_is_shown_as_a_time) {
    const char *text = ok(ptctl("report", record("--timing=none", program("nesting"))));

    assert_contains(text, "there is no clock");
    assert_lacks(text, " ns ");
    assert_lacks(text, " us ");
}

Test(reading, perfetto_loads_threads_that_start_mid_stack_and_have_gaps) {
    const char *recording = record("--ring=24K", "--psb-period=0", "--overflows=20000",
                                   "--interrupts=5000", program("branches"), "threads");

    cr_assert_gt(int_at(report_of(recording), "/gaps"), 0);
    assert_perfetto_agrees_with_report(recording);
}

Test(reading, what_is_too_deep_for_perfetto_is_left_out_with_a_note) {
    const char *recording = record(program("nesting"), "600");
    Result decoded = ptctl("decode", recording);

    assert_contains(decoded.err, "Perfetto shows only 254 levels");
    cr_assert_gt(int_at(report_of(recording), "/threads/0/maxDepth"), 600);

    json_object *found = perfetto_query(ok(decoded), "select max(depth) as deepest from slice",
                                        "select depth from slice join args using (arg_set_id) "
                                        "where key = 'debug.children'");
    cr_assert_eq(int_at(found, "/0/0/deepest"), 253);
    cr_assert_eq(int_at(found, "/1/0/depth"), 253);
}

Test(reading, an_output_is_replaced_only_by_a_finished_one) {
    const char *recording = record_nesting();
    struct stat status;

    ok(shell("mkdir out && echo old >out/file && chmod 600 out/file && ln -s out/file link"));
    assert_refused(shell("ulimit -f 1; \"$0\" decode made/recording -o out/file"), 1,
                   "cannot write out/file: File too large");
    cr_assert_str_eq(read_text("out/file"), "old\n");

    ok(ptctl("decode", recording, "-o", "link"));
    ok(shell("test -L link && gzip --test <out/file"));
    cr_assert(stat("out/file", &status) == 0 && (status.st_mode & ACCESSPERMS) == 0600);
    cr_assert_str_eq(ok(run("ls", "-A", "out")), "file");
}

Test(reading, an_output_that_cannot_be_written_is_an_error) {
    const char *recording = record_nesting();

    assert_refused(ptctl("decode", recording, "-o", "nowhere/file"), 1, "No such file");
    assert_refused(ptctl("decode", recording, "-o", "made"), 1, "Is a directory");
    assert_refused(shell("\"$0\" decode made/recording -o - >/dev/full"), 1, "No space left");
    assert_refused(shell("\"$0\" report made/recording >/dev/full"), 1, "No space left");
}

Test(reading, a_reader_may_stop_early) {
    record_nesting();

    Result result = shell("\"$0\" decode made/recording --format events | head -n 1");
    cr_assert_eq(length_at(parse_json_lines(ok(result)), ""), 1);
    cr_assert_str_empty(result.err);
}

Test(reading, a_terminal_gets_no_binary) {
    _cleanup_close_ int terminal = posix_openpt(O_RDWR | O_NOCTTY);

    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    record_nesting();
    assert_refused(shell(format("\"$0\" decode made/recording -o - >%s", ptsname(terminal))), 1,
                   "terminal");
}

Test(reading, a_damaged_recording_gets_one_line_and_leaves_no_output) {
    const char *recording = record_nesting();

    ok(shell("truncate --size=-1 made/recording/threads/*/auxdata.bin"));
    assert_refused(ptctl("decode", recording), 1, "auxdata.bin is damaged");
    assert_refused(ptctl("report", recording), 1, "auxdata.bin is damaged");
    assert_refused(ptctl("report", "absent"), 1, "cannot open absent");
    cr_assert_neq(access("recording.pftrace.gz", F_OK), 0);
}

Test(reading, a_lost_image_is_told_and_the_rest_is_decoded) {
    const char *recording = record_nesting();
    json_object *mappings = json_at(manifest_of(recording), "/mappings");
    const char *image = text_at(json_find(mappings, "path", program("nesting")), "/image");
    json_object *whole = report_of(recording);

    cr_assert_eq(unlink(format("%s/%s", recording, image)), 0);
    Result result = ptctl("report", recording, "--json");
    json_object *report = parse_json(ok(result));

    assert_contains(result.err, format("%s is missing", image));
    assert_contains(text_at(report, "/gapCauses/0/cause"), "nesting");
    cr_assert_null(function_in(report, "recurse"));

    /* The loader's work comes before the first gap, and each call of getppid() between two. */
    cr_assert_eq(int_at(function_in(report, "__tunable_get_val"), "/calls"),
                 int_at(function_in(whole, "__tunable_get_val"), "/calls"));
    cr_assert_eq(int_at(function_in(report, "getppid"), "/slices"), 50);
    cr_assert_gt(length_at(report, "/functions"), length_at(whole, "/functions") * 3 / 4);
}

Test(reading, wrong_calls) {
    assert_refused(ptctl("decode"), 2, "name a recording");
    assert_refused(ptctl("report", "one", "two"), 1, "cannot open one");
    assert_refused(ptctl("decode", "one", "--format=gif"), 2, "perfetto, events");
}

Test(reading, a_sampled_recording_shows_work_and_waiting_apart) {
    daemon_start(NULL);
    Child *target = target_start(ARGV("/usr/bin/python3", "-uc",
                                      "import threading, time\n"
                                      "threading.Thread(target=time.sleep, args=[999]).start()\n"
                                      "print('ready'); input()\n"
                                      "end = time.thread_time() + 0.2\n"
                                      "while time.thread_time() < end: sum(range(10000))\n"
                                      "print('done'); input()\n"));
    const char *session = attach(target, "--engine=sample");

    child_write_line(target, "");
    child_read_line(target);

    const char *recording = snapshot(session);
    json_object *report = report_of(recording);
    const char *text = ok(ptctl("report", recording));

    assert_contains(text, "Engine   sample at 199 Hz; times are estimated from samples");
    assert_contains(text, "the waits of 1 idle thread");
    assert_contains(ok(ptctl("report", recording, "--from=0")), "[blocked] clock_nanosleep");
    cr_assert_gt(int_at(report, "/functions/0/samples"), 0);
    cr_assert_gt(length_at(json_find(events_of(recording), "kind", "sample"), "/stack"), 0);
    assert_perfetto_agrees_with_report(recording);
}
