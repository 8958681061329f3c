/* Decoding speed, beside perf script and libipt, on the streams that streams.sh has made. */
#include "client/decode/pt/pt-config.h"
#include "client/decode/pt/pt-decoder.h"
#include "client/decode/pt/pt-piece.h"
#include "client/source/source.h"
#include "tests/bench/measure.h"

enum { ROUNDS = 5 };

typedef struct Counter {
    FlowSink sink;
    size_t calls;
} Counter;

static int count_calls(FlowSink *sink, const FlowEvent *events, size_t count,
                       _unused_ Error *error) {
    size_t calls = 0;

    for (size_t i = 0; i < count; i++)
        calls += events[i].kind == FLOW_CALL;
    CONTAINER_OF(sink, Counter, sink)->calls += calls;
    return 0;
}

static Trace *open_stream(const char *directory) {
    Trace *trace;
    Error error;

    if (source_open(format("%s/recording", directory), &(DecodeOptions){.jobs = 1}, &trace,
                    &error) < 0)
        die("%s", error.text);
    return trace;
}

/* Starts with no block disassembled. Times and names come with each event. */
static size_t calls_by_fast_path(Trace *trace) {
    Counter counter = {{count_calls}};
    Error error;

    if (pt_decode_thread(trace, &trace->threads.items[0], &counter.sink, &error) < 0)
        die("%s", error.text);
    decoder_cache_clear(&trace->decoder_cache);
    return counter.calls;
}

static void load_code(const Trace *trace, struct pt_image *image,
                      struct pt_image_section_cache *sections) {
    ARRAY_FOREACH(mapping, &trace->manifest.mappings) {
        const Region *region =
            address_space_find(trace->threads.items[0].space, mapping->start, UINT64_MAX - 1);

        if (region && region->file)
            pt_image_add_cached(image, sections,
                                pt_iscache_add_file(sections, region->file, region->offset,
                                                    region->code.size, region->start),
                                NULL);
    }
}

/* The least that finds the calls: no time, no names, and blocks that end only where they must. */
static size_t calls_by_libipt(const Trace *trace) {
    Bytes stream = thread_stream(trace->threads.items, PT_FILE);
    struct pt_config config = pt_config_for(&trace->manifest, stream);
    struct pt_image_section_cache *sections = pt_iscache_alloc(NULL);
    size_t calls = 0;

    config.flags.variant.block.end_on_call = true;
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
    pt_iscache_set_limit(sections, GIB);
    load_code(trace, pt_blk_get_image(decoder), sections);

    for (int status = pt_blk_sync_set(decoder, pt_find_psb(stream, 0)); status >= 0;) {
        struct pt_block block = {0};
        struct pt_event event;

        status = status & pts_event_pending ? pt_blk_event(decoder, &event, sizeof(event))
                                            : pt_blk_next(decoder, &block, sizeof(block));
        calls += block.ninsn > 0 && block.iclass == ptic_call;
    }
    pt_blk_free_decoder(decoder);
    pt_iscache_free(sections);
    return calls;
}

static void compare_flow(const char *name, const char *directory, double target) {
    _cleanup_(trace_freep) Trace *trace = open_stream(directory);
    _cleanup_(array_clear) Figures ours = {0}, theirs = {0};
    size_t calls =
        calls_by_fast_path(trace); /* Reads the symbol tables, which libipt never does. */

    for (int round = 0; round < ROUNDS; round++) {
        double start_ms = now_ms();
        calls_by_fast_path(trace);
        double middle_ms = now_ms();
        size_t their_calls = calls_by_libipt(trace);

        figures_add(&theirs, now_ms() - middle_ms);
        figures_add(&ours, middle_ms - start_ms);
        if (their_calls != calls)
            die("%s: libipt finds %zu calls, and the fast path %zu", name, their_calls, calls);
    }

    double our_ms = figures_quantile(&ours, 0.5), their_ms = figures_quantile(&theirs, 0.5);
    expect_at_least(target, their_ms / our_ms,
                    "%s, flow on one core: libipt %.0f ms / fast path %.1f ms (%zu calls)", name,
                    their_ms, our_ms, calls);
}

static void measure_share(const char *name) {
    _cleanup_(trace_freep) Trace *trace = open_stream(name);
    size_t calls = calls_by_fast_path(trace);
    double bytes = (double)thread_stream(&trace->threads.items[0], PT_FILE).size;

    expect_at_least(99, calls > 0 ? 100 * (1 - (double)trace->slow_path_bytes / bytes) : 0,
                    "%s: percent of the bytes that the fast path takes (%zu calls)", name, calls);
}

static Cost decode_to_file(const char *directory) {
    return run_command(ARGV(built("client/ptctl/ptctl"), "decode",
                            format("%s/recording", directory), "-o",
                            format("%s/timeline.pftrace.gz", directory)));
}

static void compare_whole(const char *name, const char *directory, double target) {
    _cleanup_(array_clear) Figures ours = {0}, theirs = {0};

    for (int round = 0; round < ROUNDS; round++) {
        figures_add(&ours, decode_to_file(directory).ms);
        if (round % 2 == 0)
            figures_add(&theirs, run_command(ARGV("perf", "script", "--itrace=cr", "--ns", "-i",
                                                  format("%s/perf.data", directory)))
                                     .ms);
    }

    double our_ms = figures_quantile(&ours, 0.5), their_ms = figures_quantile(&theirs, 0.5);
    expect_at_least(target, their_ms / our_ms,
                    "%s, whole: perf script %.0f ms / ptctl decode %.0f ms", name, their_ms,
                    our_ms);
}

static void compare_sizes(const char *small, const char *large) {
    _cleanup_(array_clear) Figures small_ms = {0}, large_ms = {0};
    double peak_mib = 0;

    for (int round = 0; round < ROUNDS; round++) {
        Cost cost = decode_to_file(large);

        peak_mib = MAX(peak_mib, cost.peak_mib);
        figures_add(&large_ms, cost.ms);
        figures_add(&small_ms, decode_to_file(small).ms);
    }

    double one = figures_quantile(&small_ms, 0.5), ten = figures_quantile(&large_ms, 0.5);
    expect_at_most(11, ten / one, "jq, 40 MiB in %.0f ms / 4 MiB in %.0f ms", ten, one);
    expect_at_most(256, peak_mib, "jq, 40 MiB: peak memory in MiB, the mapped input included");
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        double whole_target;
        double flow_target;
    } programs[] = {{"jq", 40, 10}, {"perl", 40, 10}, {"cc1", 25, 5}, {"jq-awkward", 40, 5}};

    if (argc < 2 || chdir(argv[1]) < 0)
        die("usage: bench-decode STREAMS [flow]");

    /* First, as a child's peak memory starts out as its parent's. */
    bool flow_only = argc > 2;
    for (size_t i = 0; !flow_only && i < ELEMENTSOF(programs); i++)
        compare_whole(programs[i].name, programs[i].name, programs[i].whole_target);
    if (!flow_only)
        compare_sizes("jq", "jq-large");
    for (size_t i = 0; i < ELEMENTSOF(programs); i++)
        compare_flow(programs[i].name, programs[i].name, programs[i].flow_target);
    measure_share("jq-awkward");
    measure_share("jq-filtered");
    return verdict();
}
