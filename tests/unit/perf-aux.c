/* Joining perf's snapshots of one ring. */
#include "client/source/perf-aux.h"
#include "client/decode/pt/pt-piece.h"
#include "tests/support/support.h"

SUITE(perf_aux);

enum { PSB_PERIOD = 400, STREAM_BYTES = 8 * PSB_PERIOD };

static const uint8_t *stream(void) {
    static uint8_t bytes[STREAM_BYTES];
    unsigned seed = 1;

    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = i % PSB_PERIOD >= PSB_BYTES ? (uint8_t)(rand_r(&seed) | 1) : i % 2 ? 0x82 : 0x02;
    return bytes;
}

/* The older snapshot ends at `end`, and the newer begins at `begin`. */
static void assert_joined(size_t begin, size_t end) {
    const uint8_t *bytes = stream();
    AuxChunk chunks[] = {{.bytes = {bytes, end}}, {.bytes = {bytes + begin, STREAM_BYTES - begin}}};
    PerfFile file = {.snapshots = true, .chunks = {chunks, ELEMENTSOF(chunks)}};
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(array_clear) AuxRuns runs = {0};
    Error error;

    cr_assert(trace_new(&trace) >= 0 && perf_aux_join(&file, trace, &runs, &error) >= 0);
    cr_assert(runs.count == 1 && runs.items[0].bytes.size == STREAM_BYTES &&
                  memcmp(runs.items[0].bytes.data, bytes, STREAM_BYTES) == 0,
              "wrong with %zu to %zu in both", begin, end);
}

/* Even just after a PSB, which looks like every other. */
Test(perf_aux, snapshots_join_wherever_the_older_one_ends) {
    for (size_t end = STREAM_BYTES / 2; end < STREAM_BYTES / 2 + PSB_PERIOD; end++) {
        assert_joined(1, end);
        assert_joined(end - 300, end);
    }
}

Test(perf_aux, a_short_overlap_will_do_if_it_has_the_last_psb) {
    assert_joined(STREAM_BYTES / 2, STREAM_BYTES / 2 + 40);
    assert_joined(STREAM_BYTES / 2 - 9, STREAM_BYTES / 2 + PSB_BYTES);
}

Test(perf_aux, a_loop_that_repeats_the_start_of_the_overlap_does_not_hide_it) {
    enum { LOOP_BYTES = 300, BEGIN = 1000, END = 2000 };
    static uint8_t bytes[STREAM_BYTES];
    AuxChunk chunks[] = {{.bytes = {bytes, END}}, {.bytes = {bytes + BEGIN, STREAM_BYTES - BEGIN}}};
    PerfFile file = {.snapshots = true, .chunks = {chunks, ELEMENTSOF(chunks)}};
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(array_clear) AuxRuns runs = {0};
    unsigned seed = 1;
    Error error;

    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (uint8_t)(rand_r(&seed) | 1);
    memcpy(bytes + BEGIN / 2, bytes + BEGIN, LOOP_BYTES);
    cr_assert(trace_new(&trace) >= 0 && perf_aux_join(&file, trace, &runs, &error) >= 0);
    cr_assert(runs.count == 1 && runs.items[0].bytes.size == STREAM_BYTES);
}
