/* ptctl decode's formats for other tools, and naming a recording without its path. */
#include <inttypes.h>
#include <sys/stat.h>

#include "tests/support/perfetto.h"
#include "tests/system/pt-truth.h"
#include "tests/system/waiting.h"

SUITE(exporting);

#define THREADS program("branches"), "threads"

static const char *recording_of(const Truth *truth) {
    return format("%s/recording", truth->directory);
}

static void rename_mapping(const char *recording, const char *path, const char *new_path) {
    json_object *manifest = manifest_of(recording);

    json_object_object_add(json_find(json_at(manifest, "/mappings"), "path", path), "path",
                           json_object_new_string(new_path));
    write_text(format("%s/manifest.json", recording), json_to_line(manifest));
}

static char *perf_script(const char *data, const char *fields) {
    return ok(run("perf", "script", "-i", data, "--symfs", format("%s.symfs", data), "--itrace=ce",
                  "--ns", "-F", fields));
}

/* Call for call: the truth, which ptctl is held to as well, names each thread's targets in order.
 */
static void assert_same_calls(Truth *truth, bool timed) {
    const char *data =
        ok(ptctl("decode", recording_of(truth), "-o", format("%s/out.data", truth->directory)));
    char *text = perf_script(data, timed ? "tid,time,flags,addr" : "tid,flags,addr");

    assert_lacks(text, "error");
    for (char *line; (line = strsep(&text, "\n"));) {
        if (!strstr(line, "call") || strstr(line, "syscall"))
            continue;

        char *rest;
        long tid = strtol(line, &rest, 10);
        double time_ns = strtod(rest, NULL) * NS_PER_S;
        ARRAY_FOREACH(thread, &truth->threads)
            if (thread->tid == tid) {
                cr_assert_lt(thread->n_checked, thread->calls.count);
                const Call *call = &thread->calls.items[thread->n_checked++];

                cr_assert_eq(strtoull(strrchr(text_trim(line), ' '), NULL, 16), call->target, "%s",
                             line);
                cr_assert(!timed ||
                              __builtin_fabs(time_ns - (double)call->time_ns) < 10 * NS_PER_US,
                          "%s", line);
            }
    }
    cr_assert_gt(truth->n_calls, 0);
    ARRAY_FOREACH(thread, &truth->threads)
        cr_assert_eq(TAKE(thread->n_checked, 0), thread->calls.count);
    assert_true_events(truth, ok(ptctl("decode", recording_of(truth), "--format", "events")));
}

Test(exporting, perf_script_finds_the_same_calls_without_the_original_binaries) {
    ok(run("cp", program("branches"), scratch("gone")));
    Truth *truth = generate(scratch("gone"), "threads");
    cr_assert_eq(unlink(scratch("gone")), 0);

    assert_same_calls(truth, true);
    assert_contains(perf_script(format("%s/out.data", truth->directory), "ip,sym"), " main\n");
    assert_same_calls(generate("--timing=none", "--noretcomp", THREADS), false);
}

Test(exporting, perf_script_follows_code_that_has_no_usable_path) {
    Truth *truth = generate(program("jit"), "compile", scratch("map"));

    rename_mapping(recording_of(truth), program("jit"), "/../astray");
    assert_same_calls(truth, true);
    cr_assert_neq(access(format("%s/astray", truth->directory), F_OK), 0);
}

Test(exporting, perf_data_goes_through_a_pipe_and_comes_back) {
    Truth *truth = generate(THREADS);

    assert_true_events(
        truth, ok(run("sh", "-c",
                      "\"$0\" decode \"$1\" --format perf -o - | \"$0\" decode - --format events",
                      product("ptctl"), recording_of(truth))));
}

static bool has_frame(const char *stack, const char *name) {
    const char *at = stack;

    for (; (at = strstr(at, name)); at++)
        if ((at == stack || at[-1] == ';') && strchr(";", at[strlen(name)]))
            break;
    return at;
}

Test(exporting, folded_stacks_add_up_to_the_report) {
    const char *recording = recording_of(generate("--interrupts=3000", THREADS));
    json_object *report = report_of(recording);
    char *text = ok(ptctl("decode", recording, "--format", "folded"));
    _cleanup_(array_clear) ARRAY(char *) stacks = {0};
    int64_t all_ns = 0;

    for (char *line; (line = strsep(&text, "\n"));) {
        *strrchr(line, ' ') = '\0';
        all_ns += strtoll(line + strlen(line) + 1, NULL, 10);
        cr_assert_eq(ARRAY_PUSH(&stacks, line), 0);
    }
    cr_assert_eq(all_ns, int_at(report, "/engines/0/cpuNs"));

    size_t checked = 0;
    for (size_t i = 0; i < length_at(report, "/functions"); i++) {
        json_object *function = json_at(report, format("/functions/%zu", i));
        const char *name = text_at(function, "/name");
        int64_t self_ns = 0, total_ns = 0;

        /* Libraries have functions of one name, which are one frame here. */
        if (!streq(json_object_get_string(json_object_object_get(function, "image")) ?: "",
                   program("branches")) ||
            strchr(name, '@'))
            continue;
        ARRAY_FOREACH(stack, &stacks) {
            int64_t weight = strtoll(*stack + strlen(*stack) + 1, NULL, 10);

            total_ns += has_frame(*stack, name) ? weight : 0;
            self_ns += has_frame(strrchr(*stack, ';') ?: *stack, name) ? weight : 0;
        }
        cr_assert_eq(self_ns, int_at(function, "/selfNs"), "%s", name);
        cr_assert_eq(total_ns, int_at(function, "/totalNs"), "%s", name);
        checked++;
    }
    cr_assert_gt(checked, 3);
}

