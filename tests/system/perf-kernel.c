/* ptctl on a perf.data that has traced the kernel too, with and without the kernel's code. */
#include <sys/stat.h>

#include "tests/system/pt-truth.h"

SUITE(perf_kernel);

#define SIGNALS "--interrupts=3000", "--psb-period=0", program("branches"), "signals"
#define THREADS "--interrupts=3000", "--psb-period=0", "--switches", program("branches"), "threads"
#define PLUGIN                                                             \
    "--interrupts=3000", "--psb-period=0", program("branches"), "plugins", \
        program("libbranches-direct.so")
#define NO_CODE "no code for the kernel"

static const char *file_of(const Truth *truth) {
    return format("%s/perf.data", truth->directory);
}

/* As `perf record --kcore` lays it out. */
static const char *directory_of(const Truth *truth) {
    const char *directory = format("%s/kcore.data", truth->directory);

    ok(run("install", "-D", program("kernel"), format("%s/kcore_dir/kcore", directory)));
    write_text(format("%s/kcore_dir/kallsyms", directory), ok(run("nm", program("kernel"))));
    cr_assert_eq(link(file_of(truth), format("%s/data", directory)), 0);
    return directory;
}

/* The name and the depth of each call of user code. */
static const char *user_calls(const char *source) {
    char *text = ok(ptctl("decode", "--format", "events", source)), *calls = NULL;
    size_t size;
    FILE *out = open_memstream(&calls, &size);

    for (const char *line; (line = strsep(&text, "\n"));)
        if (skip_prefix(value_of(line, "\"kind\""), "call") &&
            (int64_t)number_of(line, "\"address\"") >= 0)
            fprintf(out, "%s\n", value_of(line, "\"name\""));
    fclose(out);
    return at_teardown(free, calls);
}

static void assert_like_user_only(Truth *truth) {
    Result result = ptctl("decode", "--format", "events", file_of(truth));

    assert_contains(result.err, NO_CODE);
    assert_contains(ok(ptctl("report", "--json", file_of(truth))), "[interrupt]");
    cr_assert_eq(assert_true_events(truth, ok(result)).n_gaps, 0);
}

Test(perf_kernel, without_its_code_every_call_of_the_program_is_still_there) {
    assert_like_user_only(generate("--kernel", "--perf-data", SIGNALS));
    assert_like_user_only(generate("--kernel", "--perf-data", "--timing=mtc", THREADS));
    assert_like_user_only(generate("--kernel", "--perf-form=per-cpu", "--timing=mtc", THREADS));
}

Test(perf_kernel, the_calls_of_the_program_lie_as_deep_as_in_a_trace_without_it) {
    const char *expected = user_calls(file_of(generate("--perf-data", "--noretcomp", PLUGIN)));
    Truth *truth = generate("--kernel", "--perf-data", "--noretcomp", PLUGIN);

    assert_contains(expected, "plugin_entry\",\"depth\"");
    cr_assert(streq(user_calls(file_of(truth)), expected));
    cr_assert(streq(user_calls(directory_of(truth)), expected));
}

Test(perf_kernel, signal_handlers_nest_alike_with_its_code_and_without) {
    Truth *truth = generate("--kernel", "--perf-data", "--noretcomp", SIGNALS);

    cr_assert_gt(truth->n_signals, 20);
    cr_assert(streq(user_calls(directory_of(truth)), user_calls(file_of(truth))));
}

Test(perf_kernel, a_kcore_directory_gives_the_kernels_calls_and_names) {
    Truth *truth = generate("--kernel", "--perf-data", "--noretcomp", THREADS);
    const char *directory = directory_of(truth);
    Result result = ptctl("decode", "--format", "folded", directory);

    cr_assert_str_empty(result.err, "%s", result.err);
    assert_contains(ok(result), ";entry_SYSCALL_64");
    assert_lacks(result.out, "__entry_text_start");
    assert_lacks(result.out, "[kernel]");

    json_object *report = parse_json(ok(ptctl("report", "--json", directory)));
    json_object *plain = parse_json(ok(ptctl("report", "--json", file_of(truth))));
    json_object *functions = json_at(report, "/functions"), *states = json_at(plain, "/states");
    int64_t threads = (int64_t)truth->threads.count;

    /* No thread comes back from its last system call. */
    cr_assert_eq(int_at(json_find(functions, "name", "sys_work"), "/calls"),
                 int_at(json_find(states, "name", "[syscall]"), "/slices") - threads);
    cr_assert_eq(int_at(json_find(functions, "name", "handle_irq"), "/calls"),
                 int_at(json_find(states, "name", "[interrupt]"), "/slices"));
    cr_assert_eq(int_at(report, "/gaps"), 0);
}

Test(perf_kernel, a_directory_whose_kernel_is_of_no_use_says_why) {
    Truth *truth = generate("--kernel", "--perf-data", THREADS);
    const char *directory = directory_of(truth);
    const struct {
        const char *file, *text, *why;
    } spoilers[] = {
        {"kallsyms", "0000000000000000 T sys_work\n", "kallsyms gives no function an address"},
        {"kcore", "", "kcore is not an ELF file"},
    };

    for (size_t i = 0; i < ELEMENTSOF(spoilers); i++) {
        write_text(format("%s/kcore_dir/%s", directory, spoilers[i].file), spoilers[i].text);

        Result result = ptctl("decode", "--format", "events", directory);
        assert_contains(result.err, NO_CODE);
        assert_contains(result.err, spoilers[i].why);
        cr_assert_eq(assert_true_events(truth, ok(result)).n_gaps, 0);
    }
}

Test(perf_kernel, a_directory_of_user_code_alone_needs_no_kernel) {
    Truth *truth = generate("--perf-data", THREADS);
    const char *directory = scratch("perf.data");

    ok(run("install", "-D", file_of(truth), format("%s/data", directory)));
    Result result = ptctl("decode", "--format", "events", directory);
    cr_assert_str_empty(result.err, "%s", result.err);
    assert_true_events(truth, ok(result));
}
