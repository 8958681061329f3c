#include "client/export/export.h"
#include "client/report/report.h"
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/unit/flow-script.h"

SUITE(export);

/* Either script may be NULL. */
static void play_engines(const char *sampled, const char *traced, SliceSink *sink) {
    Track samples = script_track(TIME_SAMPLED);
    Error error;

    samples.last_of_thread = !traced;
    if (sampled)
        script_play(sampled, samples, HOLD_ALL, sink);
    if (traced)
        script_play(traced, script_track(TIME_MEASURED), HOLD_ALL, sink);
    cr_assert_eq(sink->finish(sink, &error), 0);
}

static const char *export_to_file(ExporterNew *exporter_new, const char *sampled,
                                  const char *traced) {
    _cleanup_(output_clear) Output output = OUTPUT_INIT;
    _cleanup_(slice_sink_freep) SliceSink *sink = NULL;
    const char *path = scratch("exported");
    Error error;

    cr_assert_eq(output_open(&output, path,
                             exporter_new == perfetto_exporter_new ? PACKING_GZIP : PACKING_NONE,
                             &error),
                 0);
    cr_assert_eq(exporter_new(script_trace(), &output, &sink), 0);
    play_engines(sampled, traced, sink);
    cr_assert_eq(output_commit(&output, &error), 0);
    return path;
}

typedef struct Reported {
    json_object *json;
    char *text;
} Reported;

static Reported report_on(const char *sampled, const char *traced) {
    _cleanup_(report_clear) Report report;
    char *text;
    size_t size;

    report_init(&report, script_trace(), false);
    play_engines(sampled, traced, &report.sink);

    FILE *out = open_memstream(&text, &size);
    report_print(&report, 10, &(Screen){out, SIZE_MAX});
    fclose(out);

    _cleanup_json_ json_object *json = report_to_json(&report);
    return (Reported){parse_json(json_to_line(json)), at_teardown(free, text)};
}

Test(export, events_are_only_what_was_executed) {
    const char *text = read_text(export_to_file(
        events_exporter_new, NULL,
        "resume:f leave:[syscall]@2 resume:f@2 call:stub@3 jump:g@255 return:f@3 gap:lost"));

    cr_assert_str_eq(
        text,
        "{\"ts\":40,\"tid\":101,\"kind\":\"call\",\"address\":\"0xabc\",\"name\":\"stub\",\"depth\":1}\n"
        "{\"ts\":50,\"tid\":101,\"kind\":\"jump\",\"address\":\"0xff\",\"name\":\"g\",\"depth\":1}\n"
        "{\"ts\":60,\"tid\":101,\"kind\":\"return\",\"address\":\"0x3\",\"name\":\"g\",\"depth\":1}\n"
        "{\"ts\":70,\"tid\":101,\"kind\":\"gap\",\"address\":\"0x0\",\"name\":\"[gap]\","
        "\"cause\":\"lost\",\"durationNs\":10,\"depth\":0}\n");
}

Test(export, events_of_two_engines_are_in_time_order) {
    json_object *lines = parse_json_lines(read_text(
        export_to_file(events_exporter_new, "sample:a/b idle wait:a/[blocked] idle sample:c",
                       "resume:a call:b@2 jump:c return:a@2")));
    const char *order = "";

    for (size_t i = 0; i < length_at(lines, ""); i++)
        order = format("%s%s:%s ", order, text_at(lines, format("/%zu/kind", i)),
                       text_at(lines, format("/%zu/name", i)));
    cr_assert_str_eq(order, "sample:b call:b sample:[blocked] jump:c return:c sample:c ");
    cr_assert_str_eq(json_to_line(json_at(lines, "/0/stack")), "[\"a\",\"b\"]");
    cr_assert_str_eq(text_at(lines, "/0/timing"), "sampled");
}

Test(export, names_stay_text) {
    const char *script = "resume:main call:\"\\\x1b]\xff\n@2";
    json_object *lines =
        parse_json_lines(read_text(export_to_file(events_exporter_new, NULL, script)));

    cr_assert_str_eq(text_at(lines, "/0/name"), "\"\\\x1b]\xef\xbf\xbd\n");
    assert_contains(report_on(NULL, script).text, "\"\\\\x1b]\\xff\\x0a\n");
}

