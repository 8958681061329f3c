/* The OCaml binding, through its example. */
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"

SUITE(trail_ocaml);

static const char *build_with_binding(const char *source) {
    ok(run("cp", "-r", source_path("client/runtime/ocaml"), scratch("ocaml")));
    ok(run("cp", source_path(source), scratch("ocaml/main.ml")));
    cr_assert_eq(setenv("PKG_CONFIG_PATH", build_path("client/runtime"), true), 0);
    ok(run("env", "-C", scratch("ocaml"), "ocamlopt", "-g", "-warn-error", "+a", "pttrail.mli",
           "pttrail.ml", "main.ml", "-cclib", ok(run("pkg-config", "--libs", "pttrail")), "-o",
           "main"));
    return scratch("ocaml/main");
}

static const char *build_example(void) {
    return build_with_binding("client/runtime/ocaml/example.ml");
}

static void expect_fib(FILE *calls, int n, int depth) {
    fprintf(calls, "%d fib\n", depth);
    if (n >= 2) {
        /* OCaml works an addition out from the right. */
        expect_fib(calls, n - 2, depth + 1);
        expect_fib(calls, n - 1, depth + 1);
    }
}

static void assert_every_call(const char *source) {
    static const int requests[] = {1, 5, 10, 2, -1};
    _cleanup_free_ char *expected = NULL;
    json_object *events = events_of(source);
    const char *seen = "";
    size_t size;

    FILE *calls = open_memstream(&expected, &size);
    for (size_t i = 0; i < ELEMENTSOF(requests); i++) {
        fputs("0 request\n1 check\n", calls);
        if (requests[i] >= 0)
            expect_fib(calls, requests[i], 1);
    }
    fclose(calls);

    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);

        if (streq(text_at(event, "/kind"), "call"))
            seen = format("%s%d %s\n", seen, (int)int_at(event, "/depth"), text_at(event, "/name"));
    }
    cr_assert_str_eq(seen, expected);
}

Test(trail_ocaml, a_file_has_every_call_and_no_claim_about_the_cpu) {
    const char *file = scratch("example.trail");

    cr_assert_str_eq(ok(run("env", format("PTTRAIL_FILE=%s", file), build_example())),
                     "2\n6\n56\n2");
    assert_every_call(file);

    const char *report = ok(ptctl("report", file));
    assert_contains(report, "on or off the CPU");
    assert_lacks(report, "ON CPU");
    cr_assert_not(json_object_get_boolean(json_at(report_of(file), "/offCpuKnown")));
    assert_perfetto_agrees_with_report(file);
}

Test(trail_ocaml, the_daemon_records_every_call_and_the_programs_request) {
    daemon_start(NULL);
    const char *output = ok(ptctl("run", "--", build_example()));

    assert_contains(ok(ptctl("recordings")), "a negative number");
    assert_every_call(strrchr(output, '\n') + 1);
}

/* OCaml 5 moves a stack each time that it outgrows its memory. */
Test(trail_ocaml, a_deep_recursion_nests_all_the_way) {
    enum { LEVELS = 10000 };
    const char *file = scratch("deep.trail");
    int64_t calls = 0;

    ok(run("env", format("PTTRAIL_FILE=%s", file), build_with_binding("tests/programs/deep.ml"),
           format("%d", LEVELS)));

    json_object *events = events_of(file);
    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);

        if (streq(text_at(event, "/kind"), "call") && int_at(event, "/depth") != calls++)
            cr_assert_fail("call %jd is %s", calls, json_to_line(event));
    }
    cr_assert_eq(calls, LEVELS + 1);
}
