/* Names, lines and inlined calls, on programs that are built and stripped in every usual way. */
#include <arpa/inet.h>

#include "common/io.h"
#include "tests/support/perfetto.h"
#include "tests/system/binaries.h"

SUITE(names);

#define SOURCE(name) source_path("tests/programs/" name)
#define BINARY scratch("program")
#define DEBUG_FILE scratch("program.debug")
#define BUILD_ID "0123456789abcdef0123456789abcdef01234567"
#define BY_BUILD_ID "usr/lib/debug/.build-id/01/23456789abcdef0123456789abcdef01234567.debug"

#define build(...)                                                                           \
    ok(run("cc", "-O2", format("-Wl,--build-id=0x%s", BUILD_ID), SOURCE("inlining.c"), "-o", \
           BINARY, __VA_ARGS__))

#define report_with(...) parse_json(ok(ptctl("report", "--json", __VA_ARGS__)))

static const char *trace_program(void) {
    static unsigned count;
    const char *directory = scratch(format("stream-%u", count++));

    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", directory, BINARY));
    return format("%s/recording", directory);
}

static const char *sample_program(void) {
    Child *target = target_start(ARGV(BINARY, "busy"));
    const char *session = attach(target, "--engine", "sample", "--frequency", "1999");

    perform(target, "");
    return snapshot(session);
}

static void assert_source(json_object *report, const char *name, const char *file,
                          const char *definition) {
    int64_t line = line_with(file, definition);

    cr_assert_eq(figure_of(report, name, "/line"), line, "%s is on line %jd, not %jd", name, line,
                 figure_of(report, name, "/line"));
    assert_contains(text_at(function_in(report, name), "/file"), strstr(file, "/tests/programs/"));
}

static void assert_named_with_lines(json_object *report) {
    assert_source(report, "outer", SOURCE("inlining.c"), "void outer(");
    assert_source(report, "leaf", SOURCE("inlining.c"), "void leaf(");
}

static void assert_named_without_lines(json_object *report) {
    cr_assert_eq(figure_of(report, "leaf", "/calls"), 2);
    cr_assert_null(json_object_object_get(function_in(report, "leaf"), "file"));
}

static void assert_unnamed(json_object *report) {
    cr_assert_null(function_in(report, "leaf"));
    assert_contains(json_to_line(report), "\"program+0x");
}

static void strip_into_debug_file(void) {
    ok(run("objcopy", "--only-keep-debug", "--compress-debug-sections", BINARY, DEBUG_FILE));
    ok(run("strip", BINARY));
}

Test(names, every_form_of_dwarf_gives_lines_and_inlined_calls) {
    static const char *const forms[][2] = {
        {"-gdwarf-4", "-no-pie"},
        {"-gdwarf-5", "-ffunction-sections"},
        {"-gdwarf-4", "-gz"},
        {"-gdwarf-5", "-gz"},
        {"-gdwarf-5", "-gz=zlib-gnu"},
        {"-gdwarf-4", "-gsplit-dwarf"},
        {"-gdwarf-5", "-gsplit-dwarf"},
        {"-g", "-flto"},
        {"-g", "-Wl,--section-start=.text=0x345670"}, /* Far from its offset in the file. */
    };

    daemon_start(NULL);
    for (size_t i = 0; i < ELEMENTSOF(forms); i++) {
        build(forms[i][0], forms[i][1]);
        const char *recording = sample_program(), *stacks = stacks_of(recording);
        json_object *report = report_of(recording);

        cr_assert(strstr(stacks, ";outer;middle;inner;leaf\n") && strstr(stacks, ";outer;leaf\n"),
                  "with %s %s:\n%.2000s", forms[i][0], forms[i][1], stacks);
        assert_named_with_lines(report);
        assert_source(report, "inner", SOURCE("inlining.c"), "void inner(");
        cr_assert(json_object_get_boolean(json_at(function_in(report, "inner"), "/inlined")));
    }
}

/* The depth at which `name` is first called after `*events`, which moves past that call. */
static int64_t depth_of_call(char **events, const char *name) {
    for (const char *line; (line = strsep(events, "\n"));)
        if (strstr(line, "\"kind\":\"call\"") && strstr(line, format("\"name\":\"%s\"", name)))
            return int_at(parse_json(line), "/depth");
    cr_assert_fail("%s is not called", name);
    abort();
}

Test(names, a_pt_timeline_has_inlined_calls_on_request) {
    build("-g");
    const char *recording = trace_program();
    char *plain = ok(ptctl("decode", recording, "--format", "events", "-o", "-"));
    char *events = ok(ptctl("decode", recording, "--format", "events", "-o", "-", "--inline"));
    json_object *report = report_with("--inline", recording);

    cr_assert_eq(count_lines(events, "\"kind\""), count_lines(plain, "\"kind\""));
    int64_t depth = depth_of_call(&events, "outer");
    cr_assert_eq(depth_of_call(&events, "leaf"), depth + 3);
    cr_assert_eq(depth_of_call(&events, "leaf"), depth + 1);

    cr_assert_eq(figure_of(report, "middle", "/calls"), 0);
    cr_assert_geq(figure_of(report, "middle", "/totalNs"), figure_of(report, "inner", "/totalNs"));
    cr_assert_gt(figure_of(report, "inner", "/slices"), 0);
    cr_assert_null(function_in(report_of(recording), "inner"));
}