Test(export, the_report_counts_recursion_once) {
    json_object *report =
        report_on(NULL,
                  "resume:main call:f@2 call:g@3 call:f@4 return:g@4 return:f@3 return:main@2")
            .json;
    json_object *f = function_in(report, "f");

    cr_assert_eq(int_at(f, "/calls"), 2);
    cr_assert_eq(int_at(f, "/totalNs"), 50);
    cr_assert_eq(int_at(f, "/selfNs"), 30);
    cr_assert_eq(int_at(f, "/maxNs"), 50);
    cr_assert_eq(int_at(function_in(report, "main"), "/calls"), 0);
    cr_assert_eq(int_at(report, "/threads/0/maxDepth"), 3);
}

Test(export, time_in_a_gap_or_the_kernel_is_not_the_functions_own) {
    Reported report = report_on(NULL, "resume:main call:f@2 unseen:jit resume:f@1001 "
                                      "leave:[syscall]@1002 resume:f@1002 return:main@2");
    json_object *f = function_in(report.json, "f");

    cr_assert_eq(int_at(f, "/totalNs"), 50);
    cr_assert_eq(int_at(f, "/selfNs"), 30);
    cr_assert_eq(int_at(report.json, "/gapCauses/0/totalNs"), 10);
    cr_assert_eq(int_at(report.json, "/states/0/selfNs"), 10);
    assert_contains(report.text, "1, lasting 10 ns: jit");
    assert_contains(report.text, "[syscall]");
}

Test(export, waiting_does_not_bury_work) {
    Reported report = report_on("sample:main/work wait:main/nap/[blocked] wait:main/nap/[blocked] "
                                "wait:main/nap/[blocked] wait:main/work/[preempted] gap:lost",
                                NULL);
    json_object *outer = function_in(report.json, "main");

    cr_assert_str_eq(text_at(report.json, "/functions/0/name"), "work");
    cr_assert_eq(int_at(report.json, "/functions/0/samples"), 1);
    cr_assert_eq(int_at(outer, "/totalNs"), 50);
    cr_assert_eq(int_at(outer, "/offCpuNs"), 40);
    cr_assert_eq(int_at(report.json, "/threads/0/cpuNs"), 10);
    cr_assert_eq(int_at(report.json, "/waits/0/totalNs"), 30);
    cr_assert_eq(int_at(report.json, "/waits/0/count"), 3);
    cr_assert_eq(int_at(report.json, "/gaps"), 1);
    assert_contains(report.text, "[blocked] nap < main\n");
    assert_contains(report.text, "[preempted]\n");
    assert_contains(report.text, "1, lasting 10 ns: lost\n");
    assert_contains(report.text, "estimated from samples");
    assert_lacks(report.text, "  nap\n");
}

Test(export, the_report_keeps_engines_apart) {
    json_object *report = report_on("sample:f sample:f sample:f", "resume:f").json;

    cr_assert_eq(length_at(report, "/threads"), 1);
    cr_assert_str_eq(text_at(report, "/functions/0/engine"), "pt");
    cr_assert_eq(int_at(report, "/functions/0/totalNs"), 10);
    cr_assert_eq(int_at(report, "/functions/1/totalNs"), 30);
}

Test(export, perfetto_sees_the_slices_their_marks_and_the_wall_clock) {
    const char *long_name = format("%020000d", 7);

    script_trace()->manifest.frozen_at =
        (ClockReading){.ns = 100, .realtime_ns = 1700000000 * NS_PER_S + 100};
    json_object *found = perfetto_query(
        export_to_file(perfetto_exporter_new, "sample:a/b\xff sample:a",
                       format("resume:a call:%s@2 return:a@2 gap:lost", long_name)),
        "select group_concat(printf('%s %d+%d %d %s', substr(name, 1, 12), ts, dur, depth, "
        "category), '; ') as list from (select * from slice order by track_id, ts, depth)",
        "select max(length(name)) as longest, abs_time_str(min(ts)) as start from slice",
        "select pid, tid, process.name || '/' || thread.name as names "
        "from thread join process using (upid) where tid != pid");

    cr_expect_str_eq(text_at(found, "/0/0/list"),
                     "a 10+20 0 sampled; b\xef\xbf\xbd 10+10 1 sampled; a 10+30 0 inferred; "
                     "000000000000 20+10 1 ; [gap: lost] 40+10 0 gap",
                     "%s", text_at(found, "/0/0/list"));
    cr_expect_eq(int_at(found, "/1/0/longest"), strlen(long_name));
    cr_expect_str_eq(text_at(found, "/1/0/start"), "2023-11-14T22:13:20.000000010");
    cr_expect_eq(length_at(found, "/2"), 1);
    cr_expect_eq(int_at(found, "/2/0/pid"), SCRIPT_PID);
    cr_expect_eq(int_at(found, "/2/0/tid"), SCRIPT_TID);
    cr_expect_str_eq(text_at(found, "/2/0/names"), "scripted/worker");
}

