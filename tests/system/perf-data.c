/* ptctl on each form of perf.data that ptgen writes, sound and damaged. */
#include <inttypes.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/system/pt-truth.h"

SUITE(perf_data);

#define THREADS program("branches"), "threads"
#define INTERRUPTED "--switches", "--interrupts=3000", "--psb-period=0"
#define BUSY "--awkward", INTERRUPTED
#define EVENTS(...) ptctl("decode", "--format", "events", __VA_ARGS__)
#define SHELL(script, ...) run("sh", "-c", script, product("ptctl"), __VA_ARGS__)

enum { DATA_OFFSET_AT = 40, DATA_SIZE_AT = 48, RECORD_AUXTRACE_INFO_BYTES = 152 };

static const char *file_of(const Truth *truth) {
    return format("%s/perf.data", truth->directory);
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;

    for (const char *end = text + strlen(text);
         (text = memmem(text, end - text, part, strlen(part))); text++)
        count++;
    return count;
}

static Decoded assert_clean(Truth *truth, Result result) {
    cr_assert_str_empty(result.err, "%s", result.err);

    Decoded decoded = assert_true_events(truth, ok(result));
    cr_assert_eq(decoded.n_gaps, 0);
    return decoded;
}

static Decoded assert_exact(Truth *truth) {
    assert_perf_agrees(truth);
    return assert_clean(truth, EVENTS(file_of(truth)));
}

/* Asserts that each call is a true one, near its time, and counts them. */
static size_t count_true_calls(Truth *truth, char *text) {
    enum { TOLERANCE_NS = 500 };
    size_t count = 0;

    ARRAY_FOREACH(thread, &truth->threads)
        thread->n_checked = 0;
    for (const char *line; (line = strsep(&text, "\n"));) {
        if (!*line || !skip_prefix(value_of(line, "\"kind\""), "call"))
            continue;

        Call seen = {number_of(line, "\"address\""), number_of(line, "\"ts\"")};
        bool found = false;
        ARRAY_FOREACH(thread, &truth->threads)
            while (!found && thread->tid == (pid_t)number_of(line, "\"tid\"") &&
                   thread->n_checked < thread->calls.count) {
                const Call *call = &thread->calls.items[thread->n_checked++];

                found = call->target == seen.target &&
                        imaxabs((intmax_t)(call->time_ns - seen.time_ns)) < TOLERANCE_NS;
            }
        if (!found)
            cr_assert_fail("a call that never happened: %s", line);
        count++;
    }
    return count;
}

static uint64_t number_in(Bytes file, size_t offset) {
    uint64_t number;

    memcpy(&number, file.data + offset, sizeof(number));
    return number;
}

static const char *altered(Bytes file, size_t offset, const void *data, size_t size) {
    uint8_t *copy = at_teardown(free, malloc(file.size));

    memcpy(copy, file.data, file.size);
    memcpy(copy + offset, data, size);
    write_file(scratch("altered"), copy, file.size);
    return scratch("altered");
}

static const char *cut(Bytes file, size_t size) {
    write_file(scratch("cut"), file.data, size);
    return scratch("cut");
}

Test(perf_data, per_thread) {
    assert_exact(generate("--perf-data", THREADS));
    assert_exact(generate("--perf-data", "--ring=9001", INTERRUPTED, THREADS));
    assert_exact(generate("--perf-data", "--timing=none", THREADS));
}

/* perf itself cannot read a packet that is torn between two records. */
Test(perf_data, full_trace_in_many_records) {
    Truth *truth = generate("--perf-form=torn,chunk=1001", BUSY, THREADS);

    assert_clean(truth, EVENTS(file_of(truth)));
    assert_exact(generate("--perf-form=chunk=4096", INTERRUPTED, THREADS));
}

Test(perf_data, overlapping_snapshots_count_once) {
    assert_exact(generate("--perf-form=snapshots,chunk=4096", INTERRUPTED, THREADS));

    Truth *truth = generate("--perf-form=per-cpu,snapshots,torn,chunk=3001", BUSY, THREADS);
    assert_clean(truth, EVENTS(file_of(truth)));
}

Test(perf_data, per_cpu_with_each_timing) {
    uint64_t cyc_ns =
        assert_exact(generate("--perf-form=per-cpu", INTERRUPTED, THREADS)).worst_error_ns;
    uint64_t mtc_ns = assert_exact(generate("--perf-form=per-cpu,chunk=4096", "--timing=mtc",
                                            INTERRUPTED, THREADS))
                          .worst_error_ns;

    cr_assert_lt(cyc_ns, 200, "%" PRIu64 " ns off with CYC", cyc_ns);
    cr_assert_lt(mtc_ns, 500, "%" PRIu64 " ns off with MTC", mtc_ns);
    assert_exact(
        generate("--perf-form=per-cpu", "--timing=tsc", "--noretcomp", INTERRUPTED, THREADS));
}

