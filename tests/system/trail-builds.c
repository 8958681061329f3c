/* The published flags build any valid program, which then runs and has the right names. */
#include "tests/system/trail-builds.h"

SUITE(trail_builds);

const TrailBuild trail_builds[TRAIL_BUILDS] = {
    {false, false, false}, {false, false, true}, {false, true, false}, {false, true, true},
    {true, false, false},  {true, false, true},  {true, true, false},  {true, true, true},
};

const char *build_as_argv(const TrailBuild *build, const char *source,
                          const char *const *arguments) {
    static unsigned built;
    bool is_cxx = strstr(source, ".cc");
    const char *compiler = build->clang ? (is_cxx ? "clang++" : "clang") : is_cxx ? "g++" : "gcc";
    const char *output = scratch(format("%s-%s-%s-%u", compiler, build->sites ? "sites" : "hooks",
                                        build->pie ? "pie" : "fixed", built++));
    const char *argv[24] = {source_path("tests/programs/with-pttrail.sh"),
                            build_path("client/runtime")};
    size_t count = 2;

    if (build->sites)
        argv[count++] = "--sites";
    for (const char *const *word = ARGV(compiler, build->pie ? "-fPIE" : "-fno-pie", "-o", output,
                                        source_path(format("tests/programs/%s", source)));
         *word; word++)
        argv[count++] = *word;
    if (!build->pie)
        argv[count++] = "-no-pie";
    while (*arguments)
        argv[count++] = *arguments++;
    ok(run_argv(argv));
    return output;
}

#define run_to_file(...) ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), __VA_ARGS__))

Test(trail_builds, static_programs) {
    FOR_EACH_BUILD(build) {
        const char *path = build_as(build, "trail-older.c", build->pie ? "-static-pie" : "-static");

        ok(run(path));
        run_to_file(path);
        assert_count(calls_of(scratch("trail")), "serve", "step", 1);
    }
}

Test(trail_builds, clang_links_the_templates_of_libstdcxx) {
    static const struct {
        TrailBuild build;
        const char *standard;
    } cases[] = {
        {{.clang = true, .pie = true}, "-std=c++17"},
        {{.clang = true}, "-std=c++20"},
        {{.clang = true, .sites = true, .pie = true}, "-std=c++20"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        const char *path =
            build_as(&cases[i].build, "trail-library.cc", "-O0", "-g0", cases[i].standard);

        cr_assert_str_eq(run_to_file(path), "1.5 7 ab!");
        assert_count(calls_of(scratch("trail")), "", "main", 1);
    }
}

/* A clone's name has a suffix that depends on the compiler and the CPU. */
static void assert_one_call(const char *path, json_object *report, const char *name) {
    size_t found = 0;

    for (size_t i = 0; i < length_at(report, "/functions"); i++) {
        json_object *function = json_at(report, format("/functions/%zu", i));
        const char *seen = text_at(function, "/name"), *suffix = skip_prefix(seen, name);

        assert_lacks(seen, "@plt");
        if (!suffix || strstr(suffix, "resolver"))
            continue;
        found++;
        cr_assert_eq(int_at(function, "/calls"), 1, "%s: %s", path, seen);
        assert_contains(text_at(function, "/file"), "trail-indirect.c");
    }
    cr_assert_eq(found, 1, "%s: %zu functions like %s", path, found, name);
}

Test(trail_builds, functions_behind_stubs_have_their_own_names) {
    FOR_EACH_BUILD(build) {
        const char *library = build_as(&((TrailBuild){build->sites, build->clang, true}),
                                       "trail-indirect.c", "-DLIBRARY", "-shared", "-fPIC");
        const char *path = build_as(build, "trail-indirect.c", library);

        run_to_file(path);
        json_object *report = report_of(scratch("trail"));
        for (const char *const *name = ARGV("cloned", "chosen", "in_library"); *name; name++)
            assert_one_call(path, report, *name);
    }
}
