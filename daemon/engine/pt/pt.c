/* The PT engine gives each thread an AUX ring, which the CPU fills with its branches. */
#include <inttypes.h>

#include "common/quantity.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/pt/contents.h"
#include "daemon/engine/pt/fitness.h"
#include "daemon/engine/pt/jit-code.h"
#include "daemon/engine/pt/live-filter.h"

typedef struct PtEngine {
    Engine engine;
    PtPmu pmu;
    Timing timing;
    uint64_t buffer_bytes;
    JitCode jit_code;
    LiveFilter filter;
    bool started;
} PtEngine;

static const char *const timing_packets[] = {
    [TIMING_LOW] = "TSC packets alone, so many calls share a time",
    [TIMING_NORMAL] =
        "MTC packets, good to a few hundred nanoseconds, or microseconds with --filter",
    [TIMING_HIGH] = "CYC packets, good to a few cycles",
};

static int pt_probe(Error *detail) {
    PtPmu pmu;

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &pmu, detail);
    if (r >= 0)
        r = pt_try(&pmu, detail);
    if (r >= 0)
        pt_pmu_describe(&pmu, detail);
    return r;
}

static int pt_suits(const Tracee *tracee, Error *error) {
    PtPmu pmu;

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &pmu, error);
    if (r < 0)
        return r;
    if (process_runs_kvm_guests(tracee->target.proc_fd))
        return error_set(error, -EOPNOTSUPP,
                         "the process runs KVM guests, whose code would fill the trace and cannot "
                         "be decoded");
    return pt_try_unless_proven(&pmu, error);
}

static int check_filter(const PtPmu *pmu, const char *filter, Error *error) {
    uint32_t ranges = 1;

    for (const char *c = filter; *c; c++)
        ranges += *c == ',';
    if (pmu->filters == 0)
        return error_set(error, -EINVAL, "this CPU cannot filter by address; leave out --filter");
    if (ranges > pmu->filters)
        return error_set(error, -EINVAL,
                         "--filter names %" PRIu32 " ranges, and this CPU has room for %" PRIu32,
                         ranges, pmu->filters);
    return 0;
}

static int start_filter(PtEngine *self, const EngineSetup *setup, Error *error) {
    PtSettings plain = pt_pmu_settings(&self->pmu, TIMING_LOW, RING_MIN_BYTES, true);

    int r = check_filter(&self->pmu, setup->visit->tracee->request.filter, error);
    if (r < 0)
        return r;

    _cleanup_close_ int fd = perf_event_open_disabled(pt_pmu_event(&self->pmu, &plain), 0, error);
    if (fd < 0)
        return fd;
    return live_filter_start(&self->filter, setup, kernel_takes_absolute_filters(fd), error);
}

static int pt_create(const EngineSetup *setup, Engine **ret, Error *error) {
    const AttachRequest *request = &setup->visit->tracee->request;
    _cleanup_free_ PtEngine *self = malloc(sizeof(*self));
    if (!self)
        return error_oom(error);
    *self = (PtEngine){.jit_code = JIT_CODE_NONE, .filter = LIVE_FILTER_NONE};

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &self->pmu, error);
    if (r >= 0 && request->filter)
        r = start_filter(self, setup, error);
    if (r < 0)
        return r;

    Timing wanted = request->timing ?: TIMING_NORMAL;
    self->timing = pt_pmu_best_timing(&self->pmu, wanted);
    if (self->timing != wanted)
        strings_add(setup->notes, "this CPU does not offer --timing %s; stepping down to %s: %s",
                    timing_names[wanted], timing_names[self->timing], timing_packets[self->timing]);
    self->buffer_bytes = pt_pmu_fit_ring(&self->pmu, setup->buffer_bytes, setup->notes);
    *ret = &TAKE_PTR(self)->engine;
    return 0;
}

static int pt_start(Engine *engine, _unused_ Error *error) {
    CONTAINER_OF(engine, PtEngine, engine)->started = true;
    return 0;
}

static void pt_stop(Engine *engine) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);

    jit_code_clear(&self->jit_code);
    live_filter_clear(&self->filter);
}

static PtSettings settings_for(const PtEngine *self, uint64_t ring_bytes) {
    return pt_pmu_settings(&self->pmu, self->timing, ring_bytes,
                           self->engine.tracee->request.filter);
}

/* An event's PSB period is fixed when it opens, so a ring that comes out smaller may need another.
 */