/* perf itself sometimes loses its way in these, so only the true calls judge. */
Test(perf_data, each_form_with_the_oddities_of_hardware) {
    for (const char *const *form = ARGV("chunk=4096", "snapshots,chunk=4096", "per-cpu,chunk=4096");
         *form; form++) {
        Truth *truth = generate("--perf-form", *form, "--timing=mtc", BUSY, THREADS);

        assert_clean(truth, EVENTS(file_of(truth)));
    }
}

Test(perf_data, context_switches_become_time_off_the_cpu) {
    assert_contains(ok(ptctl("report", file_of(generate("--perf-form=per-cpu", BUSY, THREADS)))),
                    "[blocked]");
    assert_lacks(ok(ptctl("report", file_of(generate("--perf-data", BUSY, THREADS)))), "[blocked]");
}

Test(perf_data, children_inherit_code_and_start_anew_at_exec) {
    static const char *const forms[] = {"family", "family,per-cpu"};

    for (size_t i = 0; i < ELEMENTSOF(forms); i++) {
        Truth *truth = generate("--perf-form", forms[i], "--timing=mtc", INTERRUPTED, THREADS);
        json_object *report = parse_json(ok(ptctl("report", "--json", file_of(truth))));

        assert_exact(truth);
        cr_assert_eq(length_at(report, "/threads"), 5);
        cr_assert(json_find(json_at(report, "/threads"), "name", "successor"));
    }
}

Test(perf_data, pipe_form_from_a_file_standard_input_and_a_fifo) {
    Truth *truth = generate("--perf-form=pipe,per-cpu", BUSY, THREADS);
    const char *file = file_of(truth), *fifo = scratch("fifo");

    assert_clean(truth, EVENTS(file));
    assert_clean(truth, SHELL("cat \"$1\" | \"$0\" decode --format events -", file));
    assert_clean(truth, SHELL("\"$0\" decode --format events - <\"$1\"", file));
    cr_assert_eq(mkfifo(fifo, 0600), 0);
    assert_clean(truth,
                 SHELL("cat \"$1\" >\"$2\" & \"$0\" decode --format events \"$2\"", file, fifo));
    assert_refused(SHELL("cat \"$1\" | TMPDIR=/nonexistent \"$0\" report -", file), 1, "TMPDIR");
}

Test(perf_data, lost_data_is_a_gap) {
    static const char *const forms[] = {"lossy,torn,chunk=3001", "lossy,snapshots,chunk=3001",
                                        "lossy,per-cpu,chunk=3001"};

    for (size_t i = 0; i < ELEMENTSOF(forms); i++) {
        Truth *truth = generate("--perf-form", forms[i], "--timing=mtc", BUSY, THREADS);
        Result result = EVENTS(file_of(truth));

        assert_contains(result.err, "PT data is missing in");
        cr_assert_geq(count_of(result.out, "overflow"), i < 2 ? 3 : 1, "%s", forms[i]);
        cr_assert_eq(count_of(result.out, "overflow"), count_of(result.out, "\"kind\":\"gap\""));

        size_t count = count_true_calls(truth, ok(result));
        cr_assert(count > truth->n_calls / 2 && count < truth->n_calls, "%s: %zu calls of %zu",
                  forms[i], count, truth->n_calls);
    }
}

Test(perf_data, a_cut_file_yields_what_it_holds) {
    static const char *const forms[] = {"chunk=4096", "pipe,per-cpu"};

    for (size_t i = 0; i < ELEMENTSOF(forms); i++) {
        Truth *truth = generate("--perf-form", forms[i], "--timing=mtc", BUSY, THREADS);
        Bytes file = read_file(file_of(truth));
        size_t before = 0;

        for (size_t tenths = 6; tenths < 10; tenths++) {
            Result result = EVENTS(cut(file, file.size * tenths / 10 | 1));
            size_t count = count_true_calls(truth, ok(result));

            assert_contains(result.err, "cut short");
            cr_assert_gt(count, TAKE(before, count));
        }
        for (size_t size = 8; size < 500; size += 61)
            assert_refused(ptctl("report", cut(file, size)), 1, "cut short");
    }
}

