#include "client/decode/pt/pt-config.h"
#include "client/decode/pt/pt-flow.h"
#include "tests/unit/pt-fixture.h"

TestSuite(pt_decoder, .init = begin_stream, .fini = support_teardown, .timeout = TEST_TIMEOUT_S);

/* From OUTER to the syscall: a direct call, an indirect one, and their compressed returns. */
static void run_to_syscall(void) {
    tnt("TT");
    tip(INNER);
    tnt("NT");
    disable(0);
}

#define TO_SYSCALL \
    "resume outer, call inner, return outer, call inner, return outer, leave [syscall]"

static const FlowEvent *first(FlowKind kind) {
    ARRAY_FOREACH(event, &events)
        if (event->kind == kind)
            return event;
    cr_assert_fail("no event of kind %d", kind);
    abort();
}

static void assert_times(const uint64_t *expected, size_t count) {
    cr_assert_eq(events.count, count);
    for (size_t i = 0; i < count; i++)
        cr_assert_eq(events.items[i].time_ns, expected[i], "event %zu is at %zu", i,
                     (size_t)events.items[i].time_ns);
}

#define ASSERT_TIMES(...) \
    assert_times((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void add_pause(uint64_t from_ns, uint64_t to_ns) {
    static ManifestGap pause = {GAP_PT_PAUSED, .cause = "paused for a snapshot"};

    pause.from_ns = from_ns;
    pause.to_ns = to_ns;
    cr_assert_eq(ARRAY_PUSH(&thread->gaps, &pause), 0);
}

/* Flow */

Test(pt_decoder, calls_and_syscalls_say_where_they_come_back) {
    psb(100, OUTER);
    run_to_syscall();
    assert_flow(TO_SYSCALL);
    cr_assert(events.items[1].address == INNER && events.items[1].from == OUTER + 5);
    cr_assert(events.items[3].address == INNER && events.items[3].from == OUTER + 7);
    cr_assert_eq(first(FLOW_LEAVE)->from, OUTER + 9);
}

Test(pt_decoder, follows_uncompressed_returns) {
    psb(100, INNER);
    tnt("T");
    tip(OUTER + 7);
    disable(0);
    assert_flow("resume inner, return outer, leave [syscall]");
}

Test(pt_decoder, an_outcome_is_no_return_where_the_cpu_compresses_none) {
    trace->manifest.pt.return_compression = false;
    psb(100, OUTER);
    tnt("T");
    tip(OUTER + 5);
    tip(INNER);
    tnt("NT");
    disable(0);
    assert_flow("resume outer, call inner, return outer, call inner, gap, leave [syscall]");
    assert_contains(first(FLOW_GAP)->cause, "does not fit the code");
}

Test(pt_decoder, follows_a_deferred_tip) {
    psb(100, OUTER);
    tnt("TTNT");
    tip(INNER);
    disable(0);
    assert_flow(TO_SYSCALL);
}

Test(pt_decoder, shows_only_jumps_that_leave_the_function) {
    psb(100, OUTER + 9);
    for (int cached = 0; cached < 2; cached++) {
        tnt("NN");
        tip(OUTER + 9);
    }
    tnt("NTT");
    interrupt(INNER + 3);
    assert_flow("resume outer, jump tail, jump outer, jump tail, jump outer, jump tail, "
                "jump inner, leave [interrupt]");
    cr_assert_eq(first(FLOW_JUMP)->from, OUTER + 11);
}

Test(pt_decoder, keeps_a_call_that_is_interrupted_at_its_target) {
    psb(100, OUTER);
    interrupt(INNER);
    enable(INNER);
    interrupt(INNER);
    assert_flow("resume outer, call inner, leave [interrupt], resume inner, leave [interrupt]");
    cr_assert_eq(first(FLOW_LEAVE)->from, INNER);
}

Test(pt_decoder, a_psb_in_the_flow_changes_nothing) {
    psb(100, OUTER);
    psb(200, INNER);
    tnt("T");
    tip(OUTER + 7);
    disable(0);
    psb(300, 0);
    assert_flow("resume outer, call inner, return outer, leave [syscall]");
}

Test(pt_decoder, an_aborted_transaction_is_a_jump) {
    psb(100, OUTER);
    put((struct pt_packet){ppt_mode, .payload.mode = {pt_mol_tsx, .bits.tsx.abrt = 1}});
    ip_packet(ppt_fup, INNER);
    tip(OUTER + 7);
    disable(0);
    assert_flow("resume outer, call inner, jump outer, leave [syscall]");
}

/* Filters */

static void filter_outer(void) {
    cr_assert_eq(ARRAY_PUSH(&trace->manifest.pt.filters, (AddressRange){OUTER, INNER}), 0);
}

Test(pt_decoder, names_a_call_out_of_the_filter) {
    filter_outer();
    psb(100, OUTER);
    disable(INNER);
    enable(OUTER + 5);
    interrupt(OUTER + 5);
    assert_flow("resume outer, call inner, leave [not traced], resume outer, leave [interrupt]");
}

Test(pt_decoder, finds_the_filter_exit_despite_erratum_skl014) {
    trace->manifest.host.cpu.model = 0x5e; /* Skylake */
    filter_outer();
    psb(100, OUTER);
    disable(0);
    assert_flow("resume outer, call inner, leave [not traced]");
    cr_assert_eq(first(FLOW_LEAVE)->from, OUTER + 5);
    cr_assert_eq(trace->slow_path_bytes, 0);
}

Test(pt_decoder, with_that_erratum_a_branch_inside_the_filter_is_no_exit) {
    trace->manifest.host.cpu.model = 0x5e;
    cr_assert_eq(ARRAY_PUSH(&trace->manifest.pt.filters, (AddressRange){OUTER, SPIN}), 0);
    psb(100, OUTER + 11);
    disable(0);
    assert_flow("resume outer, jump tail, leave [not traced]");
}

Test(pt_decoder, leaves_the_filter_by_every_kind_of_branch) {
    static const struct {
        uint64_t from, to;
        const char *flow;
    } exits[] = {
        {OUTER + 5, TAIL, "resume outer, call tail, leave [not traced]"},
        {OUTER + 11, TAIL, "resume outer, jump tail, leave [not traced]"},
        {OUTER + 18, SPIN, "resume outer, return spin, leave [not traced]"},
        {OUTER + 9, OUTER + 13, "resume outer, leave [not traced]"},
        {TAIL, INNER, "resume tail, jump inner, leave [not traced]"},
        {TAIL + 2, SPIN, "resume tail, jump spin, leave [not traced]"},
        {INNER + 2, INNER + 3, "resume inner, leave [not traced]"},
    };

    filter_outer();
    for (size_t i = 0; i < ELEMENTSOF(exits); i++) {
        size_t before = stream_so_far().size;

        psb(100, exits[i].from);
        disable(exits[i].to);
        cr_assert_str_eq(
            decode((Bytes){stream_so_far().data + before, stream_so_far().size - before}),
            exits[i].flow);
        cr_assert_eq(trace->slow_path_bytes, 0, "exit %zu", i);
    }
}

Test(pt_decoder, knows_the_errata_of_cpus_newer_than_libipt) {
    trace->manifest.host.cpu.model = 0xcf;
    struct pt_errata errata = pt_config_for(&trace->manifest, stream_so_far()).errata;
    cr_assert(errata.skz84 && errata.bdm70 && !errata.apl11);
}

/* Time */

Test(pt_decoder, cycles_time_each_packet) {
    trace->manifest.pt.cyc = true;
    psb(100, OUTER);
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 10});
    tnt("TT");
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 20});
    tip(INNER);
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 30});
    tnt("NT");
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 40});
    disable(0);
    assert_flow(TO_SYSCALL);
    ASSERT_TIMES(100, 100, 110, 130, 160, 200, END_NS);
    cr_assert_eq(pt_time_quality(&trace->manifest), TIME_MEASURED);
}

