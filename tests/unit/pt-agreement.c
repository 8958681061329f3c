/* The two decoders against each other, on ptgen's streams of real programs, whole and damaged. */
#include "client/decode/pt/pt-packet.h"
#include "client/decode/pt/pt-piece.h"
#include "tests/unit/pt-generated.h"

SUITE(pt_agreement);

static void set_jobs(Trace *trace, uint32_t jobs) {
    decoder_cache_clear(&trace->decoder_cache);
    trace->options.jobs = jobs;
}

static void assert_same(const Collector *expected, Collector found, const char *what) {
    for (size_t i = 0; i < MIN(found.events.count, expected->events.count); i++) {
        const FlowEvent *a = &expected->events.items[i], *b = &found.events.items[i];

        if (!flow_events_equal(a, b))
            cr_assert_fail(
                "%s: event %zu is kind %d to %#lx at %lu, but by libipt %d to %#lx at %lu", what, i,
                b->kind, b->address, b->time_ns, a->kind, a->address, a->time_ns);
    }
    if (found.events.count != expected->events.count)
        cr_assert_fail("%s: %zu events for %zu", what, found.events.count, expected->events.count);
    array_clear(&found.events);
}

/* Returns the share of the bytes that the fast path decoded. */
static double assert_agreement(Trace *trace) {
    double slow = 0, all = 0;

    ARRAY_FOREACH(thread, &trace->threads) {
        set_jobs(trace, 1);
        Collector expected = collect_flow(trace, thread, DECODER_LIBIPT);

        cr_assert_gt(expected.events.count, 100);
        for (uint32_t jobs = 1; jobs <= 5; jobs += 2) {
            set_jobs(trace, jobs);
            assert_same(&expected, collect_flow(trace, thread, DECODER_AUTO),
                        format("%u jobs", jobs));
        }
        slow += (double)trace->slow_path_bytes;
        all += (double)packets_of(thread).size;
        assert_same(&expected, collect_flow(trace, thread, DECODER_LIBIPT), "libipt with 5 jobs");
        array_clear(&expected.events);
    }
    return 1 - slow / all;
}

Test(pt_agreement, with_each_timing_and_kind_of_return) {
    static const char *const timings[] = {"none", "tsc", "mtc", "cyc"};

    for (size_t i = 0; i < ELEMENTSOF(timings); i++) {
        cr_assert_gt(
            assert_agreement(generate("--limit=128K", "--timing", timings[i], ODDITIES, PERL)),
            0.9);
        cr_assert_gt(
            assert_agreement(generate("--limit=128K", "--timing", timings[i], "--noretcomp", JQ)),
            0.9);
    }
}

Test(pt_agreement, with_each_mtc_period) {
    for (int period = 0; period <= 12; period += 3)
        cr_assert_gt(
            assert_agreement(generate("--limit=128K", format("--mtc-period=%d", period),
                                      "--interrupts=5000", "--tsc=0x1ffffffffff0000", PERL)),
            0.9);
}

Test(pt_agreement, with_threads_signals_overflows_and_changing_code) {
    const char *branches = program("branches");

    assert_agreement(generate(ODDITIES, branches, "threads"));
    assert_agreement(generate(ODDITIES, branches, "signals"));
    assert_agreement(generate("--overflows=50000", ODDITIES, PERL));
    assert_agreement(generate("--psb-period=0", branches, "plugins",
                              program("libbranches-direct.so"), program("libbranches-detour.so")));
}

static void damage(uint8_t *bytes, size_t size, unsigned short seed[3]) {
    size_t at = (size_t)nrand48(seed) % (size - 8);

    switch (nrand48(seed) % 4) {
    case 0:
        bytes[at] = (uint8_t)nrand48(seed);
        break;
    case 1:
        memmove(bytes + at, bytes + at + 1 + nrand48(seed) % 7, size - at - 8);
        break;
    default:
        bytes[at] ^= 1 << nrand48(seed) % 8;
    }
}

static void assert_agreement_under_damage(Trace *trace) {
    enum { WINDOW = 36 * 1024, BLOWS = 12 };
    const char *more_rounds = getenv("PTTRACE_DAMAGE_ROUNDS");
    long rounds = more_rounds ? strtol(more_rounds, NULL, 10) : 40;
    TraceThread thread = trace->threads.items[0];
    Bytes whole = packets_of(&thread);
    unsigned short seed[3] = {7, 8, 9};
    uint8_t window[WINDOW];
    size_t survived = 0;

    set_packets(&thread, (Bytes){window, WINDOW});
    set_jobs(trace, 3);
    for (long round = 0; round < rounds; round++) {
        memcpy(window, whole.data + (size_t)nrand48(seed) % (whole.size - WINDOW), WINDOW);
        for (int i = 0; i < BLOWS; i++)
            damage(window, WINDOW, seed);

        Collector expected = collect_flow(trace, &thread, DECODER_LIBIPT);
        assert_same(&expected, collect_flow(trace, &thread, DECODER_AUTO),
                    format("round %ld", round));
        array_clear(&expected.events);
        survived += WINDOW - trace->slow_path_bytes;
    }
    cr_assert(survived > 0 && survived < (size_t)rounds * WINDOW);
}

