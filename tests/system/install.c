/* What `meson install` lays out, and what systemd makes of the units. */
#include "tests/support/trail.h"

SUITE(install);

#define UNIT_DIRECTORY "lib/systemd/system"

/* Installs this build below a DESTDIR, and returns where the prefix ended up. */
static const char *stage(void) {
    const char *options = ok(run("meson", "introspect", "--buildoptions", build_path("")));
    json_object *all = json_at(parse_json(format("{\"all\": %s}", options)), "/all");

    ok(run("meson", "install", "-C", build_path(""), "--no-rebuild", "--destdir",
           scratch("stage")));
    return format("%s%s", scratch("stage"), text_at(json_find(all, "name", "prefix"), "/value"));
}

Test(install, lays_out_a_sound_and_hardened_service) {
    const char *prefix = stage();
    const char *service = format("%s/" UNIT_DIRECTORY "/pttraced.service", prefix);
    const char *root = format("--root=%s", scratch("stage"));

    ok(run(format("%s/bin/ptctl", prefix), "--help"));
    ok(run(format("%s/bin/pttraced", prefix), "--help"));
    assert_refused(run(format("%s/share/pttrace/upload-page.sh", prefix)), 1, "usage");
    cr_assert_eq(access(format("%s/share/pttrace/page-link.tmpl", prefix), R_OK), 0);

    /* For ExecReload=. */
    ok(run("install", "-D", "/bin/true", scratch("stage/usr/bin/kill")));

    ok(run("install", "-D", "/bin/sh", scratch("stage/bin/sh"))); /* For ExecReload=. */

    /* Within the stage, this also checks that ExecStart= names what was installed. */
    Result verdict = run("systemd-analyze", "verify", root, "--recursive-errors=no", "--man=no",
                         service, format("%s/" UNIT_DIRECTORY "/pttraced.socket", prefix),
                         format("%s/" UNIT_DIRECTORY "/pttrace-snapshot@.service", prefix));
    ok(verdict);
    assert_lacks(verdict.err, "pttrace");

    /* Exposure runs from 0 to 100; a service that runs as root without hardening has 96. */
    ok(run("systemd-analyze", "security", "--offline=true", "--threshold=30", service));

    const char *receiver = format("%s/" UNIT_DIRECTORY "/pttrace-alerts.service", prefix);
    verdict = run("systemd-analyze", "verify", root, "--recursive-errors=no", "--man=no", receiver);
    ok(verdict);
    assert_lacks(verdict.err, "pttrace");
    ok(run("systemd-analyze", "security", "--offline=true", "--threshold=15", receiver));
}

Test(install, stays_inside_any_prefix) {
    const char *prefix = scratch("an odd prefix");

    ok(run("meson", "setup", "--prefix", prefix, scratch("build"), source_path("")));

    json_object *plan = parse_json(ok(run("meson", "introspect", "--installed", scratch("build"))));
    cr_assert_geq(json_object_object_length(plan), 6);
    json_object_object_foreach(plan, source, destination) {
        const char *path = json_object_get_string(destination);

        cr_assert_eq(strstr(path, prefix), path, "%s would go to %s", source, path);
    }
    assert_contains(read_text(scratch("build/systemd/pttraced.service")),
                    format("ExecStart=\"%s/bin/pttraced\"", prefix));
}

Test(install, pkg_config_serves_from_any_prefix) {
    const char *prefix = scratch("an odd prefix"), *build = scratch("build");

    ok(run("meson", "setup", "--prefix", prefix, "--libdir=lib", build, source_path("")));
    ok(run("meson", "compile", "-C", build, "pttrail:shared_library", "pttrail-archive",
           "pttrail-hooks"));
    ok(run("meson", "install", "-C", build, "--no-rebuild", "--tags=libpttrail"));
    ok(run("rm", "-r", build));

    for (const char *const *compiler = ARGV("gcc", "clang"); *compiler; compiler++) {
        ok(run(source_path("tests/programs/with-pttrail.sh"), format("%s/lib/pkgconfig", prefix),
               "--sites", *compiler, source_path("tests/programs/trail-scenes.c"), "-o",
               scratch("scenes")));
        ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), scratch("scenes"), "work=1"));
        assert_count(calls_of(scratch("trail")), "step", "leaf", 1);
    }
    for (const char *const *linking = ARGV("-pie", "-static"); *linking; linking++) {
        ok(run(source_path("tests/programs/with-pttrail.sh"), format("%s/lib/pkgconfig", prefix),
               "cc", *linking, source_path("tests/programs/trail-scenes.c"), "-o",
               scratch("scenes")));
        ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), scratch("scenes"), "work=1"));
        assert_outline(calls_of(scratch("trail")), "work(step(leaf))");
    }
}

Test(install, the_daemon_links_no_parser) {
    const char *imports = ok(run("nm", product("pttraced")));

    assert_contains(ok(run("nm", product("pttrace-worker"))), " elf_begin");
    for (const char *const *name =
             ARGV(" elf_", " gelf_", " dwarf_", " dwfl_", " Zydis", "demangle", " pt_blk_");
         *name; name++)
        cr_assert_null(strstr(imports, *name), "%s", *name);
}