Test(pt_decoder, a_branch_does_not_take_the_time_of_the_tnt_after_it) {
    trace->manifest.pt.cyc = true;
    psb(100, INNER + 3);
    tip(OUTER + 9);
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 900});
    tnt("N");
    interrupt(TAIL);
    assert_flow("resume inner, return outer, jump tail, leave [interrupt]");
    ASSERT_TIMES(100, 100, 1000, 1000, END_NS);
}

Test(pt_decoder, mtc_packets_advance_time) {
    trace->manifest.pt.mtc = true;
    psb(100, INNER + 3);
    put((struct pt_packet){ppt_mtc, .payload.mtc.ctc = 11});
    put((struct pt_packet){ppt_mtc, .payload.mtc.ctc = 12});
    tip(OUTER + 9);
    assert_flow("resume inner, return outer");
    ASSERT_TIMES(100, 120, 120);

    trace->manifest.pt.tsc_art_numerator = 0;
    cr_assert_eq(pt_time_quality(&trace->manifest), TIME_COARSE);
}

Test(pt_decoder, restores_the_top_of_the_tsc_across_a_wrap) {
    uint64_t wrap = UINT64_C(3) << 56;

    trace->manifest.frozen_at.tsc = wrap + 1000;
    psb((UINT64_C(1) << 56) - 50, INNER + 3);
    tsc(70);
    tip(OUTER + 9);
    assert_flow("resume inner, return outer");
    ASSERT_TIMES(wrap - 50, wrap + 70, wrap + 70);
}

