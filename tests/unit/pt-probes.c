/* The packets are those that the kernel's uprobe code should cause. None were taken from a CPU. */
#include "tests/unit/pt-fixture.h"

SUITE(pt_probes);

enum { SLOT = 0x7f0000001000 };

static void begin_with_probe(uint64_t address, uint64_t to_ns) {
    static ManifestProbe probe;

    probe = (ManifestProbe){"/shapes", address - SHAPES_BASE, 10, to_ns};
    probes = (ManifestProbes){&probe, 1};
    begin_stream();
    psb(100, OUTER);
}

Test(pt_probes, an_emulated_call_is_still_a_call) {
    begin_with_probe(OUTER, 0);
    disable(0);
    enable(INNER);
    tnt("T");
    tip(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow(
        "resume outer, leave [probe], resume outer, call inner, return outer, leave [interrupt]");
}

Test(pt_probes, an_instruction_that_runs_out_of_line_leaves_no_gap) {
    begin_with_probe(INNER + 2, 0);
    tnt("N");
    disable(0);
    enable(SLOT);
    interrupt(SLOT + 1);
    enable(INNER + 3);
    tip(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow(
        "resume outer, call inner, leave [probe], resume inner, return outer, leave [interrupt]");
}

Test(pt_probes, a_return_that_runs_out_of_line_is_still_a_return) {
    begin_with_probe(INNER + 3, 0);
    tnt("T");
    disable(0);
    enable(SLOT);
    tip(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow(
        "resume outer, call inner, leave [probe], resume inner, return outer, leave [interrupt]");
}

Test(pt_probes, the_code_is_itself_again_once_the_probe_is_gone) {
    begin_with_probe(OUTER, 50);
    tnt("T");
    tip(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow("resume outer, call inner, return outer, leave [interrupt]");
}