static void assert_same_bytes(Bytes a, Bytes b) {
    cr_assert(a.size == b.size && memcmp(a.data, b.data, a.size) == 0);
}

/* Or a failure under damage could not be repeated. */
Test(pt_agreement, a_program_gives_the_same_stream_in_each_run) {
    Bytes perl = packets_of(generate("--limit=128K", ODDITIES, PERL)->threads.items);
    Bytes jq = packets_of(generate("--limit=128K", ODDITIES, JQ)->threads.items);

    setenv("MALLOC_PERTURB_", "77", true); /* Meson picks a value at random. */
    assert_same_bytes(packets_of(generate("--limit=128K", ODDITIES, PERL)->threads.items), perl);
    assert_same_bytes(packets_of(generate("--limit=128K", ODDITIES, JQ)->threads.items), jq);
}

Test(pt_agreement, under_random_damage) {
    assert_agreement_under_damage(
        generate("--limit=256K", "--psb-period=0", "--interrupts=9000", JQ));
    assert_agreement_under_damage(generate("--limit=128K", "--timing=mtc", ODDITIES, PERL));
    assert_agreement_under_damage(
        generate("--limit=256K", "--noretcomp", "--mtc-period=9", ODDITIES, PERL));
}

/* The program's own code, and then ranges that begin and end anywhere in it. */
Test(pt_agreement, awkward_streams_take_the_fast_path_with_a_filter_or_without) {
    Trace *whole = generate("--limit=256K", "--awkward", "--timing=mtc", "--noretcomp", PERL);
    const ManifestMapping *own = NULL;
    unsigned short seed[3] = {1, 2, 3};

    cr_assert_geq(assert_agreement(whole), 0.99);
    ARRAY_FOREACH(mapping, &whole->manifest.mappings)
        own = strstr(mapping->path, "bin/perl") ? mapping : own;
    cr_assert(own);

    for (uint64_t cut = 0, round = 0; round < 4; round++) {
        const char *filter = format("--filter=%#lx-%#lx", own->start + cut, own->end - cut);
        Trace *part = generate("--limit=256K", "--awkward", "--psb-period=0", filter, "--timing",
                               round % 2 ? "cyc" : "mtc", round >= 2 ? "--skylake" : "--seed=1",
                               "--noretcomp", PERL);

        cr_assert_geq(assert_agreement(part), 0.99, "%s", filter);
        if (round >= 2)
            assert_agreement_under_damage(part);
        cut = (uint64_t)nrand48(seed) % ((own->end - own->start) / 3);
    }
}

/* Each decoding leaves libipt's cache of blocks in another state. */
Test(pt_agreement, where_a_tip_has_lost_its_address) {
    enum { TIP_WITHOUT_ADDRESS = 0x0d, EVERY = 101 };
    Trace *trace = generate("--limit=128K", "--psb-period=0", JQ);
    TraceThread *thread = &trace->threads.items[0];
    uint8_t *bytes = at_teardown(free, calloc(1, packets_of(thread).size + PSB_BYTES));
    size_t tips = 0;

    memcpy(bytes, packets_of(thread).data, packets_of(thread).size);
    for (size_t at = 0, size; at < packets_of(thread).size; at += size) {
        Packet packet = packet_read(bytes + at);

        size = packet.kind == PACKET_UNKNOWN ? PSB_BYTES : packet.size;
        if (packet.kind == PACKET_TIP && ++tips % EVERY == 0) {
            memset(bytes + at, 0, size);
            bytes[at] = TIP_WITHOUT_ADDRESS;
        }
    }
    cr_assert_gt(tips, 10 * EVERY);

    TraceThread damaged = *thread;
    set_packets(&damaged, (Bytes){bytes, packets_of(thread).size});
    Collector expected = collect_flow(trace, &damaged, DECODER_LIBIPT);
    for (uint32_t jobs = 1; jobs <= 5; jobs++) {
        set_jobs(trace, jobs);
        assert_same(&expected, collect_flow(trace, &damaged, DECODER_AUTO),
                    format("%u jobs", jobs));
    }
    array_clear(&expected.events);
}

/* A full ring is the end of its stream, begun at any byte. */
Test(pt_agreement, a_stream_begun_at_every_offset_gives_the_same_from_its_first_psb) {
    Trace *trace = generate("--limit=7K", "--psb-period=0", JQ);
    TraceThread thread = trace->threads.items[0];
    Bytes whole = packets_of(&thread);
    size_t n_psbs = 0;

    for (size_t from = 0, psb; (psb = pt_find_psb(whole, from)) < whole.size; n_psbs++) {
        set_packets(&thread, (Bytes){whole.data + psb, whole.size - psb});
        Collector expected = collect_flow(trace, &thread, DECODER_LIBIPT);

        for (; from <= psb; from++) {
            set_packets(&thread, (Bytes){whole.data + from, whole.size - from});
            assert_same(&expected, collect_flow(trace, &thread, DECODER_AUTO), "a later start");
        }
        array_clear(&expected.events);
    }
    cr_assert_geq(n_psbs, 3);
}