Test(pt_decoder, time_never_goes_back) {
    psb(500, INNER + 3);
    tsc(400);
    tip(OUTER + 9);
    assert_flow("resume inner, return outer");
    ASSERT_TIMES(500, 500, 500);
}

Test(pt_decoder, counts_events_where_there_is_no_time) {
    uint64_t ns;

    trace->manifest.pt.tsc = false;
    psb(0, OUTER);
    run_to_syscall();
    assert_flow(TO_SYSCALL);
    ASSERT_TIMES(1, 2, 3, 4, 5, 6, 7);
    cr_assert_eq(pt_time_quality(&trace->manifest), TIME_NONE);
    cr_assert_eq(pt_first_time(trace, set_packets(&(TraceThread){0}, stream_so_far()), &ns),
                 -ENODATA);
}

Test(pt_decoder, starts_at_the_first_psb_of_a_ring) {
    uint64_t ns;

    put_bytes("\0\0\0\x37\xff\x02\x82", 7); /* a packet's tail that looks like more PSB */
    psb(700, OUTER);
    run_to_syscall();
    assert_flow(TO_SYSCALL);
    cr_assert_eq(pt_first_time(trace, set_packets(&(TraceThread){0}, stream_so_far()), &ns), 0);
    cr_assert_eq(ns, 700);
}

Test(pt_decoder, reads_the_code_that_was_mapped_at_the_time) {
    psb(100, OUTER + REPLACED_SHIFT);
    run_to_syscall();
    tsc(REPLACED_NS + 1);
    enable(OUTER + REPLACED_SHIFT);
    tnt("T");
    tip(OUTER + 9);
    assert_flow(TO_SYSCALL ", resume inner, return outer");
}

/* Pauses */

static void make_three_syscalls(void) {
    psb(100, OUTER + 7);
    disable(0);
    for (uint64_t time = 1000; time <= 2000; time += 1000) {
        tsc(time);
        enable(OUTER + 9);
        tnt("TT");
        tip(OUTER + 7);
        disable(0);
    }
}

#define FIRST_SYSCALL "resume outer, leave [syscall], "
#define NEXT_SYSCALL "resume outer, call inner, return outer, leave [syscall]"

