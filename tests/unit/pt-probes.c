/* The packets are those that the SDM and the kernel's uprobe code imply. None came from a CPU. */
#include "tests/unit/pt-fixture.h"

SUITE(pt_probes);

enum { SLOT = 0x7f0000001000 }; /* Where the kernel steps over an instruction. */

static void begin_with_probe(uint64_t address, uint64_t to_ns) {
    static ManifestProbe probe;

    probe = (ManifestProbe){"/shapes", address - SHAPES_BASE, 10, to_ns};
    probes = (ManifestProbes){&probe, 1};
    begin_stream();
    psb(100, OUTER);
}

static void return_to_outer(void) {
    tip(OUTER + 5);
    interrupt(OUTER + 5);
}

#define BACK_IN_OUTER "return outer, leave [interrupt]"

static void emulate_the_call(uint64_t fup) {
    begin_with_probe(OUTER, 0);
    interrupt(fup);
    enable(INNER);
    tnt("T");
    return_to_outer();
    assert_flow("resume outer, leave [probe], resume outer, call inner, " BACK_IN_OUTER);
}

Test(pt_probes, an_emulated_call_is_still_a_call) {
    emulate_the_call(OUTER);
}

Test(pt_probes, so_it_is_on_apollo_lake) {
    emulate_the_call(OUTER + 1);
}

static void step_over_the_nop(uint64_t fup) {
    begin_with_probe(INNER + 2, 0);
    tnt("N");
    tsc(200);
    interrupt(fup);
    enable(SLOT);
    interrupt(SLOT + 1);
    tsc(300);
    enable(INNER + 3);
    return_to_outer();
    assert_flow("resume outer, call inner, leave [probe], resume inner, " BACK_IN_OUTER);
    cr_assert(events.items[2].time_ns == 200 && events.items[3].time_ns == 300);
}

Test(pt_probes, an_instruction_that_runs_out_of_line_leaves_no_gap) {
    step_over_the_nop(INNER + 2);
}

Test(pt_probes, apollo_lake_gives_the_address_after_the_int3) {
    step_over_the_nop(INNER + 3);
}

Test(pt_probes, a_return_that_runs_out_of_line_is_still_a_return) {
    begin_with_probe(INNER + 3, 0);
    tnt("T");
    interrupt(INNER + 3);
    enable(SLOT);
    tip(OUTER + 5);
    interrupt(OUTER + 5); /* The trap that ends the step. */
    enable(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow("resume outer, call inner, leave [probe], resume inner, return outer, "
                "leave [probe], resume outer, leave [interrupt]");
}

Test(pt_probes, a_psb_during_the_step_changes_nothing) {
    begin_with_probe(INNER + 2, 0);
    tnt("N");
    interrupt(INNER + 2);
    enable(SLOT);
    psb(200, SLOT);
    interrupt(SLOT + 1);
    psb(300, 0);
    enable(INNER + 3);
    return_to_outer();
    assert_flow("resume outer, call inner, leave [probe], resume inner, " BACK_IN_OUTER);
}

Test(pt_probes, an_interrupt_just_before_the_int3_is_no_hit) {
    begin_with_probe(OUTER, 0);
    interrupt(OUTER);
    enable(OUTER);
    interrupt(OUTER);
    enable(INNER);
    interrupt(INNER);
    assert_flow("resume outer, leave [interrupt], resume outer, leave [probe], resume outer, "
                "call inner, leave [interrupt]");
}

Test(pt_probes, a_signal_handler_is_not_taken_for_the_instructions_target) {
    begin_with_probe(OUTER, 0);
    interrupt(OUTER);
    enable(TAIL);
    interrupt(TAIL);
    assert_flow("resume outer, leave [probe], resume tail, leave [interrupt]");
}

Test(pt_probes, a_return_out_of_the_filter_ends_the_call) {
    begin_with_probe(INNER + 3, 0);
    cr_assert_eq(ARRAY_PUSH(&trace->manifest.pt.filters, (AddressRange){INNER, TAIL}), 0);
    tnt("T");
    interrupt(INNER + 3);
    enable(INNER);
    interrupt(INNER);
    assert_flow(
        "resume outer, call inner, leave [probe], resume inner, "
        "return [outer frames unknown], leave [not traced], resume inner, leave [interrupt]");
}

Test(pt_probes, a_stream_may_end_at_a_probe) {
    begin_with_probe(INNER, 0);
    interrupt(INNER);
    assert_flow("resume outer, call inner, leave [probe]");
}

/* A #DB fault, with no change of code and nothing in the manifest. */
Test(pt_probes, a_hardware_breakpoint_is_an_interrupt) {
    begin_stream();
    psb(100, OUTER);
    interrupt(INNER);
    enable(INNER);
    tnt("T");
    return_to_outer();
    assert_flow("resume outer, call inner, leave [interrupt], resume inner, " BACK_IN_OUTER);
    cr_assert_eq(trace->slow_path_bytes, 0);
}

Test(pt_probes, the_code_is_itself_again_once_the_probe_is_gone) {
    begin_with_probe(OUTER, 50);
    tnt("T");
    return_to_outer();
    assert_flow("resume outer, call inner, " BACK_IN_OUTER);
}

Test(pt_probes, one_that_two_triggers_share_stays_when_one_is_disarmed) {
    static ManifestProbe both[2];

    both[0] = (ManifestProbe){"/shapes", OUTER - SHAPES_BASE, 10};
    both[1] = (ManifestProbe){"/shapes", OUTER - SHAPES_BASE, 20, 50};
    probes = (ManifestProbes){both, 2};
    begin_stream();
    psb(100, OUTER);
    interrupt(OUTER);
    enable(INNER);
    tnt("T");
    return_to_outer();
    assert_flow("resume outer, leave [probe], resume outer, call inner, " BACK_IN_OUTER);
}
