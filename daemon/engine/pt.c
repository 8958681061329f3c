#include "daemon/engine/pt.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/quantity.h"

typedef struct PtEngine {
    Engine engine;
    uint32_t pmu_type;
    PtSettings settings;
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

static int pt_create(const EngineSetup *setup, Engine **ret, Error *error) {
    const AttachRequest *request = setup->request;
    PtPmu pmu;

    int r = pt_pmu_read(PT_SYSFS_DIRECTORY, &pmu, error);
    if (r >= 0 && request->filter)
        r = check_filter(&pmu, request->filter, error);
    if (r < 0)
        return r;

    Timing wanted = request->timing ?: TIMING_NORMAL, timing = pt_pmu_best_timing(&pmu, wanted);
    if (timing != wanted)
        strings_add(setup->notes, "this CPU does not offer --timing %s; stepping down to %s: %s",
                    timing_names[wanted], timing_names[timing], timing_packets[timing]);

    PtEngine *self = malloc(sizeof(*self));
    if (!self)
        return error_oom(error);
    *self = (PtEngine){{&pt_engine}, pmu.type, pt_pmu_settings(&pmu, timing, setup->buffer_bytes)};
    *ret = &self->engine;
    return 0;
}

static int pt_open_thread(const Engine *engine, const RingRequest *request,
                          Ring rings[STREAM_COUNT], Error *error) {
    const PtEngine *self = CONTAINER_OF(engine, PtEngine, engine);

    return ring_open(RING_AUX, pt_attr(self->pmu_type, &self->settings),
                     self->settings.buffer_bytes, request, &rings[STREAM_PT], error);
}

static void pt_describe(const Engine *engine, Manifest *manifest) {
    manifest->pt = CONTAINER_OF(engine, PtEngine, engine)->settings;
}

const EngineType pt_engine = {
    .name = "pt",
    .buffer_offset = offsetof(AttachRequest, pt_buffer_bytes),
    .probe = pt_probe,
    .create = pt_create,
    .open_thread = pt_open_thread,
    .describe = pt_describe,
};

/*
 * The ranges are absolute. The kernel's other form, a file and offsets, would have root follow a
 * user's path, and binds to the wrong segment when a range starts where the text does.
 */
int pt_set_filter(const Ring *ring, const PtFilter *filter, Error *error) {
    char text[PT_MAX_FILTERS * sizeof("filter 0x0123456789abcdef/0x0123456789abcdef,")] = "";
    size_t length = 0;

    if (!ring_is_open(ring))
        return 0;
    for (const AddressRange *range = filter->ranges; range < filter->ranges + filter->count;
         range++)
        length += (size_t)snprintf(text + length, sizeof(text) - length,
                                   "%sfilter 0x%" PRIx64 "/0x%" PRIx64, length ? "," : "",
                                   range->start, range->end - range->start);

    if (ioctl(ring->fd, PERF_EVENT_IOC_SET_FILTER, text) < 0)
        return error_set_errno(error, negative_errno(), "the kernel refuses the filter '%s'", text);
    return 0;
}

int pt_explain_empty_rings(uint64_t running_ns, bool filtered, Strings *notes) {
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
