/*
 * The sample engine has the session's history (daemon/history/) take a thread's stack at a fixed
 * rate while it runs, and at its short waits too.
 */
#include <asm/perf_regs.h>
#include <inttypes.h>

#include "common/quantity.h"
#include "daemon/engine/engine.h"

enum {
    DEFAULT_FREQUENCY = 199, /* Prime, so as not to beat with periodic work. */
    MAX_FREQUENCY = 20000,
    FP_STACK_BYTES = 256,        /* Enough to find the callers that a frameless leaf hides. */
    MAX_STACK_BYTES = 60 * 1024, /* A perf record is under 64 KiB. */
    FRAME_REGISTERS = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP,
};

extern const EngineType sample_engine;

static int sample_probe(Error *detail) {
    int r = history_probe_sampling(detail);

    return r < 0 ? r
                 : error_set(detail, 0, "stacks at a fixed rate%s",
                             r > 0 ? ", and where threads block" : "; " USER_ONLY_LIMITS);
}

static int sample_plan_history(const AttachRequest *request, HistoryNeeds *needs, Error *error) {
    if (request->frequency > MAX_FREQUENCY)
        return error_set(error, -EINVAL, "--frequency %" PRIu32 " is over the limit of %d Hz",
                         request->frequency, MAX_FREQUENCY);
    if (request->stack_bytes > MAX_STACK_BYTES)
        return error_set(error, -EINVAL, "--stack-size %s is over the limit of %s",
                         format_size(request->stack_bytes).text, format_size(MAX_STACK_BYTES).text);

    needs->flags |= HISTORY_SAMPLES;
    needs->limits_stacks = request->stack_bytes > 0;
    needs->sample.frequency = request->frequency ?: DEFAULT_FREQUENCY;
    if (request->stacks == STACKS_FP) {
        needs->flags |= HISTORY_FRAME_POINTERS;
        needs->sample.sample_type |= PERF_SAMPLE_CALLCHAIN;
        needs->sample.register_mask = FRAME_REGISTERS;
        needs->sample.stack_bytes = FP_STACK_BYTES;
    }
    if (request->stack_bytes)
        needs->sample.stack_bytes = (uint32_t)(request->stack_bytes + 7) & ~7U;
    return 0;
}

static int sample_create(const EngineSetup *setup, Engine **ret, Error *error) {
    const AttachRequest *request = &setup->visit->tracee->request;
    HistoryNeeds *needs = setup->history;

    int r = sample_plan_history(request, needs, error);
    if (r < 0)
        return r;

    needs->sample.buffer_bytes = setup->buffer_bytes;
    if (engine_requested_buffer(&sample_engine, request))
        needs->least_memory_bytes = setup->buffer_bytes;
    *ret = malloc(sizeof(**ret));
    return *ret ? 0 : error_oom(error);
}

static uint64_t sample_whole_from(_unused_ const Engine *engine, const Capture *capture,
                                  _unused_ const ThreadCopy *copy) {
    return capture->history_from_ns;
}

const EngineType sample_engine = {
    .name = "sample",
    .buffer_offset = offsetof(AttachRequest, sample_buffer_bytes),
    .options = {ENGINE_OPTION("--frequency", frequency), ENGINE_OPTION("--stacks", stacks),
                ENGINE_OPTION("--stack-size", stack_bytes)},
    .in_history = true,
    .probe = sample_probe,
    .plan_history = sample_plan_history,
    .create = sample_create,
    .whole_from = sample_whole_from,
};
