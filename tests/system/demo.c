/* The script behind ./dev demo. */
#include "tests/support/daemon.h"

SUITE(demo);

Test(demo, finds_the_servers_slow_path_and_writes_a_timeline) {
    daemon_start(NULL); /* Only to be skipped where this user may run none. */
    const char *shown = ok(run(source_path("tests/demo/run.sh"), build_path(""), scratch("out")));

    assert_contains(shown, "handle_request");
    assert_contains(shown, scratch("out/timeline.pftrace.gz"));
    cr_assert(function_in(report_of(scratch("out/recording")), "rebuild_catalog"));
    ok(run("gzip", "--test", scratch("out/timeline.pftrace.gz")));
}