Test(pt_decoder, marks_a_pause_once) {
    add_pause(400, 1010);
    make_three_syscalls();
    assert_flow(FIRST_SYSCALL "gap, " NEXT_SYSCALL ", " NEXT_SYSCALL);
    cr_assert_eq(first(FLOW_GAP)->time_ns, 400);
    cr_assert_str_eq(first(FLOW_GAP)->cause, "paused for a snapshot");
}

Test(pt_decoder, marks_a_pause_after_the_last_packet) {
    add_pause(3000, 4000);
    make_three_syscalls();
    assert_flow(FIRST_SYSCALL NEXT_SYSCALL ", " NEXT_SYSCALL ", gap");
}

Test(pt_decoder, a_pause_older_than_the_ring_is_no_gap) {
    add_pause(10, 20);
    make_three_syscalls();
    assert_lacks(decode(stream_so_far()), "gap");
}

Test(pt_decoder, a_pause_slept_through_is_no_gap) {
    add_pause(400, 600);
    cr_assert_eq(ARRAY_PUSH(&thread->off_cpu, (OffCpu){200, 900}), 0);
    make_three_syscalls();
    assert_lacks(decode(stream_so_far()), "gap");
}

/* Losses and damage */

Test(pt_decoder, goes_on_after_an_overflow) {
    psb(100, OUTER);
    tnt("T");
    put((struct pt_packet){ppt_ovf});
    ip_packet(ppt_fup, OUTER + 9);
    tnt("T");
    put((struct pt_packet){ppt_ovf});
    enable(OUTER);
    run_to_syscall();
    assert_flow("resume outer, call inner, gap, resume outer, gap, " TO_SYSCALL);
    assert_contains(first(FLOW_GAP)->cause, "overflow");
}

static void assert_recovers_from(FlowKind gap, const char *before, const char *cause) {
    psb(200, OUTER);
    run_to_syscall();
    assert_flow(format("%s, %s, " TO_SYSCALL, before, gap == FLOW_GAP ? "gap" : "unseen"));
    assert_contains(first(gap)->cause, cause);
}

#define assert_recovers(before, cause) assert_recovers_from(FLOW_GAP, before, cause)

Test(pt_decoder, names_missing_code_and_keeps_the_call_into_it) {
    psb(100, OUTER + 5);
    tip(ANONYMOUS);
    tnt("TT");
    decode(stream_so_far());
    assert_recovers_from(FLOW_UNSEEN,
                         format("resume outer, call %s", first(FLOW_CALL)->symbol->name),
                         "//anon is missing: it was not saved");
    cr_assert_eq(first(FLOW_CALL)->address, ANONYMOUS);
    cr_assert_eq(first(FLOW_UNSEEN)->address, ANONYMOUS);
}

Test(pt_decoder, does_not_skip_a_psb_right_after_unknown_code) {
    psb(100, 0);
    enable(0x1234);
    decode(stream_so_far());
    assert_recovers_from(FLOW_UNSEEN, format("resume %s", first(FLOW_RESUME)->symbol->name),
                         "every known mapping");
}

Test(pt_decoder, names_a_bad_packet) {
    psb(100, OUTER);
    tnt("T");
    put_bytes("\x02\xff", 2);
    assert_recovers("resume outer, call inner", "damaged");
}

Test(pt_decoder, goes_on_at_the_address_that_did_not_fit_the_code) {
    psb(100, INNER);
    tip(OUTER);
    run_to_syscall();
    assert_flow("resume inner, gap, " TO_SYSCALL);
    assert_contains(first(FLOW_GAP)->cause, "does not fit the code");
}

Test(pt_decoder, takes_back_the_calls_that_a_wrong_outcome_led_to) {
    psb(100, INNER + 3);
    tip(OUTER + 9);
    tnt("T"); /* In truth not taken, on the way to the jump in tail(). */
    tip(OUTER + 7);
    disable(0);
    assert_flow("resume inner, return outer, gap, resume outer, leave [syscall]");
}

