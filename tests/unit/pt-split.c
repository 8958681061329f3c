/* The ways into a turn that ptgen, which traces only user code on a flawless CPU, never takes. */
#include "client/source/pt-split.h"
#include "tests/support/support.h"

SUITE(pt_split);

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSBEND "\x02\x23"
#define TSC(low_byte) "\x19" low_byte "\0\0\0\0\0\0"
#define MODE_64 "\x99\x01"
#define IN_KERNEL(low_byte) low_byte "\0\0\x81\xff\xff\xff\xff"
#define FUP_FULL "\xdd"
#define ENABLE_FULL "\xd1"
#define TIP_16 "\x2d"
#define DISABLE "\x01"
#define TNT "\x06"
#define BYTES(text) ((Bytes){(const uint8_t *)(text), sizeof(text) - 1})

/* The second thread's turn begins at the time 0x20. */
static void assert_split(Bytes stream, Bytes first, Bytes second) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Share shares[2] = {0};
    Turn turns[] = {{0, 0, &shares[0]}, {0x20, 0x20, &shares[1]}};
    Schedule schedule = {{turns, ELEMENTSOF(turns)}};
    const Bytes expected[] = {first, second};

    cr_assert_eq(trace_new(&trace), 0);
    trace->manifest.tsc.mult = 1;
    cr_assert_eq(pt_split(&trace->manifest, &schedule, stream), 0);

    for (size_t i = 0; i < ELEMENTSOF(shares); i++) {
        Bytes joined;

        cr_assert_eq(share_join(&shares[i], trace, &joined, &(uint64_t){0}, &(Error){0}), 0);
        cr_assert_eq(joined.size, expected[i].size, "thread %zu has %zu bytes", i, joined.size);
        cr_assert(joined.size == 0 || memcmp(joined.data, expected[i].data, joined.size) == 0);
        share_clear(&shares[i]);
    }
}

Test(pt_split, threads_change_at_a_branch_in_the_kernel) {
#define BEFORE PSB TSC("\x10") PSBEND ENABLE_FULL IN_KERNEL("\x01") TNT TSC("\x30")
    assert_split(BYTES(BEFORE TIP_16 "\x02\0" TNT), BYTES(BEFORE DISABLE),
                 BYTES(PSB TSC("\x30") PSBEND MODE_64 ENABLE_FULL IN_KERNEL("\x02") TNT));
}

Test(pt_split, a_psb_that_runs_ahead_of_enabling_enables_nothing) {
#define EARLY PSB TSC("\x10") FUP_FULL IN_KERNEL("\x01") PSBEND ENABLE_FULL IN_KERNEL("\x01") TNT
    assert_split(BYTES(EARLY), BYTES(EARLY), BYTES(""));
}