static int open_ring(const PtEngine *self, const RingRequest *request, Ring *ring, Error *error) {
    for (uint64_t size = self->buffer_bytes;;) {
        PtSettings settings = settings_for(self, size);

        int r =
            ring_open(RING_AUX, pt_pmu_event(&self->pmu, &settings), size, request, ring, error);
        if (r < 0)
            return r;

        size = ring->size;
        ring->shrunk = size < self->buffer_bytes;
        if (settings_for(self, size).config == settings.config)
            return 0;
        ring_close(ring);
    }
}

static int pt_open_thread(Engine *engine, const RingRequest *request, Ring *ring, Error *error) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);

    int r = open_ring(self, request, ring, error);
    if (r < 0 || !engine->tracee->request.filter)
        return r;

    /* A refused filter fails the attach. Later, too much trace is better than none. */
    r = live_filter_apply(&self->filter, ring, error);
    return self->started ? 0 : r;
}

static bool pt_on_new_code(Engine *engine, Visit *visit) {
    return engine->tracee->request.filter &&
           live_filter_update(&CONTAINER_OF(engine, PtEngine, engine)->filter, visit);
}

static int pt_tune_thread(Engine *engine, const Ring *ring, Error *error) {
    return live_filter_apply(&CONTAINER_OF(engine, PtEngine, engine)->filter, ring, error);
}

static int pt_write_thread(const Engine *engine, _unused_ const Capture *capture,
                           const ThreadCopy *copy, ManifestThread *thread, Draft *draft,
                           Error *error) {
    return draft_add_thread_file(draft, thread, PT_FILE,
                                 buffer_bytes(&copy->rings[engine->first_ring].bytes), error);
}

static int explain_empty_rings(uint64_t running_ns, Strings *notes) {
    if (running_ns == 0)
        return strings_add(notes, "the PT ring is empty: the process has not run since attach "
                                  "(--engine sample shows where it sleeps)");
    return strings_add(notes,
                       "the PT ring is empty although the process ran for %s: either it stayed in "
                       "the kernel, or the CPU writes no trace, as under a hypervisor that only "
                       "advertises PT and on older CPUs while a virtual machine runs",
                       format_duration(running_ns).text);
}

static void explain_lack_of_calls(const Engine *engine, const Capture *capture,
                                  Manifest *manifest) {
    PtContents most = PT_HOLDS_NOTHING;
    uint64_t running_ns = 0;
    bool wrapped = false;

    ARRAY_FOREACH(copy, &capture->threads) {
        const RingCopy *ring = &(*copy)->rings[engine->first_ring];
        PtContents contents =
            most == PT_HOLDS_MORE ? most : pt_contents(buffer_bytes(&ring->bytes));

        most = MAX(most, contents);
        running_ns += (*copy)->running_ns;
        wrapped |= ring->wrapped;
    }
    if (most == PT_HOLDS_NOTHING)
        explain_empty_rings(running_ns, &manifest->notes);
    else if (most == PT_HOLDS_TIMING && manifest->pt.filters.count > 0)
        strings_add(&manifest->notes,
                    "the process ran for %s but never entered the code that --filter names%s",
                    format_duration(running_ns).text,
                    wrapped ? ", as far back as the rings reach; timing packets have filled them, "
                              "which --timing low avoids"
                            : "");
}

static int pt_write(Engine *engine, const Capture *capture, const Visit *visit, Draft *draft,
                    Error *error) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);
    Manifest *manifest = draft->manifest;

    manifest->pt = settings_for(self, self->buffer_bytes);
    if (engine->tracee->request.filter &&
        live_filter_describe(&self->filter, capture, manifest) < 0)
        return error_oom(error);

    explain_lack_of_calls(engine, capture, manifest);
    return jit_code_add_to_draft(&self->jit_code, &visit->code->map, &visit->mapped, visit->worker,
                                 draft, error);
}

/* Only a decoder can tell the time of a wrapped ring's first byte. */
static uint64_t pt_whole_from(const Engine *engine, _unused_ const Capture *capture,
                              const ThreadCopy *copy) {
    return copy->rings[engine->first_ring].wrapped ? UINT64_MAX : 0;
}

const EngineType pt_engine = {
    .name = "pt",
    .buffer_offset = offsetof(AttachRequest, pt_buffer_bytes),
    .options = {ENGINE_OPTION("--filter", filter), ENGINE_OPTION("--timing", timing)},
    .rings = 1,
    .pause = {GAP_PT_PAUSED, .cause = "tracing was paused for an earlier snapshot"},
    .probe = pt_probe,
    .suits = pt_suits,
    .create = pt_create,
    .start = pt_start,
    .stop = pt_stop,
    .open_thread = pt_open_thread,
    .on_new_code = pt_on_new_code,
    .tune_thread = pt_tune_thread,
    .write_thread = pt_write_thread,
    .write = pt_write,
    .whole_from = pt_whole_from,
};
