/* The PT engine gives each thread an AUX ring, which the CPU fills with its branches. */
#include <inttypes.h>

#include "common/lock.h"
#include "common/quantity.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/pt/filter.h"
#include "daemon/engine/pt/jit-code.h"

typedef struct PtEngine {
    Engine engine;
    uint32_t pmu_type;
    PtSettings settings;
    JitCode jit_code;

    pthread_mutex_t lock; /* One lane of jobs finds the filter, and another applies it. */
    PtFilter filter;
} PtEngine;

static const char *const timing_packets[] = {
    [TIMING_LOW] = "TSC packets alone, so many calls share a time",
    [TIMING_NORMAL] = "MTC packets, good to a few hundred nanoseconds",
    [TIMING_HIGH] = "CYC packets, good to a few cycles",
};

static struct perf_event_attr pt_attr(uint32_t pmu_type, const PtSettings *settings) {
    return (struct perf_event_attr){
        .type = pmu_type,
        .config = settings->config,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

static int pt_probe(Error *detail) {
    PtPmu pmu;

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &pmu, detail);
    if (r < 0)
        return r;

    Timing timing = pt_pmu_best_timing(&pmu, TIMING_HIGH);
    PtSettings settings = pt_pmu_settings(&pmu, timing, RING_MIN_BYTES);
    _cleanup_close_ int fd = perf_event_open_disabled(pt_attr(pmu.type, &settings), 0, detail);
    if (fd < 0)
        return fd;
    return error_set(detail, 0, "every call; --timing up to %s; %" PRIu32 " --filter ranges",
                     timing_names[timing], pmu.filters);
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

static int resolve_first_filter(const EngineSetup *setup, PtFilter *ret, Error *error) {
    Visit *visit = setup->visit;

    int r = visit_update_code(visit, &(CodeNews){0}, error);
    if (r < 0)
        return r;

    r = filter_resolve(visit, ret, error);
    if (!visit->tracee->request.at_exec || (r < 0 && r != -ENOENT))
        return r == -ENOENT ? -EINVAL : r;

    /* What is mapped now is the program that is about to exec. */
    *ret = (PtFilter){0};
    code_map_clear(&visit->code->map);
    return strings_add(setup->notes,
                       "everything is traced until what --filter names has been mapped");
}

static int pt_create(const EngineSetup *setup, Engine **ret, Error *error) {
    const AttachRequest *request = &setup->visit->tracee->request;
    PtFilter filter = {0};
    PtPmu pmu;

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &pmu, error);
    if (r >= 0 && request->filter)
        r = check_filter(&pmu, request->filter, error);
    if (r >= 0 && request->filter)
        r = resolve_first_filter(setup, &filter, error);
    if (r < 0)
        return r;

    Timing wanted = request->timing ?: TIMING_NORMAL, timing = pt_pmu_best_timing(&pmu, wanted);
    if (timing != wanted)
        strings_add(setup->notes, "this CPU does not offer --timing %s; stepping down to %s: %s",
                    timing_names[wanted], timing_names[timing], timing_packets[timing]);

    PtEngine *self = malloc(sizeof(*self));
    if (!self)
        return error_oom(error);
    *self = (PtEngine){{0},
                       pmu.type,
                       pt_pmu_settings(&pmu, timing, setup->buffer_bytes),
                       JIT_CODE_NONE,
                       PTHREAD_MUTEX_INITIALIZER,
                       filter};
    *ret = &self->engine;
    return 0;
}

static void pt_stop(Engine *engine) {
    jit_code_clear(&CONTAINER_OF(engine, PtEngine, engine)->jit_code);
}

static PtFilter current_filter(PtEngine *self) {
    LOCK_SCOPE(&self->lock);

    return self->filter;
}

static int pt_open_thread(Engine *engine, const RingRequest *request, Ring *ring, Error *error) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);
    PtFilter filter = current_filter(self);

    int r = ring_open(RING_AUX, pt_attr(self->pmu_type, &self->settings),
                      self->settings.buffer_bytes, request, ring, error);
    return r < 0 || filter.count == 0 ? r : filter_apply(&filter, ring, error);
}

static bool pt_on_new_code(Engine *engine, Visit *visit) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);
    PtFilter filter;
    Error ignored;

    if (!engine->tracee->request.filter)
        return false;
    filter_resolve(visit, &filter, &ignored);

    LOCK_SCOPE(&self->lock);
    bool changed = memcmp(&filter, &self->filter, sizeof(filter)) != 0;
    self->filter = filter;
    return changed;
}

static int pt_tune_thread(Engine *engine, const Ring *ring, Error *error) {
    PtFilter filter = current_filter(CONTAINER_OF(engine, PtEngine, engine));

    return filter_apply(&filter, ring, error);
}

static int pt_write_thread(const Engine *engine, _unused_ const Capture *capture,
                           const ThreadCopy *copy, ManifestThread *thread, Draft *draft,
                           Error *error) {
    return draft_add_thread_file(draft, thread, PT_FILE,
                                 buffer_bytes(&copy->rings[engine->first_ring].bytes), error);
}

static int explain_empty_rings(uint64_t running_ns, bool filtered, Strings *notes) {
    if (running_ns == 0)
        return strings_add(notes, "the PT ring is empty: the process has not run since attach "
                                  "(--engine sample shows where it sleeps)");
    if (filtered)
        return strings_add(notes,
                           "the PT ring is empty: the process ran for %s but never entered the "
                           "code that --filter names",
                           format_duration(running_ns).text);
    return strings_add(notes,
                       "the PT ring is empty although the process ran for %s: either it stayed in "
                       "the kernel, or the CPU writes no trace, as under a hypervisor that only "
                       "advertises PT and on older CPUs while a virtual machine runs",
                       format_duration(running_ns).text);
}

static int pt_write(Engine *engine, const Capture *capture, const Visit *visit, Draft *draft,
                    Error *error) {
    PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);
    const char *names = engine->tracee->request.filter;
    PtFilter filter = current_filter(self);
    Manifest *manifest = draft->manifest;
    uint64_t running_ns = 0, bytes = 0;

    manifest->pt = self->settings;
    for (size_t i = 0; i < filter.count; i++)
        if (ARRAY_PUSH(&manifest->pt.filters, filter.ranges[i]) < 0)
            return error_oom(error);

    ARRAY_FOREACH(copy, &capture->threads) {
        running_ns += (*copy)->running_ns;
        bytes += (*copy)->rings[engine->first_ring].bytes.count;
    }
    if (bytes == 0)
        explain_empty_rings(running_ns, filter.count > 0, &manifest->notes);
    if (names && filter.count == 0)
        strings_add(&manifest->notes, "--filter %s was not mapped, so everything was traced",
                    names);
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
    .create = pt_create,
    .stop = pt_stop,
    .open_thread = pt_open_thread,
    .on_new_code = pt_on_new_code,
    .tune_thread = pt_tune_thread,
    .write_thread = pt_write_thread,
    .write = pt_write,
    .whole_from = pt_whole_from,
};