Test(perf_data, an_unfinished_header_and_a_torn_record_cost_no_calls) {
    Truth *truth = generate("--perf-data", THREADS);
    Bytes file = read_file(file_of(truth));
    size_t data = number_in(file, DATA_OFFSET_AT), size = number_in(file, DATA_SIZE_AT);

    Result result =
        EVENTS(altered((Bytes){file.data, data + size}, DATA_SIZE_AT, &(uint64_t){0}, 8));
    assert_contains(result.err, "did not finish");
    assert_true_events(truth, ok(result));

    result = EVENTS(altered(file, data + RECORD_AUXTRACE_INFO_BYTES, &(uint64_t){0}, 8));
    assert_contains(result.err, "skipped in 1 place");
    assert_true_events(truth, ok(result));
}

Test(perf_data, what_cannot_be_read_is_refused) {
    enum { RECORD_FINISHED_ROUND = 68, RECORD_COMPRESSED = 81, KIND_OF_ARM = 3 };
    Bytes file = read_file(file_of(generate("--perf-data", THREADS)));
    size_t info = number_in(file, DATA_OFFSET_AT), next = info + RECORD_AUXTRACE_INFO_BYTES;

    assert_refused(ptctl("report", altered(file, next, &(uint32_t){RECORD_COMPRESSED}, 4)), 1,
                   "compressed");
    assert_refused(ptctl("report", altered(file, info + 8, &(uint32_t){KIND_OF_ARM}, 4)), 1,
                   "holds no Intel PT");
    assert_refused(ptctl("report", altered(file, info, &(uint32_t){RECORD_FINISHED_ROUND}, 4)), 1,
                   "damaged");
    assert_refused(SHELL("echo \"$1\" | \"$0\" report -", "no trace at all"), 1,
                   "standard input: it is not perf.data");
    assert_refused(SHELL("\"$0\" report - <\"$1\"", "/dev/null"), 1, "empty");
}

static void place(const char *from, const char *to) {
    ok(run("install", "-D", from, to));
}

static void assert_code_missing(Result result, const char *why) {
    assert_contains(result.err, why);
    assert_lacks(ok(result), "play_round");
}

Test(perf_data, binaries_are_found_and_checked) {
    const char *moved = scratch("moved"), *root = scratch("root");

    place(program("branches"), moved);
    Truth *truth = generate("--perf-data", moved, "threads");
    const char *file = file_of(truth);

    cr_assert_eq(unlink(moved), 0);
    assert_code_missing(EVENTS(file), "see --symfs");
    cr_assert_eq(mkfifo(moved, 0600), 0);
    assert_code_missing(EVENTS(file), "not a regular file");
    cr_assert_eq(unlink(moved), 0);
    place(program("nesting"), moved);
    assert_code_missing(EVENTS(file), "not the build that was traced");

    place(program("branches"), format("%s%s", root, moved));
    ok(run("ln", "-s", "/usr", "/lib", "/lib64", root));
    assert_clean(truth, EVENTS(file, "--symfs", root));

    const char *home = format("HOME=%s", scratch(""));
    ok(run("env", home, "perf", "buildid-cache", "--add", program("branches")));
    assert_clean(truth, run("env", home, product("ptctl"), "decode", "--format", "events", file));
}

Test(perf_data, a_replaced_binary_without_a_build_id_is_named_once) {
    static const char note[] = "\3\0\0\0GNU";
    Bytes perl = read_file("/usr/bin/perl");
    const uint8_t *found = memmem(perl.data, perl.size, note, sizeof(note));
    const char *path = scratch("interpreter");

    cr_assert(found);
    place(altered(perl, (size_t)(found - perl.data), "\x7f", 1), path);
    const char *file =
        file_of(generate("--perf-data", "--limit=128K", path, "-e", "$h{$_}++ for 1..9999"));
    cr_assert_str_empty(ptctl("report", file).err);

    place("/bin/bash", path);
    Result result = ptctl("report", "--json", file);
    cr_assert_eq(count_of(result.err, "\n"), 1, "%s", result.err);
    assert_contains(result.err, format("%s probably differs", path));

    json_object *report = parse_json(ok(result));
    int64_t gaps_ns = 0;
    for (size_t i = 0; i < length_at(report, "/gapCauses"); i++)
        gaps_ns += int_at(report, format("/gapCauses/%zu/totalNs", i));
    cr_assert_gt(gaps_ns, 0);
    cr_assert_leq(gaps_ns, int_at(report, "/engines/0/toNs") - int_at(report, "/engines/0/fromNs"));
}