Test(names, units_are_found_without_their_index) {
    build("-g");
    ok(run("objcopy", "--remove-section=.debug_aranges", BINARY));
    assert_named_with_lines(report_of(trace_program()));
}

Test(names, the_text_report_shows_lines) {
    build("-g");
    assert_contains(ok(ptctl("report", "--top", "9999", trace_program())),
                    " leaf  inlining.c:15\n");
}

Test(names, perfetto_has_the_file_and_line_of_each_call) {
    build("-g");
    const char *recording = trace_program();
    json_object *report = report_of(recording);
    json_object *found =
        perfetto_query(ok(ptctl("decode", recording, "-o", scratch("out"))),
                       "select extract_arg(arg_set_id, 'source.file_name') as file, "
                       "extract_arg(arg_set_id, 'source.line_number') as line, name "
                       "from slice where name in ('outer', 'leaf')");

    assert_named_with_lines(report);
    cr_assert_eq(length_at(found, "/0"),
                 figure_of(report, "outer", "/slices") + figure_of(report, "leaf", "/slices"));
    for (size_t i = 0; i < length_at(found, "/0"); i++) {
        json_object *row = json_at(found, format("/0/%zu", i));
        json_object *function = function_in(report, text_at(row, "/name"));

        cr_assert_str_eq(text_at(row, "/file"), text_at(function, "/file"));
        cr_assert_eq(int_at(row, "/line"), int_at(function, "/line"));
    }
}

Test(names, samples_in_the_vdso_have_their_name_and_callers) {
    daemon_start(NULL);
    build("-g");
    const char *recording = sample_program();
    json_object *in_vdso =
        json_find(json_at(report_of(recording), "/functions"), "image", "[vdso]");

    cr_assert_not_null(in_vdso);
    const char *name = text_at(in_vdso, "/name");
    cr_assert(strstr(name, "clock_gettime") || skip_prefix(name, "[vdso]+0x"), "%s", name);
    assert_contains(stacks_of(recording), format(";read_clocks;clock_gettime;%s\n", name));
}

/* Cuts the section as it is stored, so that a compressed one fails to inflate. */
static json_object *report_with_cut(const char *compression, const char *section) {
    const char *content = scratch("section");

    build("-g", compression);
    ok(run("objcopy", "--dump-section", format("%s=%s", section, content), BINARY));
    cr_assert_eq(truncate(content, (off_t)read_file(content).size / 3), 0);
    ok(run("objcopy", "--update-section", format("%s=%s", section, content), BINARY));
    return report_with("--inline", trace_program());
}

Test(names, cut_debug_info_costs_only_the_lines) {
    assert_named_without_lines(report_with_cut("-gz=none", ".debug_line"));
    assert_named_without_lines(report_with_cut("-gz", ".debug_line"));
    cr_assert_eq(figure_of(report_with_cut("-gz=none", ".debug_info"), "leaf", "/calls"), 2);
    assert_named_with_lines(report_with_cut("-gz", ".debug_info"));
}

Test(names, a_debug_file_by_build_id) {
    const char *installed = scratch("root/" BY_BUILD_ID);

    build("-g");
    strip_into_debug_file();
    const char *recording = trace_program();
    move(DEBUG_FILE, installed);
    assert_unnamed(report_of(recording));
    assert_named_with_lines(report_with("--symfs", scratch("root"), recording));

    cr_assert_eq(truncate(installed, (off_t)read_file(installed).size / 2), 0);
    assert_unnamed(report_with("--symfs", scratch("root"), recording));

    build("-g", "-Wl,--build-id=0xfeedface");
    move(BINARY, installed);
    assert_unnamed(report_with("--symfs", scratch("root"), recording));
}

Test(names, a_mistyped_symfs_is_told) {
    build("-g");
    const char *recording = trace_program();

    assert_contains(ptctl("report", "--symfs", scratch("typo"), recording).err,
                    "typo: No such file");
    assert_contains(ptctl("report", "--symfs", BINARY, recording).err, "program: Not a directory");
}

Test(names, the_unstripped_program_below_symfs) {
    build("-g");
    ok(run("cp", BINARY, DEBUG_FILE));
    move(DEBUG_FILE, scratch(format("root%s", BINARY)));
    ok(run("strip", BINARY));
    assert_named_with_lines(report_with("--symfs", scratch("root"), trace_program()));
}

