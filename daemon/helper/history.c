/* The operations of a history worker. history/process.h tells how it works inside. */
#include "common/clock.h"
#include "daemon/helper/history/perf-feed.h"
#include "daemon/helper/history/worker.h"
#include "daemon/helper/operations.h"

/* The request's attached bytes as an ARRAY, which borrows them. */
#define ATTACHED(Array)                       \
    ((Array){(void *)context->in.bytes.items, \
             context->in.bytes.count / sizeof(*((Array){0}).items)})

typedef ARRAY(HistoryThread) HistoryThreads;
typedef ARRAY(Sleeper) Sleepers;

static int explain(int code, Error *error) {
    return code < 0 ? error_set_errno(error, code, "the history worker failed") : 0;
}

static ProcessHistory *find(const Context *context, uint32_t session) {
    return context->history ? HASH_GET(context->history->processes, key, &(uint64_t){session})
                            : NULL;
}

/* Up to date with its feed. */
static ProcessHistory *find_current(const Context *context, uint32_t session) {
    ProcessHistory *process = find(context, session);

    if (process)
        history_worker_catch_up(context->history, process);
    return process;
}

SERVE(begin_history, Nothing, Nothing) {
    return explain(history_worker_new(WORKER_SOCKET_FD, TAKE_FD(context->in.fd), &context->history),
                   error);
}

SERVE(use_history_pipe, Nothing, Nothing) {
    context->history->usage_fd = TAKE_FD(context->in.fd);
    return 0;
}

SERVE(use_history_ring, uint64_t, Nothing) {
    return explain(history_worker_use_ring(context->history, TAKE_FD(context->in.fd), *request),
                   error);
}

SERVE(add_history, HistorySettings, Nothing) {
    return explain(history_worker_add(context->history, request), error);
}

SERVE(add_history_past, uint32_t, Nothing) {
    ProcessHistory *process = find(context, *request);

    if (!process)
        return explain(-ENOENT, error);
    history_worker_add_past(context->history, process, buffer_bytes(&context->in.bytes));
    return 0;
}

SERVE(remove_history, uint32_t, Nothing) {
    ProcessHistory *process = find(context, *request);

    if (process)
        history_worker_remove(context->history, process);
    return 0;
}

SERVE(list_history_threads, ThreadListing, Nothing) {
    ProcessHistory *process = find_current(context, request->session);
    HistoryThreads threads = ATTACHED(HistoryThreads);

    if (!process)
        return explain(-ENOENT, error);
    ARRAY_FOREACH(thread, &threads)
        process_list_thread(process, thread, request->listed_ns);
    history_worker_tidy(context->history, process, request->listed_ns);
    return 0;
}

SERVE(add_history_ring, RingHandover, Nothing) {
    ProcessHistory *process = find(context, request->session);
    int fd = context->in.fd;

    int r = process ? perf_feed_add_ring(process, request, TAKE_FD(context->in.fd)) : -ENOENT;
    if (r >= 0 && !request->has_wait_stacks)
        history_worker_watch(context->history, fd);
    return explain(r, error);
}

SERVE(remove_history_rings, ThreadOfSession, Nothing) {
    ProcessHistory *process = find(context, request->session);

    if (process)
        perf_feed_remove(process, request->tid);
    return 0;
}

SERVE(add_history_image, uint64_t, Nothing) {
    return explain(binaries_add(&context->history->binaries, *request, context->in.fd), error);
}

SERVE(set_history_code, CodeUpdate, CodeReply) {
    ProcessHistory *process = find_current(context, request->session);
    HistoryMappings mappings = ATTACHED(HistoryMappings);

    if (!process)
        return explain(-ENOENT, error);
    ARRAY_FOREACH(mapping, &mappings)
        if (!request->is_final && mapping->image &&
            !binaries_have(&context->history->binaries, mapping->image) &&
            buffer_append(&context->out.bytes, &mapping->image, sizeof(mapping->image)) < 0)
            return error_oom(error);
    if (context->out.bytes.count > 0)
        return 0;

    context->in.bytes = (Buffer){0};
    process_code_replace(&process->code, &mappings, request->known_ns);
    reply->has_new_runtime = process_runtime_find(&process->runtime, &process->code);
    process_release_held(process, false);
    return 0;
}

SERVE(start_runtime, RuntimeStart, RuntimeHook) {
    ProcessHistory *process = find(context, request->session);

    if (!process)
        return explain(-ENOENT, error);
    *reply = process_runtime_start(&process->runtime, request, &process->settings,
                                   TAKE_FD(context->in.fd));
    process_release_held(process, false);
    return 0;
}

SERVE(look_at_sleepers, LookRequest, Nothing) {
    ProcessHistory *process = find_current(context, request->session);
    Sleepers sleepers = ATTACHED(Sleepers);

    if (!process)
        return explain(-ENOENT, error);

    context->history->has_work_left |= process->stall_ns != 0;
    process->runtime.round++;
    process_read_title(process, &request->title,
                       HASH_COUNT(process->live) == 1 ? sleepers.items : NULL, context->in.fd);
    ARRAY_FOREACH(sleeper, &sleepers) {
        SleeperObject object = {sleeper->tid, process_look_at(process, sleeper, context->in.fd)};

        if (object.fd >= 0 && buffer_append(&context->out.bytes, &object, sizeof(object)) < 0)
            return error_oom(error);
    }
    return 0;
}

SERVE(look_at_goroutines, GoroutineLook, Nothing) {
    ProcessHistory *process = find(context, request->session);

    if (!process)
        return explain(-ENOENT, error);
    process_look_at_goroutines(process, request, context->in.fd);
    return 0;
}

SERVE(name_waited_objects, uint32_t, Nothing) {
    ProcessHistory *process = find(context, *request);
    SleeperObjects objects = ATTACHED(SleeperObjects);

    if (!process)
        return explain(-ENOENT, error);
    ARRAY_FOREACH(object, &objects)
        process_name_object(process, object);
    return 0;
}

SERVE(take_history, HistoryRequest, HistoryReply) {
    ProcessHistory *process = find_current(context, request->session);
    ThreadStatuses statuses = ATTACHED(ThreadStatuses);
    HistoryRequest current = *request;

    if (!process)
        return explain(-ENOENT, error);

    process_release_held(process, true);
    history_worker_tidy(context->history, process, request->frozen_ns);
    if (!process->settings.hooked) {
        current.seen_ns = clock_ns(RECORDING_CLOCK);
        ARRAY_FOREACH(status, &statuses)
            perf_feed_describe(process, status);
    }
    return explain(
        process_export(process, &current, &statuses, context->in.fd, reply, &context->out.bytes),
        error);
}