Test(pt_decoder, goes_on_where_missing_code_returns_and_keeps_the_time) {
    trace->manifest.pt.cyc = trace->manifest.pt.mtc = true;
    psb(100, OUTER + 5);
    tip(ANONYMOUS);
    tnt("TNT");
    tip(ANONYMOUS + 8);
    put((struct pt_packet){ppt_mtc, .payload.mtc.ctc = 15});
    put((struct pt_packet){ppt_cyc, .payload.cyc.value = 57});
    tip(OUTER + 7);
    put((struct pt_packet){ppt_mtc, .payload.mtc.ctc = 16});
    disable(0);
    assert_contains(decode(stream_so_far()), "unseen, resume outer, leave [syscall]");
    ASSERT_TIMES(100, 100, 100, 157, 160, END_NS);
}

Test(pt_decoder, missing_code_that_never_returns_lasts_as_long_as_its_packets) {
    psb(100, OUTER + 5);
    tip(ANONYMOUS);
    tsc(300);
    tnt("TNT");
    assert_contains(decode(stream_so_far()), "unseen");
    ASSERT_TIMES(100, 100, 100, 300);

    tsc(400);
    disable(0);
    assert_contains(decode(stream_so_far()), "unseen, leave [syscall]");
    ASSERT_TIMES(100, 100, 100, 400, END_NS);
}

Test(pt_decoder, a_last_mismatch_does_not_last_until_the_end_of_the_recording) {
    psb(100, INNER + 3);
    tnt("N");
    tsc(300);
    tnt("TT");
    assert_flow("resume inner, gap");
    ASSERT_TIMES(100, 100, 300);
}

Test(pt_decoder, does_not_go_on_at_a_tip_that_may_have_been_deferred) {
    psb(100, ANONYMOUS);
    tnt("TTTTTT");
    tip(INNER);
    tnt("NT");
    tip(OUTER);
    run_to_syscall();
    assert_contains(decode(stream_so_far()), "unseen, " TO_SYSCALL);
}

Test(pt_decoder, marks_where_one_piece_does_not_lead_to_the_next) {
    psb(100, OUTER);
    psb(200, 0);
    enable(OUTER);
    run_to_syscall();
    assert_flow("resume outer, call inner, gap, " TO_SYSCALL);
    assert_contains(first(FLOW_GAP)->cause, "breaks off");
}

Test(pt_decoder, a_timestamp_from_the_future_spoils_only_its_own_piece) {
    psb(100, OUTER + 7);
    tsc(900000);
    disable(0);
    psb(200, 0);
    tsc(300);
    enable(INNER);
    decode(stream_so_far());
    ASSERT_TIMES(100, 200, 300, 300);
}

Test(pt_decoder, passes_on_a_piece_with_too_many_events_to_hold) {
    enum { ROUNDS = PIECE_MAX_EVENTS / 40 };

    psb(100, BUSY);
    for (int i = 0; i < ROUNDS; i++)
        put((struct pt_packet){ppt_tnt_64, .payload.tnt = {47, (UINT64_C(1) << 47) - 1}});
    decode(stream_so_far());
    cr_assert_geq(events.count, (size_t)ROUNDS * 47);
    cr_assert_gt(trace->slow_path_bytes, 0);
}

Test(pt_decoder, leaves_nothing_ordinary_to_libipt) {
    psb(100, OUTER);
    run_to_syscall();
    enable(OUTER + 9);
    tnt("N");
    interrupt(TAIL);
    decode(stream_so_far());
    cr_assert_eq(trace->slow_path_bytes, 0);
}

Test(pt_decoder, a_stray_fup_before_tracing_begins_is_ignored) {
    psb(100, INNER);
    tsc(150);
    enable(OUTER);
    run_to_syscall();
    assert_flow(TO_SYSCALL);
    cr_assert_eq(trace->slow_path_bytes, 0);
}

