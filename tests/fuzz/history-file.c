/* A HISTORY_FILE, decoded for the sample engine and beside a trail, and then reported. */
#include "client/decode/decoders.h"
#include "client/report/report.h"
#include "client/source/history.h"
#include "proto/trail.h"
#include "tests/fuzz/support.h"

/* The last thread has the first's tid again. */
static void add_threads(Trace *trace) {
    static const TrailEvent trail[] = {
        {(uint64_t)TRAIL_SPAN_BEGIN << TRAIL_ADDRESS_BITS, 2000},
        {(uint64_t)TRAIL_SPAN_END << TRAIL_ADDRESS_BITS, 3 * NS_PER_S},
    };
    const ManifestThread threads[] = {
        {7, .start_ns = 1000, .end_ns = 4 * NS_PER_S},
        {8, .start_ns = 0, .end_ns = UINT64_MAX},
        {7, .start_ns = 5 * NS_PER_S, .end_ns = 9 * NS_PER_S},
    };
    Region regions[] = {{0x400000, 0x500000, .path = "/old"},
                        {0x400000, 0x402000, .since_ns = NS_PER_S, .path = "/new"}};
    AddressSpace *space = trace_add_space(trace, &(Regions){regions, ELEMENTSOF(regions)});

    for (size_t i = 0; i < ELEMENTSOF(threads); i++)
        REQUIRE(ARRAY_PUSH(&trace->manifest.threads, threads[i]) >= 0);
    REQUIRE(space && trace_add_threads(trace, space) >= 0);
    REQUIRE(thread_add_stream(trace->threads.items, TRAIL_FILE,
                              (Bytes){(const uint8_t *)trail, sizeof(trail)}) >= 0);
}

static void check_report(Trace *trace) {
    _cleanup_(report_clear) Report report;
    _cleanup_fclose_ FILE *nowhere = fopen("/dev/null", "we");
    Error error;

    report_init(&report, trace, false);
    REQUIRE(nowhere && report_build(&report, &error) >= 0);
    ARRAY_FOREACH(track, &report.profile.tracks)
        REQUIRE(cpu_time_in(track->total_ns, track->away) <= track->total_ns);
    json_object_put(report_to_json(&report));
    report_print(&report, 1, &(Screen){nowhere, 80});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(trace_freep) Trace *trace = NULL;

    REQUIRE(trace_new(&trace) >= 0);
    trace->manifest = (Manifest){.version = 2, .tsc.mult = 1, .sample.frequency = 199};
    trace->decoders = decoders;
    add_threads(trace);
    if (history_read(trace, (Bytes){data, size}) < 0)
        return 0;

    fuzz_decode(trace);
    check_report(trace);

    trace->options = (DecodeOptions){.engine = "trail"};
    check_report(trace);

    trace->options = (DecodeOptions){.from = {ON_CLOCK, 500 * NS_PER_MS},
                                     .to = {ON_CLOCK, 2 * NS_PER_S},
                                     .min_duration_ns = NS_PER_MS};
    check_report(trace);
    return 0;
}
