/* The pt engine on a CPU that has Intel PT. Everywhere else, the guest tests stand in for this. */
#include "tests/support/daemon.h"

SUITE(real_pt);

static void assert_known_calls(const char *recording) {
    json_object *report = report_of(recording);

    cr_assert_eq(int_at(function_in(report, "leaf"), "/calls"), 256);
    cr_assert_eq(int_at(function_in(report, "node"), "/calls"), 511);
}

Test(real_pt, records_a_known_program) {
    if (access("/sys/bus/event_source/devices/intel_pt", F_OK) < 0)
        cr_skip_test("this machine has no Intel PT");
    daemon_start(NULL);

    const char *const timings[] = {"low", "normal", "high"};
    for (size_t i = 0; i < ELEMENTSOF(timings); i++) {
        Child *target = target_start(ARGV(program("known-calls")));
        const char *session =
            attach(target, "--engine=pt", "--buffer=256K", "--timing", timings[i]);

        child_write_line(target, "go");
        assert_contains(child_read_line(target), "done");
        assert_known_calls(snapshot(session));
        ok(ptctl("stop", session));
    }
}

/* So that a failure on hardware points at the capture, and not at the test above. */
Test(real_pt, expects_what_an_emulated_cpu_gives) {
    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", scratch("run"), program("known-calls")));
    assert_known_calls(scratch("run/recording"));
}
