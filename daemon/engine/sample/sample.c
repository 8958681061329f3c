/*
 * The sample engine copies a thread's user registers and the top of its stack at a fixed rate of
 * its CPU time, and each time it leaves the CPU. The two kinds go to separate rings, so that a
 * thread that switches thousands of times a second does not flush its CPU samples out.
 */
#include <asm/perf_regs.h>
#include <inttypes.h>

#include "common/quantity.h"
#include "daemon/engine/sample/waits.h"
#include "proto/perf-record.h"

enum {
    DEFAULT_FREQUENCY = 199, /* Prime, so as not to beat with periodic work. */
    MAX_FREQUENCY = 20000,
    DWARF_STACK_BYTES = 8192,
    FP_STACK_BYTES = 256, /* Enough to find the callers that a frameless leaf hides. */
    MIN_SAMPLES_IN_RING = 3,
};

#define BIT(n) (UINT64_C(1) << (n))
#define FRAME_REGISTERS (BIT(PERF_REG_X86_BP) | BIT(PERF_REG_X86_SP) | BIT(PERF_REG_X86_IP))
#define GENERAL_REGISTERS \
    ((BIT(PERF_REG_X86_IP + 1) - 1) | (BIT(PERF_REG_X86_R15 + 1) - BIT(PERF_REG_X86_R8)))

typedef struct SampleEngine {
    Engine engine;
    SampleSettings settings;
    uint64_t waits_bytes;
    bool in_kernel; /* Samples may be taken while the thread is in the kernel. */
} SampleEngine;

/* A sample holds user state alone, wherever it is taken: no IP field, and no kernel callchain. */
static struct perf_event_attr sample_attr(const SampleEngine *self, uint64_t event,
                                          uint64_t period) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = event,
        .sample_period = period,
        .sample_type = self->settings.sample_type,
        .sample_regs_user = self->settings.register_mask,
        .sample_stack_user = self->settings.stack_bytes,
        .exclude_kernel = !self->in_kernel,
        .exclude_hv = true,
        .exclude_callchain_kernel = true,
    };
}

static int try_clock(bool in_kernel, Error *error) {
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .exclude_kernel = !in_kernel};
    _cleanup_close_ int fd = perf_event_open_disabled(attr, 0, error);

    return MIN(fd, 0);
}

#define USER_ONLY_LIMITS                                                                        \
    "without root, time inside system calls is not sampled, and the stacks of blocked threads " \
    "are known only at attach and at a snapshot"

static int sample_probe(Error *detail) {
    if (try_clock(true, detail) >= 0)
        return error_set(detail, 0, "stacks at a fixed rate, and where threads block");

    int r = try_clock(false, detail);
    return r < 0 ? r : error_set(detail, 0, "stacks at a fixed rate; " USER_ONLY_LIMITS);
}

static int choose_settings(const AttachRequest *request, SampleSettings *ret, Error *error) {
    bool fp = request->stacks == STACKS_FP;
    uint64_t stack_bytes = request->stack_bytes ?: fp ? FP_STACK_BYTES : DWARF_STACK_BYTES;

    if (request->frequency > MAX_FREQUENCY)
        return error_set(error, -EINVAL, "--frequency %" PRIu32 " is over the limit of %d Hz",
                         request->frequency, MAX_FREQUENCY);
    if (stack_bytes > ASLEEP_MAX_STACK_BYTES)
        return error_set(error, -EINVAL, "--stack-size %s is over the limit of %s",
                         format_size(stack_bytes).text, format_size(ASLEEP_MAX_STACK_BYTES).text);

    *ret = (SampleSettings){
        .frequency = request->frequency ?: DEFAULT_FREQUENCY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER | (fp ? PERF_SAMPLE_CALLCHAIN : 0),
        .register_mask = fp ? FRAME_REGISTERS : GENERAL_REGISTERS,
        .stack_bytes = (uint32_t)(stack_bytes + 7) & ~7U,
    };
    return 0;
}

