/* The check of includes in ./dev lint. */
#include "tests/support/support.h"

SUITE(include_order);

/* Checks a tree whose one file, in `folder`, includes `header`. */
static Result check(const char *folder, const char *header) {
    const char *file = format("%s/file.c", folder);

    ok(run("mkdir", "-p", scratch(folder)));
    write_text(scratch(file), format("#include <stdio.h>\n#include \"%s\"\n", header));
    return run("env", "-C", scratch("."), "awk", "-f", source_path("tools/include-order.awk"),
               source_path("tools/include-order.txt"), file);
}

static void assert_barred(const char *folder, const char *header, const char *problem) {
    Result result = check(folder, header);

    cr_assert_eq(result.status, 1, "%s may include %s", folder, header);
    assert_contains(result.out, format("%s/file.c:2: ", folder));
    assert_contains(result.out, problem);
}

Test(include_order, includes_may_run_down) {
    ok(check("client/export", "client/export/output.h"));
    ok(check("client/export", "client/report/profile.h"));
    ok(check("daemon", "daemon/base/log.h"));
    ok(check("daemon/engine", "daemon/engine/pt/pt.h"));
    ok(check("daemon/engine/pt", "daemon/engine/engine.h"));
    ok(check("daemon/helper", "common/symbols/image.h"));
}

Test(include_order, an_include_that_runs_up_or_sideways_fails) {
    assert_barred("client/timeline", "client/decode/pt/pt-decoder.h", "may not include");
    assert_barred("client/report", "client/export/output.h", "may not include");
    assert_barred("daemon/base", "daemon/restore.h", "may not include");
    assert_barred("daemon/helper", "daemon/base/log.h", "may not include");
    assert_barred("common", "common/symbols/image.h", "may not include");
    assert_barred("daemon/trigger", "daemon/group/group.h", "may not include");
    assert_barred("daemon/engine/pt", "daemon/engine/trail/trail.h", "may not include");
    assert_barred("daemon", "client/trace/trace.h", "may not include");
}

Test(include_order, a_folder_needs_a_place_in_the_order) {
    assert_barred("client/new", "common/macro.h", "client/new/ is not in");
    assert_barred("client/trace", "../decode/decoders.h", "../decode/ is not in");
}
