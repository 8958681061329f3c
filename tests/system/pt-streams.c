/* ptctl on the PT streams that ptgen makes of real programs, against what they truly did. */
#include <dlfcn.h>
#include <elf.h>
#include <inttypes.h>
#include <sys/auxv.h>

#include "tests/programs/jit.h"
#include "tests/system/pt-truth.h"

SUITE(pt_streams);

#define JQ "jq", "-n", "[range(1000)] | map(tostring) | length"
#define PERL "perl", "-e", "my %h = map { $_ => 1 } 1..300; print scalar sort { $a <=> $b } keys %h"
#define THREADS program("branches"), "threads"
#define ODDITIES "--long-tnt", "--deferred-tips", "--awkward", "--interrupts=3000", "--psb-period=0"

static Decoded assert_true_calls(Truth *truth) {
    const char *recording = format("%s/recording", truth->directory);

    return assert_true_events(truth,
                              ok(ptctl("decode", recording, "--format", "events", "-o", "-")));
}

static Decoded assert_exact(Truth *truth) {
    Decoded decoded = assert_true_calls(truth);

    cr_assert_eq(decoded.n_gaps, 0);
    return decoded;
}

static void assert_all_agree(Truth *truth) {
    assert_exact(truth);
    assert_perf_agrees(truth);
}

Test(pt_streams, jq) {
    assert_all_agree(generate("--perf-data", "--limit=256K", JQ));
    assert_all_agree(generate("--perf-data", "--limit=256K", "--noretcomp", ODDITIES, JQ));
}

Test(pt_streams, perl) {
    assert_all_agree(generate("--perf-data", "--timing=mtc", ODDITIES, PERL));
    assert_all_agree(generate("--perf-data", "--timing=tsc", "--noretcomp", PERL));
}

Test(pt_streams, threads_with_each_timing_and_kind_of_return) {
    static const char *const timings[] = {"none", "tsc", "mtc", "cyc"};

    for (size_t i = 0; i < ELEMENTSOF(timings); i++) {
        Truth *truth = generate("--perf-data", "--timing", timings[i], ODDITIES, THREADS);

        cr_assert_eq(truth->threads.count, 3);
        assert_all_agree(truth);
        assert_all_agree(generate("--perf-data", "--timing", timings[i], "--noretcomp", THREADS));
    }
}

/* An MTC comes every 333 ns. With CYC, a call has the time of the last packet before it. */
Test(pt_streams, times_are_as_fine_as_the_packets) {
    const char *high_tsc = "--tsc=0x1ffffffffff0000"; /* wraps the 56 bits of a packet */
    uint64_t mtc_ns = assert_exact(generate("--timing=mtc", high_tsc, THREADS)).worst_error_ns;
    uint64_t cyc_ns = assert_exact(generate("--timing=cyc", high_tsc, THREADS)).worst_error_ns;

    cr_assert_lt(mtc_ns, 500, "%" PRIu64 " ns off with MTC", mtc_ns);
    cr_assert_lt(cyc_ns, 200, "%" PRIu64 " ns off with CYC", cyc_ns);
}

Test(pt_streams, rings_cut_anywhere) {
    unsigned short seed[3] = {4, 5, 6};

    for (int i = 0; i < 8; i++)
        assert_exact(generate(format("--ring=%ld", 3000 + nrand48(seed) % 20000),
                              format("--seed=%d", i), ODDITIES, THREADS));
    assert_exact(generate("--ring=50001", PERL));
}

Test(pt_streams, signals) {
    Truth *truth = generate("--perf-data", ODDITIES, program("branches"), "signals");

    cr_assert_gt(truth->n_signals, 20);
    assert_all_agree(truth);
}

Test(pt_streams, libraries_that_take_turns_at_one_address) {
    const char *one = program("libbranches-direct.so"), *other = program("libbranches-detour.so");
    Truth *truth = generate(program("branches"), "plugins", one, other, one);

    json_object *manifest =
        parse_json(read_text(format("%s/recording/manifest.json", truth->directory)));
    json_object *mappings = json_at(manifest, "/mappings");
    cr_assert_str_eq(text_at(json_find(mappings, "path", one), "/start"),
                     text_at(json_find(mappings, "path", other), "/start"));
    assert_exact(truth);
}