static int sample_create(const EngineSetup *setup, Engine **ret, Error *error) {
    SampleSettings settings;

    int r = choose_settings(&setup->visit->tracee->request, &settings, error);
    if (r < 0)
        return r;

    uint64_t least = ring_round_size(MIN_SAMPLES_IN_RING * (uint64_t)settings.stack_bytes);
    settings.buffer_bytes = MAX(setup->buffer_bytes, least);
    if (setup->buffer_bytes < least)
        strings_add(setup->notes, "the buffer is raised to %s, the least that holds a few stacks",
                    format_size(least).text);

    bool in_kernel = try_clock(true, error) >= 0;
    r = in_kernel ? 0 : try_clock(false, error);
    if (r < 0)
        return r;
    if (!in_kernel)
        strings_add(setup->notes, USER_ONLY_LIMITS);

    SampleEngine *self = malloc(sizeof(*self));
    if (!self)
        return error_oom(error);
    *self = (SampleEngine){
        .settings = settings,
        .waits_bytes = MAX(settings.buffer_bytes / 2, least),
        .in_kernel = in_kernel,
    };
    *ret = &self->engine;
    return 0;
}

static int sample_open_thread(Engine *engine, const RingRequest *request, Ring *rings,
                              Error *error) {
    const SampleEngine *self = CONTAINER_OF(engine, SampleEngine, engine);
    uint64_t period_ns = NS_PER_S / self->settings.frequency;

    int r = ring_open(RING_OVERWRITE, sample_attr(self, PERF_COUNT_SW_CPU_CLOCK, period_ns),
                      self->settings.buffer_bytes, request, &rings[SAMPLES_RING], error);

    /* A context switch always happens in the kernel. */
    if (r < 0 || !self->in_kernel)
        return r;
    return ring_open(RING_OVERWRITE, sample_attr(self, PERF_COUNT_SW_CONTEXT_SWITCHES, 1),
                     self->waits_bytes, request, &rings[WAITS_RING], error);
}

static int sample_write_thread(const Engine *engine, _unused_ const Capture *capture,
                               const ThreadCopy *copy, ManifestThread *thread, Draft *draft,
                               Error *error) {
    unsigned ring = engine->first_ring + SAMPLES_RING;

    thread->samples_from_ns = thread_copy_whole_from(copy, ring);
    int r = draft_add_thread_file(draft, thread, SAMPLES_FILE,
                                  buffer_bytes(&copy->rings[ring].bytes), error);
    return r < 0 ? r : waits_write(engine, copy, thread, draft, error);
}

static int sample_write(Engine *engine, _unused_ const Capture *capture,
                        _unused_ const Visit *visit, Draft *draft, _unused_ Error *error) {
    draft->manifest->sample = CONTAINER_OF(engine, SampleEngine, engine)->settings;
    return 0;
}

static uint64_t sample_whole_from(const Engine *engine, _unused_ const Capture *capture,
                                  const ThreadCopy *copy) {
    unsigned ring = engine->first_ring + SAMPLES_RING;

    return copy->rings[ring].wrapped ? thread_copy_whole_from(copy, ring) : 0;
}

static uint64_t sample_kept_from(const Engine *engine, _unused_ const Capture *capture,
                                 const ThreadCopy *copy) {
    uint64_t samples_ns = records_first_time(&copy->rings[engine->first_ring + SAMPLES_RING].bytes);

    return MIN(samples_ns ?: UINT64_MAX,
               thread_copy_whole_from(copy, engine->first_ring + WAITS_RING));
}

const EngineType sample_engine = {
    .name = "sample",
    .buffer_offset = offsetof(AttachRequest, sample_buffer_bytes),
    .options = {ENGINE_OPTION("--frequency", frequency), ENGINE_OPTION("--stacks", stacks),
                ENGINE_OPTION("--stack-size", stack_bytes)},
    .rings = SAMPLE_ENGINE_RINGS,
    .probe = sample_probe,
    .create = sample_create,
    .open_thread = sample_open_thread,
    .look_at_thread = waits_read_sleeper,
    .prepare = waits_count_switches,
    .complete = waits_read_last_sleepers,
    .write_thread = sample_write_thread,
    .write = sample_write,
    .whole_from = sample_whole_from,
    .kept_from = sample_kept_from,
};
