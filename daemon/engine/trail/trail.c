/* The trail engine switches on the rings that libpttrail keeps in a process, and copies them. */
#include "common/quantity.h"
#include "daemon/engine/trail/buffer.h"
#include "daemon/engine/trail/copy.h"
#include "daemon/engine/trail/sites.h"

/* Without the hooks, mappings and threads are followed through perf events. */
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

static void trail_stop(Engine *engine) {
    TrailEngine *self = CONTAINER_OF(engine, TrailEngine, engine);
    Error error;

    if (trail_area_switch(self, TRAIL_END, &error) < 0)
        log_about(&engine->tracee->subject, LOG_WARNING, "libpttrail goes on recording: %s",
                  error.text);
    trail_sites_close(self);
    trail_area_close(self);
    trail_buffer_forget(engine);
}

static int trail_create(const EngineSetup *setup, Engine **ret, Error *error) {
    _cleanup_free_ TrailEngine *self = malloc(sizeof(*self));

    int r = self ? trail_area_open(self, setup, error) : error_oom(error);
    if (r < 0)
        return r;

    r = trail_sites_open(self, setup, error);
    if (r < 0) {
        trail_stop(&self->engine);
        return r;
    }
    if (self->area.ring_bytes < setup->buffer_bytes)
        strings_add(setup->notes, "the trail buffer is %s, the most that this process has room for",
                    format_size(self->area.ring_bytes).text);
    *ret = &TAKE_PTR(self)->engine;
    return 0;
}

static int trail_start(Engine *engine, Error *error) {
    TrailEngine *self = CONTAINER_OF(engine, TrailEngine, engine);

    int r = trail_area_switch(self, TRAIL_RUN, error);
    if (r >= 0)
        trail_sites_serve(self); /* Any that have come since trail_create(). */
    return r;
}

static bool trail_take_request(Engine *engine, ProgramRequest *ret) {
    TrailRequest request;
    Worker *worker;
    Error ignored;

    trail_sites_serve(CONTAINER_OF(engine, TrailEngine, engine));
    if (trail_area_enter(CONTAINER_OF(engine, TrailEngine, engine), &worker, &ignored) < 0 ||
        call_take_trail_request(worker, NULL, NO_ATTACHMENT, &request, NULL, &ignored) < 0)
        return false;

    *ret = (ProgramRequest){(pid_t)(request.tid & INT32_MAX), request.tsc, request.total};
    error_format(&ret->reason, 0, "%.*s", (int)sizeof(request.reason) - 1, request.reason);
    return request.state == TRAIL_REQUEST_MADE;
}

const EngineType trail_engine = {
    .name = "trail",
    .buffer_offset = offsetof(AttachRequest, trail_buffer_bytes),
    .options = {ENGINE_OPTION("--overhead", overhead)},
    .sees_all_threads = true,
    .probe = trail_probe,
    .create = trail_create,
    .start = trail_start,
    .stop = trail_stop,
    .take_request = trail_take_request,
    .prepare = trail_prepare,
    .freeze = trail_freeze,
    .copy = trail_copy,
    .finish_copy = trail_finish_copy,
    .free_copy = trail_free_copy,
    .complete = trail_complete,
    .write_thread = trail_write_thread,
    .write = trail_write,
    .whole_from = trail_whole_from,
    .kept_from = trail_kept_from,
};
