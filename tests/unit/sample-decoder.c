/* Version 1 records in, flow events out. Times are microseconds, and the period is 1000 of them. */
#include "client/decode/sample/raw-source.h"

#include <asm/perf_regs.h>

#include "client/decode/sample/sample-stream.h"
#include "client/source/off-cpu.h"
#include "common/symbols/stack-join.h"
#include "proto/perf-record.h"
#include "tests/support/support.h"
#include "tests/unit/live-space.h"

SUITE(sample_decoder);

enum {
    TID = 7,
    IN = 0,
    BLOCK = PERF_RECORD_MISC_SWITCH_OUT,
    PREEMPT = BLOCK | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
};

static Buffer samples, waits, sideband;
static ManifestThread info = {.tid = TID};

static void add_record(Buffer *stream, uint32_t type, uint16_t misc, const uint64_t *words,
                       size_t size) {
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof(header) + size)};

    buffer_append(stream, &header, sizeof(header));
    buffer_append(stream, words, size);
}

#define RECORD(stream, type, misc, ...) \
    add_record(stream, type, misc, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define ORIGIN(us) (uint64_t) TID << 32, (us)*NS_PER_US

static void add_sample(Buffer *stream, uint64_t us, uint64_t ip) {
    RECORD(stream, PERF_RECORD_SAMPLE, 0, ORIGIN(us), PERF_SAMPLE_REGS_ABI_64, ip);
}

static void add_switch(uint64_t us, uint16_t misc) {
    RECORD(&sideband, PERF_RECORD_SWITCH, misc, ORIGIN(us));
}

static void add_asleep(uint64_t us, uint64_t ip) {
    RECORD(&waits, RECORD_ASLEEP, 0, ip, 0, 0, ORIGIN(us));
}

typedef struct Transcript {
    FlowSink sink;
    FILE *file;
    uint64_t time_ns;
} Transcript;

static int transcribe(FlowSink *sink, const FlowEvent *events, size_t count,
                      _unused_ Error *error) {
    static const char *const words[] = {
        [FLOW_SAMPLE] = "sample", [FLOW_WAIT] = "wait", [FLOW_HOLD] = "hold",
        [FLOW_IDLE] = "idle",     [FLOW_GAP] = "gap",   [FLOW_END] = "end"};
    Transcript *transcript = CONTAINER_OF(sink, Transcript, sink);

    for (const FlowEvent *event = events; event < events + count; event++) {
        if (event->time_ns < transcript->time_ns)
            cr_assert_fail("time goes back");
        transcript->time_ns = event->time_ns;

        if (event->kind != FLOW_FRAME)
            fprintf(transcript->file, "%s@%ju; ", words[event->kind], event->time_ns / NS_PER_US);
        else if (!streq(event->symbol->name, STATE_TRUNCATED))
            fprintf(transcript->file, "%s ", event->symbol->name);
    }
    return 0;
}

static const char *decode_until(uint64_t end_us) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Transcript transcript = {{transcribe}, fopen(scratch("transcript"), "we")};
    AddressSpace *space;
    Error error;

    info.end_ns = end_us * NS_PER_US;
    cr_assert_eq(trace_new(&trace), 0);
    cr_assert_eq(address_space_new(trace->symbols, NULL, 0, &space), 0);
    cr_assert_eq(ARRAY_PUSH(&trace->spaces, space), 0);
    cr_assert_eq(ARRAY_PUSH(&trace->threads, (TraceThread){TID, &info, space}), 0);
    cr_assert_eq(thread_add_stream(trace->threads.items, SAMPLES_FILE, buffer_bytes(&samples)), 0);
    cr_assert_eq(thread_add_stream(trace->threads.items, WAITS_FILE, buffer_bytes(&waits)), 0);
    trace->manifest.sample = (SampleSettings){
        .frequency = 1000,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER,
        .register_mask = 1 << PERF_REG_X86_IP,
    };

    cr_assert_eq(off_cpu_read(trace, buffer_bytes(&sideband)), 0);
    cr_assert_eq(sample_decode_raw(trace, trace->threads.items, &transcript.sink, &error), 0);
    fclose(transcript.file);
    return read_text(scratch("transcript"));
}