Test(pt_decoder, a_change_of_frequency_does_not_delay_the_branch_before_it) {
    psb(100, INNER + 3);
    tip(OUTER + 13);
    tsc(200);
    put((struct pt_packet){ppt_cbr, .payload.cbr.ratio = 2});
    interrupt(INNER);
    assert_flow("resume inner, return outer, call inner, leave [interrupt]");
    ASSERT_TIMES(100, 100, 200, 200, END_NS);
    cr_assert_eq(trace->slow_path_bytes, 0);
}

Test(pt_decoder, another_mode_does_not_spoil_later_decoding) {
    psb(100, 0);
    put((struct pt_packet){ppt_mode, .payload.mode.leaf = pt_mol_exec});
    enable(OUTER);
    tnt("TT");
    assert_recovers("resume outer", "not 64-bit");
}

Test(pt_decoder, an_error_just_after_a_psb_repeats_nothing) {
    psb(50, 0);
    psb(100, 0);
    enable(OUTER);
    tip(OUTER);
    run_to_syscall();
    assert_flow("resume outer, gap, " TO_SYSCALL);
}

Test(pt_decoder, leaves_an_endless_loop) {
    psb(100, SPIN);
    tnt("T");
    assert_recovers("resume spin", "does not fit the code");
}

Test(pt_decoder, padding_is_nothing_but_packets_without_a_psb_are_a_gap) {
    assert_flow("");
    put_bytes("\0\0\0\0", 4);
    assert_flow("");
    run_to_syscall();
    assert_flow("gap");
    assert_contains(first(FLOW_GAP)->cause, "no PSB");
}

static void put_rounds(int count) {
    for (int round = 1; round <= count; round++) {
        psb(100 * round, 0);
        enable(OUTER);
        run_to_syscall();
    }
}

Test(pt_decoder, a_stream_cut_anywhere_gives_the_start_of_the_whole) {
    put_rounds(3);
    const char *whole = decode(stream_so_far());

    for (Bytes cut = stream_so_far(); cut.size >= PSB_BYTES; cut.size--) {
        const char *part = decode(cut);
        cr_assert(skip_prefix(whole, part), "%zu bytes give %s", cut.size, part);
    }
}

Test(pt_decoder, random_damage_spares_what_follows) {
    unsigned short seed[3] = {1, 2, 3};
    size_t n_with_gaps = 0;

    put_rounds(4);
    size_t damageable = stream_so_far().size;
    put_rounds(2);

    for (int attempt = 0; attempt < 1000; attempt++) {
        Bytes stream = stream_so_far();
        _cleanup_free_ uint8_t *copy = malloc(stream.size);

        memcpy(copy, stream.data, stream.size);
        for (int i = 0; i < 3; i++)
            copy[nrand48(seed) % damageable] = nrand48(seed);

        const char *flow = decode((Bytes){copy, stream.size});
        size_t tail = strlen(TO_SYSCALL);
        cr_assert(strlen(flow) >= tail && streq(flow + strlen(flow) - tail, TO_SYSCALL),
                  "attempt %d gives %s", attempt, flow);
        n_with_gaps += strstr(flow, "gap") != NULL;
    }
    cr_assert_gt(n_with_gaps, 0);
}

static int refuse(_unused_ FlowSink *sink, _unused_ const FlowEvent *batch, _unused_ size_t count,
                  Error *error) {
    return error_set(error, -ENOSPC, "full");
}

Test(pt_decoder, passes_on_the_failure_of_the_sink) {
    TraceThread copy = *thread;
    Error error;

    put_rounds(FLOW_BATCH_EVENTS / 2);
    set_packets(&copy, stream_so_far());
    cr_assert_eq(pt_decode_thread(trace, &copy, &(FlowSink){refuse}, &error), -ENOSPC);
    cr_assert_str_eq(error.text, "full");
}
