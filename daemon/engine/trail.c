#include "daemon/engine/trail.h"

#include "common/quantity.h"

typedef struct TrailEngine {
    Engine engine;
    TrailArea area;
} TrailEngine;

const TrailArea *engines_trail_area(const Engines *engines) {
    ARRAY_FOREACH(engine, engines)
        if ((*engine)->type == &trail_engine)
            return &CONTAINER_OF(*engine, TrailEngine, engine)->area;
    return NULL;
}

/* Mappings and threads are followed through perf events, whatever the engine. */
static int trail_probe(Error *detail) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
    };
    _cleanup_close_ int fd = perf_event_open_disabled(attr, 0, detail);

    return fd < 0 ? fd
                  : error_set(detail, 0, "every call, in programs that are built with libpttrail");
}

static int trail_create(const EngineSetup *setup, Engine **ret, Error *error) {
    _cleanup_free_ TrailEngine *self = malloc(sizeof(*self));
    _cleanup_close_ int path_fd = -1;

    if (!self)
        return error_oom(error);

    self->engine.type = &trail_engine;
    int r = worker_open_trail(setup->worker, &path_fd, error);
    if (r >= 0)
        r = trail_area_open(path_fd, setup->target->inner_pid, setup->buffer_bytes, &self->area,
                            error);
    if (r < 0)
        return r;

    if (self->area.ring_bytes < setup->buffer_bytes)
        strings_add(setup->notes, "the trail buffer is %s, the most that this process has room for",
                    format_size(self->area.ring_bytes).text);
    *ret = &TAKE_PTR(self)->engine;
    return 0;
}

static void trail_start(const Engine *engine) {
    trail_area_run(&CONTAINER_OF(engine, TrailEngine, engine)->area);
}

static void trail_stop(Engine *engine) {
    trail_area_close(&CONTAINER_OF(engine, TrailEngine, engine)->area);
}

static void trail_describe(const Engine *engine, Manifest *manifest) {
    manifest->trail.buffer_bytes = CONTAINER_OF(engine, TrailEngine, engine)->area.ring_bytes;
}

const EngineType trail_engine = {
    .name = "trail",
    .buffer_offset = offsetof(AttachRequest, trail_buffer_bytes),
    .probe = trail_probe,
    .create = trail_create,
    .start = trail_start,
    .stop = trail_stop,
    .describe = trail_describe,
};