Test(export, perfetto_nests_a_gap_in_the_frames_that_outlast_it) {
    json_object *found = perfetto_query(
        export_to_file(perfetto_exporter_new, NULL,
                       "resume:main call:f@2 unseen:jit resume:f@1001 return:main@2"),
        "select group_concat(printf('%s %d+%d %d', name, ts, dur, depth), '; ') as list "
        "from (select * from slice order by ts)");

    cr_assert_str_eq(text_at(found, "/0/0/list"), "main 10+50 0; f 20+30 1; [gap: jit] 30+10 2");
}

Test(export, perfetto_loads_a_trace_in_which_nothing_ran) {
    json_object *found = perfetto_query(export_to_file(perfetto_exporter_new, NULL, NULL),
                                        "select name from process where pid > 0");

    cr_assert_str_eq(text_at(found, "/0/0/name"), "scripted");
}

/* Each stretch begins deep inside a stack, and calls `depth` levels further in. */
static const char *long_stretches(const int *depths, size_t count) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    for (size_t i = 0; i < count; i++) {
        fprintf(out, "resume:inner%zu ", i);
        for (int round = 0; round < 20; round++)
            fprintf(out, "call:f%d@2 return:inner%zu@2 ", round, i);
        for (int level = 0; level < depths[i]; level++)
            fprintf(out, "call:deep@%d ", 3 + (level > 0));
        for (int level = depths[i]; level-- > 0;)
            fprintf(out, level > 0 ? "return:deep@4 " : "return:inner%zu@3 ", i);
        fprintf(out, "return:f3@7 return:main%zu@8 gap:lost ", i);
    }
    fprintf(out, "resume:main0");
    fclose(out);
    return at_teardown(free, text);
}

static const char *slices_in_perfetto(const char *script, size_t hold_limit, unsigned passes) {
    _cleanup_(output_clear) Output output = OUTPUT_INIT;
    _cleanup_(slice_sink_freep) SliceSink *sink = NULL;
    const char *path = scratch("exported");
    Error error;

    cr_assert_eq(output_open(&output, path, PACKING_GZIP_THREADED, &error), 0);
    cr_assert_eq(perfetto_exporter_new(script_trace(), &output, &sink), 0);
    cr_assert_eq(script_play(script, script_track(TIME_MEASURED), hold_limit, sink), passes);
    cr_assert_eq(sink->finish(sink, &error), 0);
    cr_assert_eq(output_commit(&output, &error), 0);
    ok(run("gzip", "--test", path, "--suffix", "d"));

    json_object *rows = perfetto_query(path, "select ts, dur, depth, name from slice order by id");
    cr_assert_gt(length_at(rows, "/0"), 60);
    return json_to_line(rows);
}

Test(export, perfetto_takes_long_stretches_in_one_pass) {
    const char *script = long_stretches((int[]){1, 251, 5}, 3);

    cr_assert(streq(slices_in_perfetto(script, 8, 1), slices_in_perfetto(script, HOLD_ALL, 1)));
}

/* At 252 levels only the outer frames make it too deep, and those show last. */
Test(export, a_stretch_that_is_too_deep_for_perfetto_is_decoded_again) {
    for (int depth = 252; depth <= 300; depth += 48) {
        const char *script = long_stretches((int[]){1, depth, 5}, 3);

        cr_assert(streq(slices_in_perfetto(script, 8, 2), slices_in_perfetto(script, HOLD_ALL, 1)));
    }
}