/* How many events are of this kind, and have a name that ends so. */
static size_t count_events(json_object *events, const char *kind, const char *ending) {
    size_t count = 0;

    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);
        const char *found = strstr(text_at(event, "/name"), ending);

        count += streq(text_at(event, "/kind"), kind) && found && streq(found, ending);
    }
    return count;
}

Test(pt_streams, generated_code_is_followed_and_named) {
    Truth *truth = generate(program("jit"), "compile", scratch("map"));
    const char *recording = format("%s/recording", truth->directory);
    uint64_t nameless = strtoull(read_text(scratch("map")), NULL, 16) + JIT_SLOT_BYTES;

    assert_exact(truth);
    json_object *events = parse_json_lines(ok(
        ptctl("decode", recording, "--perf-map", scratch("map"), "--format", "events", "-o", "-")));
    const char *names[] = {"outer (compiled)", format("%#" PRIx64, nameless), "inner",
                           "called_back"};
    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        cr_assert_eq(count_events(events, "call", names[i]), JIT_ROUNDS, "%s", names[i]);
        cr_assert_eq(count_events(events, "return", names[i]), JIT_ROUNDS, "%s", names[i]);
    }
}

/* QEMU gives a program no vDSO. So it maps a copy of this kernel's, which then gets the name. */
Test(pt_streams, a_clock_gettime_loop_in_the_vdso_is_followed_and_named) {
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        cr_skip_test("this kernel has no vDSO");

    const char *entry =
        dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), "__vdso_clock_gettime");
    write_file(scratch("vdso"), vdso, vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize);
    Truth *truth = generate(program("jit"), "vdso", scratch("vdso"),
                            format("%td", entry - (const char *)vdso));

    const char *path = format("%s/recording/manifest.json", truth->directory);
    json_object *manifest = parse_json(read_text(path));
    json_object_object_add(json_find(json_at(manifest, "/mappings"), "path", scratch("vdso")),
                           "path", json_object_new_string("[vdso]"));
    write_text(path, json_to_line(manifest));

    assert_exact(truth);
    json_object *events = parse_json_lines(ok(ptctl(
        "decode", format("%s/recording", truth->directory), "--format", "events", "-o", "-")));
    cr_assert_eq(count_events(events, "call", "clock_gettime"), JIT_ROUNDS);
}

Test(pt_streams, each_overflow_is_one_gap) {
    Truth *truth = generate("--overflows=5000", ODDITIES, PERL);

    cr_assert_gt(truth->n_overflows, 10);
    cr_assert_eq(assert_true_calls(truth).n_gaps, truth->n_overflows);
}

Test(pt_streams, a_filter_on_the_program_leaves_out_its_libraries) {
    Truth *whole = generate(THREADS);
    json_object *manifest =
        parse_json(read_text(format("%s/recording/manifest.json", whole->directory)));
    json_object *own = json_find(json_at(manifest, "/mappings"), "path", program("branches"));
    Truth *part =
        generate(format("--filter=%s-%s", text_at(own, "/start"), text_at(own, "/end")), THREADS);

    cr_assert_lt(part->n_calls, whole->n_calls);
    assert_exact(part);
    assert_exact(generate(format("--filter=%s-%s", text_at(own, "/start"), text_at(own, "/end")),
                          ODDITIES, THREADS));
}

Test(pt_streams, a_filter_that_was_never_entered_is_explained) {
    const char *directory = new_stream_directory();

    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", directory, "--filter=0x1000-0x2000",
           "--timing=mtc", "--awkward", THREADS));
    cr_assert_gt(read_file(format("%s/0.pt", directory)).size, 500);

    const char *report = ok(ptctl("report", format("%s/recording", directory)));
    assert_contains(report, "--filter names was never entered");
    assert_lacks(report, "child processes");
}

Test(pt_streams, a_call_out_of_the_filter_is_named_despite_erratum_skl014) {
    const char *branches = program("branches");
    json_object *manifest =
        parse_json(read_text(format("%s/recording/manifest.json", generate(THREADS)->directory)));
    json_object *own = json_find(json_at(manifest, "/mappings"), "path", branches);
    uint64_t start = strtoull(text_at(own, "/start"), NULL, 0);

    /* The PLT lies in the first bytes, so each call of a library leaves the filter directly. */
    assert_exact(generate(format("--filter=%#" PRIx64 "-%s", start + 0x400, text_at(own, "/end")),
                          "--skylake", "--noretcomp", ODDITIES, THREADS));
}