#define assert_flow(end_us, expected)                               \
    do {                                                            \
        const char *flow_ = decode_until(end_us);                   \
        cr_assert(streq(flow_, expected), "the flow is %s", flow_); \
    } while (0)

Test(sample_decoder, neighbours_meet_halfway_and_lone_samples_stand_for_one_period) {
    add_sample(&samples, 1000, 0xa);
    add_sample(&samples, 2200, 0xb);
    add_sample(&samples, 9000, 0xc);
    assert_flow(20000, "0xa hold@500; 0xa sample@1000; 0xb hold@1600; 0xb sample@2200; idle@2700; "
                       "0xc hold@8500; 0xc sample@9000; idle@9500; end@20000; ");
}

Test(sample_decoder, a_sample_covers_short_bursts_but_not_the_waits_between) {
    add_switch(700, BLOCK);
    add_switch(5000, IN);
    add_sample(&samples, 5300, 0xa);
    add_sample(&waits, 5399, 0xb);
    add_switch(5400, PREEMPT);
    add_switch(8000, IN);
    assert_flow(9000, "0xa hold@500; [blocked] wait@700; 0xa hold@5000; 0xa sample@5300; "
                      "0xb [preempted] wait@5400; 0xa hold@8000; idle@8400; end@9000; ");
}

Test(sample_decoder, a_stack_tells_of_one_wait_only) {
    add_sample(&waits, 99, 0xa);
    add_switch(100, BLOCK);
    add_switch(200, IN);
    add_switch(300, BLOCK);
    add_switch(400, IN);
    assert_flow(500, "0xa [blocked] wait@100; idle@200; [blocked] wait@300; idle@400; end@500; ");
}

Test(sample_decoder, asleep_at_attach_and_at_the_snapshot) {
    info.start_ns = 10 * NS_PER_US;
    add_asleep(9, 0xa);
    add_switch(100, IN);
    add_switch(200, BLOCK);
    add_asleep(501, 0xb);
    assert_flow(500, "0xa [blocked] wait@10; idle@100; 0xb [blocked] wait@200; end@500; ");
}

Test(sample_decoder, asleep_throughout) {
    add_asleep(1, 0xa);
    assert_flow(500, "0xa [blocked] wait@0; end@500; ");
}

Test(sample_decoder, asleep_throughout_in_an_unknown_place) {
    assert_flow(50000, "[blocked] wait@0; end@50000; ");
}

Test(sample_decoder, nothing_is_claimed_from_before_the_switches_wrapped) {
    add_asleep(1, 0xa);
    info.switches_from_ns = 300 * NS_PER_US;
    add_switch(400, IN);
    assert_flow(500, "[blocked] wait@300; idle@400; end@500; ");
}

Test(sample_decoder, a_lost_switch_makes_no_wait) {
    add_switch(100, BLOCK);
    add_switch(300, BLOCK);
    add_switch(400, IN);
    add_switch(450, IN);
    assert_flow(500, "[blocked] wait@300; idle@400; end@500; ");
}

Test(sample_decoder, losses_are_gaps) {
    add_sample(&samples, 500, 0xa);
    RECORD(&samples, PERF_RECORD_LOST, 0, 1, 3, ORIGIN(4500));
    add_sample(&samples, 4500, 0xb);
    RECORD(&samples, PERF_RECORD_THROTTLE, 0, 0, 1, 1, ORIGIN(4501));
    assert_flow(9000, "0xa hold@0; 0xa sample@500; gap@1000; 0xb hold@4000; 0xb sample@4500; "
                      "gap@5000; end@9000; ");
}

Test(sample_decoder, a_torn_record_is_a_gap) {
    add_sample(&samples, 500, 0xa);
    add_sample(&samples, 1500, 0xb);
    samples.count--;
    assert_flow(9000, "0xa hold@0; 0xa sample@500; gap@1000; end@9000; ");
}