Test(exporting, the_extension_chooses_the_format_and_a_failure_keeps_the_old_file) {
    static const char *const cases[][2] = {
        {"a.SVG", "svg"},      {"a.folded", "folded"},       {"a.jsonl", "events"},
        {"perf.data", "perf"}, {"a.html", "html"},           {"a.pb.gz", "perfetto"},
        {"a.pprof", "pprof"},  {"a.pftrace.gz", "perfetto"}, {"a.out", "perfetto"}};
    const char *recording = recording_of(generate(THREADS));

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        const char *path = scratch(cases[i][0]);

        write_text(path, "old");
        ok(run("sh", "-c", "ulimit -f 1; ! \"$0\" decode \"$1\" -o \"$2\"", product("ptctl"),
               recording, path));
        cr_assert_str_eq(read_text(path), "old");

        Result decoded = ptctl("decode", recording, "-o", path, "--json");
        json_object *result = parse_json(ok(decoded));
        cr_assert_eq(strstr(decoded.err, "so it is in Perfetto's") != NULL,
                     streq(cases[i][0], "a.out") || streq(cases[i][0], "a.pb.gz"), "%s: %s", path,
                     decoded.err);
        cr_assert_str_eq(text_at(result, "/format"), cases[i][1]);
        cr_assert_eq(int_at(result, "/bytes"), (int64_t)read_file(path).size);
    }
    assert_contains(
        ok(ptctl("decode", recording, "-o", scratch("b.svg"), "--format", "folded", "--json")),
        "\"folded\"");
    assert_refused(ptctl("decode", recording, "-o", scratch("b.data"), "--from", "1us"), 1,
                   "do not apply");
    assert_refused(ptctl("decode", scratch("perf.data"), "-o", scratch("b.data")), 1,
                   "needs a recording of the pt engine");
    assert_refused(ptctl("decode", recording, "-o", scratch("b.svg"), "--engine", "trail"), 1,
                   "nothing from an engine 'trail'");
}

Test(exporting, several_processes_keep_their_names_titles_and_wake_ups) {
    daemon_start_with_hooks(NULL);
    ok(run("cp", program("waits"), scratch("writer")));
    Child *reader = target_start(ARGV(program("waits"))),
          *writer = target_start(ARGV(scratch("writer")));
    const char *sessions[] = {attach(reader, "--engine=sample"), attach(writer, "--engine=sample")};

    pass_through_fifo(reader, writer);
    const char *first = snapshot(sessions[0]), *second = snapshot(sessions[1]);

    const char *folded = format("\n%s", ok(ptctl("decode", first, second, "--format=folded")));
    assert_contains(folded, "\nwaits;_start;");
    assert_contains(folded, "\nwriter;_start;");

    const char *events = ok(ptctl("decode", first, second, "--format=events"));
    assert_contains(events, format("\"pid\":%d,\"tid\":%d,", reader->pid, reader->pid));
    assert_contains(events, format("\"pid\":%d,\"tid\":%d,", writer->pid, writer->pid));
    assert_lacks(ok(ptctl("decode", first, "--format=events")), "\"pid\"");

    const char *picture = read_text(ok(ptctl("decode", first, second, "-o", scratch("both.svg"))));
    assert_contains(picture, "of 2 processes");
    assert_contains(picture, format("of %.20s", scratch("writer")));

    json_object *rows = perfetto_query(
        ok(ptctl("decode", first, second, "-o", scratch("both.pftrace"))),
        "with owner as (select slice.id, process.name from slice join thread_track on thread_track.id = track_id"
        " join thread using (utid) join process using (upid))"
        " select a.name waker, b.name woken from flow join owner a on a.id = slice_out join owner b on b.id = slice_in",
        "select process.name, slice.name title from slice join process_track on process_track.id = track_id"
        " join process using (upid) where category = 'title' order by process.name desc");
    cr_assert_str_eq(text_at(rows, "/0/0/waker"), "writer");
    cr_assert_str_eq(text_at(rows, "/0/0/woken"), "waits");
    cr_assert_str_eq(text_at(rows, "/1/0/name"), "writer");
    cr_assert_str_eq(text_at(rows, "/1/0/title"), scratch("writer"));
}

Test(exporting, latest_and_a_bare_name_stand_for_recordings) {
    daemon_start(NULL);
    cr_assert_eq(chdir(scratch("")), 0);
    assert_refused(ptctl("report", "latest"), 1, "there are no recordings");

    const char *session = attach(target_start(ARGV(program("stacks"))), "--engine", "sample");
    const char *first = snapshot(session, "--reason", "first"),
               *second = snapshot(session, "--reason", "second");

    cr_assert_str_eq(text_at(report_of("latest"), "/reason"), "second");
    cr_assert_str_eq(text_at(report_of(path_basename(first)), "/reason"), "first");
    cr_assert_str_eq(ok(ptctl("decode", "latest", "--format", "svg")),
                     format("./%s.svg", path_basename(second)));
    assert_refused(ptctl("report", "20200101T000000.000Z-none-1"), 1, "there is no recording");

    cr_assert_eq(symlink(first, "latest"), 0);
    cr_assert_str_eq(text_at(report_of("latest"), "/reason"), "first");
    cr_assert_eq(unlink("latest"), 0);

    cr_assert_str_eq(ok(ptctl("rm", "latest")), second);
    cr_assert_str_eq(text_at(report_of("latest"), "/reason"), "first");
}
