/* ptctl on ptgen's streams, laid out as magic-trace's direct backend would leave them. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "proto/manifest.h"
#include "proto/perf-record.h"
#include "tests/support/daemon.h"

SUITE(magic_trace);

#define PLUGINS                                                       \
    program("branches"), "plugins", program("libbranches-direct.so"), \
        program("libbranches-detour.so")

enum { TIME_ZERO = -5000, RATIO = 26 };

static Manifest made;

static void forget_made(void *manifest) {
    manifest_clear(manifest);
}

static const char *file(const char *name) {
    return scratch(format("magic/%s", name));
}

static void append_record(uint32_t type, uint16_t misc, Bytes body, uint64_t true_ns) {
    _cleanup_fclose_ FILE *out = fopen(file(SIDEBAND_FILE), "ae");
    PerfOrigin origin = {made.process.pid, made.process.pid, true_ns + TIME_ZERO};
    struct perf_event_header header = {type, misc, sizeof(header) + body.size + sizeof(origin)};

    cr_assert(out);
    fwrite(&header, sizeof(header), 1, out);
    if (body.size > 0)
        fwrite(body.data, body.size, 1, out);
    fwrite(&origin, sizeof(origin), 1, out);
}

static void append_mmap(const ManifestMapping *mapping) {
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset, identity[3];
        uint32_t protection, flags;
        char path[1024];
    } body = {made.process.pid, made.process.pid, mapping->start, mapping->end - mapping->start,
              mapping->offset};

    snprintf(body.path, sizeof(body.path), "%s", mapping->path);
    append_record(PERF_RECORD_MMAP2, 0, (Bytes){(uint8_t *)&body, sizeof(body)}, mapping->since_ns);
}

static const char *format_map(const ManifestMapping *mapping, const char *filename) {
    bool is_program = streq(path_basename(mapping->path), made.process.name);

    return format("((vaddr %" PRIu64 ")(length %" PRIu64 ")(offset %" PRIu64 ")(filename%s))",
                  mapping->start, mapping->end - mapping->start, mapping->offset,
                  is_program && filename ? filename : format(" %s", mapping->path));
}

/* Writes the sideband too. `filename`, if given, stands for the program's. */
static void write_setup(const char *filename, uint64_t time_mult, unsigned ratio) {
    const char *maps = "((vaddr -10485760)(length 4096)(offset 0)(filename\"\"))";

    write_text(file(SIDEBAND_FILE), "");
    ARRAY_FOREACH(mapping, &made.mappings)
        if (mapping->since_ns == 0)
            maps = format("%s%s", maps, format_map(mapping, filename));
        else
            append_mmap(mapping);

    write_text(file("setup.sexp"),
               format("((initial_maps(%s))(trace_meta((time_shift %u)(time_mult %" PRIu64
                      ")(time_zero %d)(max_nonturbo_ratio %u)))(pid %d))",
                      maps, time_mult ? made.tsc.shift : 0, time_mult, time_mult ? TIME_ZERO : 0,
                      ratio, made.process.pid));
}

static void convert(void) {
    _cleanup_close_ int dir_fd = open(scratch("made/recording"), O_PATH | O_CLOEXEC);
    Bytes pt = read_file(scratch("made/0.pt"));

    cr_assert_eq(manifest_load(dir_fd, at_teardown(forget_made, &made), &(Error){0}), 0);
    cr_assert_eq(mkdir(file(""), 0755), 0);
    write_file(file(PT_FILE), pt.data, pt.size);
    write_setup(NULL, made.tsc.mult, RATIO);
}

/* magic-trace never asks for MTC packets. With the longest period, these runs end before one. */
#define generate(...)                                                                       \
    (ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch("made"), "--mtc-period=15", \
            __VA_ARGS__)),                                                                  \
     convert())

#define decode(...) ptctl("decode", file(""), "--format", "events", ##__VA_ARGS__)

static uint64_t number_after(const char *line, const char *key) {
    return strtoull(strstr(line, key) + strlen(key), NULL, 0);
}

static const char *next_line_with(char **text, const char *part) {
    const char *line;

    while ((line = strsep(text, "\n")) && !strstr(line, part))
        continue;
    return line;
}

/* Asserts that the calls are the true ones. Returns how far a time is off at most, less `zero_ns`.
 */
static uint64_t assert_true_calls(Result decoded, int64_t zero_ns) {
    char *truth = read_text(scratch("made/0.truth")), *events = ok(decoded);
    uint64_t worst_ns = 0;
    size_t calls = 0;

    assert_lacks(events, "\"gap\"");
    for (const char *call; (call = next_line_with(&truth, "call "));) {
        if (!skip_prefix(call, "call "))
            continue;

        const char *line = next_line_with(&events, "\"kind\":\"call\"");
        char *rest = strchr(call + strlen("call "), ' ');
        if (!line || number_after(line, "\"address\":\"") != strtoull(rest, &rest, 16))
            cr_assert_fail("expected %s, not %s", call, line ?: "the end");

        int64_t off_ns = (int64_t)number_after(line, "\"ts\":") - zero_ns - strtoll(rest, NULL, 10);
        worst_ns = MAX(worst_ns, (uint64_t)imaxabs(off_ns));
        calls++;
    }
    cr_assert_gt(calls, 50);
    cr_assert_null(next_line_with(&events, "\"kind\":\"call\""));
    return worst_ns;
}

