/* The script behind ./dev demo. */
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"

SUITE(demo);

Test(demo, catches_the_slow_request_shows_its_cause_and_writes_a_timeline) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    const char *shown = ok(run(source_path("tests/demo/run.sh"), build_path(""), scratch("out")));

    const char *with_trail = strstr(shown, "2. The same server");
    cr_assert_not_null(with_trail, "%s", shown);

    const char *unmodified = format("%.*s", (int)(with_trail - shown), shown);
    assert_contains(unmodified, "stalled for");
    assert_contains(unmodified, "rebuild_catalog");
    assert_contains(with_trail, "rebuild_catalog");
    assert_contains(shown, scratch("out/timeline.pftrace.gz"));

    json_object *report = report_of(scratch("out/recording"));
    assert_contains(text_at(report, "/reason"), "over 200 ms");
    cr_assert_str_eq(text_at(report, "/engines/0/name"), "trail");
    cr_assert_geq(int_at(function_in(report, "handle_request"), "/calls"), 600);
    cr_assert_eq(int_at(function_in(report, "rebuild_catalog"), "/calls"), 1);
    cr_assert_null(function_in(report, "compare_products"));
    assert_contains(read_text(scratch("out/timeline.svg")), ">rebuild_catalog ");
    assert_contains(read_text(scratch("out/timeline.svg")), ">trigger: handle_request");
    ok(run("gzip", "--test", scratch("out/timeline.pftrace.gz")));
    assert_perfetto_agrees_with_report(scratch("out/recording"));
}