Test(sample_decoder, time_never_goes_back_whatever_the_records_say) {
    unsigned seed = 1;

    for (int round = 0; round < 200; round++) {
        samples.count = waits.count = sideband.count = 0;
        for (uint64_t us = 0; us < 20000; us += rand_r(&seed) % 900) {
            add_sample(rand_r(&seed) % 2 ? &samples : &waits, us + rand_r(&seed) % 2000, us);
            add_switch(us + rand_r(&seed) % 1000, rand_r(&seed) % 2 ? IN : BLOCK);
        }
        samples.items[rand_r(&seed) % samples.count] ^= 0x10;
        assert_contains(decode_until(18000), "end@18000; ");
    }
}

/* Joining. Each letter is a function, innermost first, and `depth` is that of the first. */

static const char *join(StackJoiner *joiner, const char *letters, size_t depth) {
    static Symbol symbols['z' + 1];
    _cleanup_(backtrace_clear) Backtrace stack = {.complete = strlen(letters) == depth};
    const char *text = "";

    for (; *letters; letters++)
        cr_assert_eq(ARRAY_PUSH(&stack.frames, (BacktraceFrame){(uint64_t)*letters, KIB - depth--,
                                                                &symbols[(size_t)*letters]}),
                     0);
    cr_assert_eq(stack_join(joiner, &stack), 0);

    ARRAY_FOREACH(frame, &stack.frames)
        text = format("%s%c", text, (char)frame->address);
    return format("%s%s", text, stack.complete ? "" : "?");
}

Test(sample_decoder, a_cut_stack_is_joined_only_to_the_same_frame_in_the_one_before) {
    _cleanup_(stack_joiner_clear) StackJoiner joiner = {0};

    cr_assert_str_eq(join(&joiner, "dc", 4), "dc?");
    cr_assert_str_eq(join(&joiner, "cba", 3), "cba");
    cr_assert_str_eq(join(&joiner, "dc", 4), "dcba");
    cr_assert_str_eq(join(&joiner, "e", 5), "e?");
    cr_assert_str_eq(join(&joiner, "ed", 5), "edcba");
    cr_assert_str_eq(join(&joiner, "ed", 6), "ed?");
    cr_assert_str_eq(join(&joiner, "dc", 4), "dc?");
}

/* Code without CFI, with a frame pointer that leads to `caller`, or out of the copy. */
static void add_call(uint64_t caller) {
    enum { SP = 0x8000, BYTES = 2 * WORD_BYTES };

    RECORD(&samples, PERF_RECORD_SAMPLE, 0, ORIGIN(1), PERF_SAMPLE_REGS_ABI_64, SP, SP, 0x1000000,
           BYTES, 0, caller, caller ? BYTES : 0);
}

static size_t depth_of_last_after_joining(void) {
    SampleSettings settings = {
        .sample_type =
            PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .register_mask = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP,
    };
    SampleStream stream = sample_stream_over(buffer_bytes(&samples), &settings);
    Trace *trace = trace_of_file("/bin/true");
    _cleanup_(unwinder_clear) Unwinder unwinder = {0};
    _cleanup_(stack_joiner_clear) StackJoiner joiner = {0};
    _cleanup_(backtrace_clear) Backtrace stack = {0};

    cr_assert_eq(unwinder_init(&unwinder, trace->symbols, trace->spaces.items[0],
                               settings.sample_type & PERF_SAMPLE_CALLCHAIN),
                 0);
    for (Sample sample; sample_stream_next(&stream, &sample);)
        cr_assert(unwind(&unwinder, &sample, &stack) == 0 &&
                  stack_joiner_note(&joiner, &stack) == 0 && stack_join(&joiner, &stack) == 0);
    return stack.frames.count;
}

Test(sample_decoder, a_frame_that_was_seen_with_two_callers_is_given_neither) {
    add_call(0x2000000);
    add_call(0);
    cr_assert_eq(depth_of_last_after_joining(), 2);

    add_call(0x3000000);
    add_call(0);
    cr_assert_eq(depth_of_last_after_joining(), 1);
}