Test(names, a_debug_file_by_debuglink) {
    const char *places[] = {
        scratch(".debug/program.debug"),
        scratch(format("root%s", DEBUG_FILE)),
        scratch(format("root/usr/lib/debug%s", DEBUG_FILE)),
    };

    build("-g", "-Wl,--build-id=none");
    strip_into_debug_file();
    ok(run("objcopy", "--add-gnu-debuglink", DEBUG_FILE, BINARY));
    const char *recording = trace_program();
    assert_named_with_lines(report_of(recording));

    for (size_t i = 0; i < ELEMENTSOF(places); i++) {
        move(DEBUG_FILE, places[i]);
        assert_named_with_lines(report_with("--symfs", scratch("root"), recording));
        move(places[i], DEBUG_FILE);
    }

    cr_assert_eq(truncate(DEBUG_FILE, (off_t)read_file(DEBUG_FILE).size + 1), 0);
    Result stale = ptctl("report", "--json", recording);
    assert_unnamed(parse_json(ok(stale)));
    assert_contains(stale.err, format("ignoring %s: its checksum", DEBUG_FILE));
}

Test(names, mini_debug_info) {
    build("-g0");
    strip_into_debug_file();
    ok(run("xz", DEBUG_FILE));
    ok(run("objcopy", "--add-section", format(".gnu_debugdata=%s.xz", DEBUG_FILE), BINARY));
    assert_named_without_lines(report_of(trace_program()));
}

static Result report_through(unsigned port, const char *recording) {
    return run("env", "no_proxy=*", format("DEBUGINFOD_URLS=http://127.0.0.1:%u", port),
               format("DEBUGINFOD_CACHE_PATH=%s", scratch("cache")), product("ptctl"), "report",
               "--json", recording);
}

Test(names, a_debug_file_from_debuginfod) {
    build("-g");
    strip_into_debug_file();
    move(DEBUG_FILE, scratch("served/buildid/" BUILD_ID "/debuginfo"));
    Child *server = child_start(ARGV("python3", "-um", "http.server", "--bind", "127.0.0.1",
                                     "--directory", scratch("served"), "0"));
    const char *port = strstr(child_read_line(server), "port ");

    cr_assert_not_null(port);
    Result result = report_through(strtoul(port + strlen("port "), NULL, 10), trace_program());
    assert_named_with_lines(parse_json(ok(result)));
    cr_assert_str_empty(result.err);
}

Test(names, a_debuginfod_that_is_down_costs_one_note) {
    _cleanup_close_ int deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);

    cr_assert_eq(bind(deaf, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(getsockname(deaf, (struct sockaddr *)&address, &size), 0);
    build("-g0");
    Result result = report_through(ntohs(address.sin_port), trace_program());
    assert_named_without_lines(parse_json(ok(result)));
    cr_assert_eq(count_lines(result.err, "without debuginfod"), 1, "%s", result.err);
}

static void assert_called(json_object *report, const char *const *names) {
    for (; *names; names++)
        cr_assert_gt(figure_of(report, *names, "/calls"), 0);
}

Test(names, cplusplus) {
    ok(run("g++", "-g", SOURCE("mangled.cc"), "-o", BINARY));
    const char *recording = trace_program();
    json_object *report = report_of(recording);

    assert_called(report, ARGV("shop::Basket<char, 3>::add(char const&)",
                               "shop::Basket<char, 3>::operator+=(long)", "shop::total<int>(int)",
                               "shop::total<double>(double)", "operator new(unsigned long)@plt"));
    cr_assert_not_null(
        function_in(report_with("--inline", recording), "shop::Basket<char, 3>::note()"));
    assert_source(report, "shop::total<int>(int)", SOURCE("mangled.cc"), "Price total(");
}

static json_object *report_rust(const char *scheme) {
    ok(run("/usr/bin/rustc", "-g", "-Cprefer-dynamic", "-Crpath", scheme, SOURCE("mangled.rs"),
           "-o", BINARY));
    json_object *report = report_of(trace_program());

    assert_source(report, "<mangled::shop::Pear as mangled::shop::Priced>::price",
                  SOURCE("mangled.rs"), "fn price(&self) -> u32 {");
    return report;
}

Test(names, rust_legacy) {
    assert_called(report_rust("-Copt-level=0"), ARGV("mangled::main", "mangled::shop::total"));
}

Test(names, rust_v0) {
    assert_called(report_rust("-Csymbol-mangling-version=v0"),
                  ARGV("mangled::main", "mangled::shop::total::<mangled::shop::Pear>"));
}

Test(names, ocaml) {
    ok(run("cp", SOURCE("mangled.ml"), scratch("shop.ml"))); /* It builds beside the source. */
    ok(run("ocamlopt", "-g", scratch("shop.ml"), "-o", BINARY));
    json_object *report = report_of(trace_program());

    assert_called(report, ARGV("Shop.total", "Shop.+!", "Stdlib.List.fold_left"));
    assert_contains(json_to_line(report), "\"Shop.fun_");
    cr_assert_eq(figure_of(report, "Shop.total", "/line"), 4);
}
