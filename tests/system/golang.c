/* Go's names, lines and stacks. $PTTRACE_GO names another `go` to build with. */
#include "tests/system/binaries.h"
#include "tests/system/verdict.h"

SUITE(golang);

#define SOURCE source_path("tests/programs/ledger.go")
#define BINARY scratch("ledger")
#define TO_HANDLE "runtime.main;main.main;main.handle;"

static void build(const char *mode, const char *linker_flags) {
    ok(run("env", "GO111MODULE=off", "CGO_ENABLED=1", "CC=gcc",
           format("GOCACHE=%s", build_path("tests/rigs/varlink-client/cache")),
           getenv("PTTRACE_GO") ?: "go", "build", format("-buildmode=%s", mode),
           format("-ldflags=%s", linker_flags), "-o", BINARY, SOURCE));
}

static const char *record(const char *stacks, const char *const *works) {
    Child *target = target_start(ARGV(BINARY));
    const char *session =
        attach(target, "--engine", "sample", "--frequency", "1999", "--stacks", stacks);

    for (; *works; works++)
        perform(target, *works);

    const char *recording = snapshot(session);
    child_finish(target);
    return recording;
}

static const char *fold(const char *recording) {
    return ok(ptctl("decode", recording, "--format", "folded", "-o", "-"));
}

static void assert_mostly(const char *folded, const char *part, const char *whole) {
    double share = share_of_stacks(folded, part, whole);

    if (wants_every_toolchain())
        fprintf(stderr, "%.1f%% of %s has %s\n", share, part, whole);
    cr_assert_geq(share, 95, "only %.1f%% of %s has %s:\n%.6000s", share, part, whole, folded);
}

static void assert_named(void) {
    const char *recording = record("dwarf", ARGV("go")), *folded = fold(recording);
    json_object *report = report_of(recording);

    assert_mostly(folded, "main.sum", TO_HANDLE "main.compact;main.middle;main.inner;main.sum");
    assert_contains(first_screen(recording), "main.sum  ledger.go:");
    assert_lacks(folded, "unknown];runtime.main");
    cr_assert_eq(figure_of(report, "main.handle", "/line"), line_with(SOURCE, "func handle("));
    assert_contains(text_at(function_in(report, "main.handle"), "/file"), "/programs/ledger.go");
    cr_assert(json_object_get_boolean(json_at(function_in(report, "main.inner"), "/inlined")));
}

Test(golang, stripped_or_not_it_has_names_lines_and_whole_stacks) {
    static const char *const every[][2] = {
        {"exe", "-w"},
        {"exe", "-s -linkmode=internal"},
        {"pie", ""},
        {"pie", "-s -linkmode=internal"},
        {"pie", "-s -extldflags=-fuse-ld=lld"},
        {"pie", "-s -extldflags=-fuse-ld=gold"},
        {"exe", "-s -extldflags=-static"},
    };

    daemon_start(NULL);
    build("exe", "");
    assert_named();
    ok(run("strip", BINARY));
    assert_named();
    drop_section_headers(BINARY);
    assert_named();

    for (size_t i = 0; wants_every_toolchain() && i < ELEMENTSOF(every); i++) {
        build(every[i][0], every[i][1]);
        assert_named();
        drop_section_headers(BINARY);
        assert_named();
    }
}

Test(golang, frame_pointers_lead_from_the_system_stack_to_the_go_caller) {
    daemon_start(NULL);
    build("exe", "-w");
    const char *folded = fold(record("dwarf", ARGV("go", "c", "system", "vdso")));

    assert_mostly(folded, "main.sum", TO_HANDLE "main.compact;main.middle;main.inner;main.sum");
    assert_mostly(folded, "query", TO_HANDLE "main.inC;main._Cfunc_ask");
    assert_mostly(folded, "query", ";runtime.cgocall;runtime.asmcgocall");
    assert_mostly(folded, "runtime.callers",
                  TO_HANDLE "main.onSystemStack;runtime.Callers;runtime.callers");
    assert_mostly(folded, "time.now", TO_HANDLE "main.inVdso;");
}

/* Go's runtime would not start with another version, so this program only carries such a table. */
Test(golang, an_unknown_table_gets_one_note) {
    daemon_start(NULL);
    write_text(scratch("future.s"), ".section .go.buildinfo, \"aw\"\n.quad 0\n"
                                    ".section .gopclntab, \"a\"\n"
                                    ".long 0xfffffff2, 0x08010000\n.fill 100, 8, 1\n"
                                    ".section .note.GNU-stack\n");
    ok(run("cc", "-g", "-s", source_path("tests/programs/toolchain.c"), scratch("future.s"), "-o",
           BINARY));
    Result report = ptctl("report", ok(ptctl("run", "--engine", "sample", "--", BINARY)));

    assert_contains(ok(report), "ledger+0x");
    assert_contains(report.err, "Go function table of a version");
    cr_assert_eq(count_lines(report.err, BINARY), 1, "%s", report.err);
}
