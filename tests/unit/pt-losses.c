/* How much of a real program's stream survives a loss. */
#include "client/decode/pt/pt-piece.h"
#include "tests/unit/pt-generated.h"

SUITE(pt_losses);

typedef struct Tally {
    size_t calls;
    size_t false_calls;
    size_t gaps;
} Tally;

static bool is_same_call(const FlowEvent *a, const FlowEvent *b) {
    return a->kind == FLOW_CALL && a->address == b->address && a->from == b->from;
}

/* A call is true if the whole trace has it at about that time. */
static Tally compare(const Collector *whole, const Collector *found) {
    enum { SLACK_NS = 700 };
    Tally tally = {0};

    ARRAY_FOREACH(event, &found->events) {
        tally.gaps += event->kind == FLOW_GAP || event->kind == FLOW_UNSEEN;
        if (event->kind != FLOW_CALL)
            continue;

        size_t i = ARRAY_COUNT_UP_TO(&whole->events, time_ns, event->time_ns + SLACK_NS);
        while (i > 0 && !is_same_call(&whole->events.items[i - 1], event) &&
               whole->events.items[i - 1].time_ns + SLACK_NS >= event->time_ns)
            i--;
        tally.calls++;
        tally.false_calls += i == 0 || !is_same_call(&whole->events.items[i - 1], event);
    }
    return tally;
}

static size_t calls_outside(const Collector *whole, const TraceThread *thread,
                            const char *library) {
    size_t count = 0;

    ARRAY_FOREACH(event, &whole->events)
        if (event->kind == FLOW_CALL)
            count += !strstr(address_space_find(thread->space, event->from, event->time_ns)->path,
                             library);
    return count;
}

Test(pt_losses, a_missing_library_costs_only_the_calls_inside_it) {
    const char *directory = scratch("stream");

    ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", directory, "--noretcomp", PERL));
    Trace *trace = open_generated(directory);
    Collector whole = collect_flow(trace, trace->threads.items, DECODER_AUTO);
    size_t expected = calls_outside(&whole, trace->threads.items, "libc.so");

    ARRAY_FOREACH(mapping, &trace->manifest.mappings)
        if (strstr(mapping->path, "libc.so"))
            unlink(format("%s/recording/%s", directory, mapping->image));

    trace = open_generated(directory);
    Collector rest = collect_flow(trace, trace->threads.items, DECODER_AUTO);
    Tally tally = compare(&whole, &rest);

    cr_assert_gt(tally.gaps, 1000);
    cr_assert_eq(tally.false_calls, 0);
    cr_assert(tally.calls <= expected && tally.calls >= expected - expected / 200,
              "%zu calls of %zu", tally.calls, expected);
    array_clear(&whole.events);
    array_clear(&rest.events);
}

static size_t next_tnt(Bytes stream, size_t from) {
    for (size_t at = pt_find_psb(stream, from) + PSB_BYTES, seen = 0;;) {
        Packet packet = packet_read(stream.data + at);

        if (packet.kind == PACKET_TNT && ++seen > from % 1000)
            return at;
        at += packet.size;
    }
}

Test(pt_losses, a_flipped_outcome_costs_a_few_calls) {
    enum { ROUNDS = 50, FEW = 20 };
    Trace *trace = generate("--noretcomp", "--limit=128K", PERL);
    TraceThread thread = trace->threads.items[0];
    Bytes packets = packets_of(&thread);
    uint8_t *copy = at_teardown(free, malloc(packets.size));
    Collector whole = collect_flow(trace, &thread, DECODER_AUTO);
    size_t all_calls = compare(&whole, &whole).calls, lost = 0, false_calls = 0, gaps = 0;
    unsigned short seed[3] = {1, 2, 3};

    set_packets(&thread, (Bytes){memcpy(copy, packets.data, packets.size), packets.size});
    for (int round = 0; round < ROUNDS; round++) {
        size_t at = next_tnt(packets_of(&thread), (size_t)nrand48(seed) % (packets.size / 2));

        copy[at] ^= 2;
        Collector rest = collect_flow(trace, &thread, DECODER_AUTO);
        copy[at] ^= 2;

        Tally tally = compare(&whole, &rest);
        lost += all_calls - MIN(all_calls, tally.calls - tally.false_calls);
        false_calls += tally.false_calls;
        gaps += tally.gaps > 0;
        array_clear(&rest.events);
    }
    array_clear(&whole.events);

    /* Some flips lead to the same place with the same packets, and nothing can tell. */
    cr_assert_gt(gaps, ROUNDS / 2);
    cr_assert_lt(lost, (size_t)ROUNDS * FEW, "%zu calls were lost", lost);
    cr_assert_lt(false_calls, ROUNDS / 2, "%zu calls were false", false_calls);
}

Test(pt_losses, a_psb_is_found_at_any_alignment_and_only_if_it_is_whole) {
    enum { SIZE = 64, DECOY_BYTES = PSB_BYTES - 1 };

    for (size_t psb = 0; psb + PSB_BYTES <= SIZE; psb++) {
        uint8_t bytes[SIZE] = {0};

        for (size_t i = 0; i < PSB_BYTES; i++)
            bytes[psb + i] = i % 2 ? 0x82 : 0x02;
        if (psb > DECOY_BYTES)
            memcpy(bytes + psb - DECOY_BYTES - 1, bytes + psb, DECOY_BYTES);

        for (size_t size = psb; size <= SIZE; size++)
            for (size_t from = 0; from <= psb + 1; from++)
                if (pt_find_psb((Bytes){bytes, size}, from) !=
                    (from <= psb && psb + PSB_BYTES <= size ? psb : size))
                    cr_assert_fail("a PSB at %zu of %zu bytes, from %zu", psb, size, from);
    }
}