/* The packets decide how fine times can be, so the same ones in a recording set the bar. */
static void assert_true_calls_and_times(Result decoded, int64_t zero_ns) {
    Result recorded = ptctl("decode", scratch("made/recording"), "--format", "events");
    uint64_t worst_ns = assert_true_calls(decoded, zero_ns),
             bar_ns = assert_true_calls(recorded, 0);

    cr_assert_leq(worst_ns, bar_ns, "%" PRIu64 " ns off, against %" PRIu64, worst_ns, bar_ns);
}

Test(magic_trace, calls_and_times_are_true_with_libraries_that_replace_each_other) {
    generate("--tsc=0x100000000000000", PLUGINS); /* More than the 56 bits of a packet. */
    Result decoded = decode();

    cr_assert_str_eq(decoded.err, "");
    assert_true_calls_and_times(decoded, TIME_ZERO);

    json_object *report = report_of(file(""));
    cr_assert_str_eq(text_at(report, "/process/name"), "branches");
    cr_assert_eq(int_at(report, "/threads/0/tid"), made.process.pid);
}

Test(magic_trace, a_ring_may_start_in_the_middle_of_a_packet) {
    generate("--ring=9001", "--psb-period=0", program("nesting"));
    assert_true_calls(decode(), TIME_ZERO);
}

Test(magic_trace, time_fields_of_zero_fall_back_on_the_nominal_rate_or_else_on_no_clock) {
    generate(program("branches"), "plugins", program("libbranches-direct.so"));
    write_setup(NULL, 0, RATIO);
    Result decoded = decode();
    assert_contains(decoded.err, "nominal 2600 MHz");
    assert_true_calls_and_times(decoded, 0);

    write_setup(NULL, 0, 0);
    decoded = decode();
    assert_contains(decoded.out, "\"timing\":\"untimed\"");
    assert_true_calls(decoded, 0);
}

Test(magic_trace, context_switches_show_as_time_off_the_cpu) {
    generate(program("nesting"));
    append_record(PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, (Bytes){0},
                  made.threads.items[0].start_ns);
    append_record(PERF_RECORD_SWITCH, 0, (Bytes){0}, made.frozen_at.ns);

    cr_assert_gt(int_at(report_of(file("")), "/threads/0/offCpuNs"), 0);
}

Test(magic_trace, a_mapping_may_have_any_name_and_need_not_be_elf) {
    generate(program("nesting"));
    Bytes image = read_file(program("nesting"));

    memset((uint8_t *)image.data, 0, 4);
    write_file(scratch("a (b) \"\u00e9\"\\\t"), image.data, image.size);
    write_setup(format("\"%sa (b) \\\"\\195\\169\\\"\\\\\\t\"", scratch("")), made.tsc.mult, RATIO);

    Result decoded = decode();
    assert_contains(decoded.out, "\"a (b) \\\"\u00e9\\\"\\\\\\t+0x");
    assert_true_calls(decoded, TIME_ZERO);
}

Test(magic_trace, a_missing_binary_is_named_and_symfs_supplies_it) {
    generate(program("nesting"));
    write_setup(" /only/there", made.tsc.mult, RATIO);
    assert_contains(decode().err, "no code for /only/there");

    ok(run("install", "-D", program("nesting"), scratch("root/only/there")));
    ARRAY_FOREACH(mapping, &made.mappings)
        ok(run("install", "-D", mapping->path, format("%s/%s", scratch("root"), mapping->path)));
    assert_true_calls(decode("--symfs", scratch("root")), TIME_ZERO);
}

Test(magic_trace, a_setup_that_was_saved_from_an_editor_reads_the_same) {
    generate(program("nesting"));
    const char *before = ok(decode());

    ok(run("sed", "-i", "s/)(/)\\r\\n  (/g; s/^/\\xef\\xbb\\xbf; (pid 1)\\r\\n/; s/$/\\r\\n/",
           file("setup.sexp")));
    Result decoded = decode();
    cr_assert_str_eq(decoded.err, "");
    cr_assert(streq(ok(decoded), before));
}

static void cut(const char *name, size_t bytes) {
    cr_assert_eq(truncate(file(name), (off_t)(read_file(file(name)).size - bytes)), 0);
}

Test(magic_trace, cut_files_give_what_they_hold_and_a_warning) {
    generate(program("nesting"));
    append_record(PERF_RECORD_SWITCH, 0, (Bytes){0}, made.frozen_at.ns);
    cut(SIDEBAND_FILE, 3);
    cut("setup.sexp", 60);

    Result decoded = decode();
    assert_contains(decoded.err, "sideband.bin is cut short");
    assert_contains(decoded.err, "setup.sexp is incomplete");
    assert_true_calls(decoded, 0);

    cr_assert_eq(unlink(file("setup.sexp")), 0);
    write_text(file(SIDEBAND_FILE), "");
    ARRAY_FOREACH(mapping, &made.mappings)
        append_mmap(mapping);
    decoded = decode();
    assert_contains(decoded.err, "setup.sexp is missing");
    assert_true_calls(decoded, 0);
}

Test(magic_trace, without_pt_there_is_nothing_to_save) {
    cr_assert_eq(mkdir(file(""), 0755), 0);
    write_text(file("setup.sexp"), "()");
    assert_refused(decode(), 1, "auxdata.bin is missing");
    write_text(file(PT_FILE), "");
    assert_refused(decode(), 1, "auxdata.bin is empty");
    write_text(file(PT_FILE), "some notes\n");
    assert_refused(decode(), 1, "auxdata.bin is not Intel PT");
}
