/*
 * A worker copies the rings into a memfd of the daemon's, checks the events, and tells which part
 * is which thread's. To the daemon the events are opaque, and what the worker tells is checked.
 */
#include "daemon/engine/trail/copy.h"

#include <inttypes.h>

#include "common/cursor.h"
#include "common/text.h"
#include "daemon/engine/trail/buffer.h"
#include "daemon/engine/trail/sites.h"

typedef struct Part {
    TrailPart told;
    const ThreadCopy *thread;
} Part;

typedef ARRAY(Part) Parts;

typedef struct TrailCopy {
    Worker *worker; /* In the first job. */
    int pause_result;
    Error pause_error;
    TrailBuffer buffer;
    TrailSplitReply split;
    Parts parts; /* By thread and time, once complete. */
} TrailCopy;

static TrailCopy *copy_of(const Engine *engine, const Capture *capture) {
    return capture->own[engine->number];
}

/* The second time, it only reports a pause that has failed. */
static int begin_copy(Engine *engine, Capture *capture, Error *error) {
    void **own = &capture->own[engine->number];

    if (!*own && !(*own = calloc(1, sizeof(TrailCopy))))
        return error_oom(error);

    TrailCopy *copy = *own;
    if (copy->pause_result < 0)
        return error_set(error, copy->pause_result, "%s", copy->pause_error.text);
    return copy->worker
               ? 0
               : trail_area_enter(CONTAINER_OF(engine, TrailEngine, engine), &copy->worker, error);
}

void trail_free_copy(void *own) {
    _cleanup_free_ TrailCopy *copy = own;

    if (!copy)
        return;
    trail_buffer_put(&copy->buffer);
    array_clear(&copy->parts);
}

static int share_memory(const Engine *engine, TrailCopy *copy, uint64_t event_bytes, Error *error) {
    int r = trail_buffer_get(engine, event_bytes + TRAIL_NAMES_BYTES, &copy->buffer);
    if (r < 0)
        return error_set_errno(error, r, "cannot get memory for a snapshot");
    return call_prepare_trail_copy(copy->worker, &event_bytes, (Attachment){copy->buffer.fd}, NULL,
                                   NULL, error);
}

int trail_prepare(Engine *engine, Capture *capture, Error *error) {
    uint64_t bytes = 0;

    int r = begin_copy(engine, capture, error);
    if (r >= 0)
        r = call_plan_trail_copy(copy_of(engine, capture)->worker, NULL, NO_ATTACHMENT, &bytes,
                                 NULL, error);
    bytes = MIN(bytes, TRAIL_COPY_MAX_BYTES);
    if (r >= 0)
        r = charge_add(&capture->memory, bytes, error);
    return r < 0 ? r : share_memory(engine, copy_of(engine, capture), bytes, error);
}

void trail_freeze(Engine *engine, Capture *capture) {
    Error error;

    int r = begin_copy(engine, capture, &error);
    TrailCopy *copy = copy_of(engine, capture);
    if (r >= 0)
        r = call_switch_trail(copy->worker, &(TrailAction){TRAIL_PAUSE}, NO_ATTACHMENT, NULL, NULL,
                              &error);
    if (r < 0 && copy)
        copy->pause_result = error_set(&copy->pause_error, r, "%s", error.text);
}

int trail_copy(Engine *engine, Capture *capture, Error *error) {
    Error ignored;

    int r = begin_copy(engine, capture, error);
    TrailCopy *copy = copy_of(engine, capture);
    if (r >= 0)
        r = copy->buffer.memory.data
                ? call_take_trail_copy(copy->worker, NULL, NO_ATTACHMENT, NULL, NULL, error)
                : error_oom(error);
    if (r < 0)
        trail_area_switch(CONTAINER_OF(engine, TrailEngine, engine), TRAIL_RUN, &ignored);
    return r;
}

static bool lies_within(Span span, Bytes memory) {
    return span.start <= memory.size && span.size <= memory.size - span.start;
}

static Bytes bytes_at(const TrailCopy *copy, Span span) {
    return (Bytes){copy->buffer.memory.data + span.start, span.size};
}

int trail_finish_copy(Engine *engine, Capture *capture, Error *error) {
    _cleanup_(attachment_clear) Attachment out = NO_ATTACHMENT;
    TrailCopy *copy = copy_of(engine, capture);
    TrailSplitRequest request = {
        tsc_conversion_between(&engine->tracee->started, &capture->frozen_at),
        capture->frozen_at.ns, capture->exec_ns};
    uint64_t total = 0; /* Parts that overlap could have the daemon copy and write without bound. */

    int r = call_split_trail_copy(copy->worker, &request, NO_ATTACHMENT, &copy->split, &out, error);
    bool sound = lies_within(copy->split.names, copy->buffer.memory) &&
                 out.bytes.count <= TRAIL_MAX_PARTS * sizeof(TrailPart);
    for (Cursor cursor = cursor_over(buffer_bytes(&out.bytes)); sound && cursor.left > 0;) {
        Part part = {0};

        cursor_read(&cursor, &part.told, sizeof(part.told));
        part.told.name[sizeof(part.told.name) - 1] = '\0';
        total += part.told.events.size;
        sound = !cursor.failed && lies_within(part.told.events, copy->buffer.memory) &&
                total <= copy->buffer.memory.size;
        if (ARRAY_PUSH(&copy->parts, part) < 0)
            return error_oom(error);
    }
    return sound ? r
                 : error_set(error, -EBADMSG, "a worker process named places that make no sense");
}

typedef struct Known {
    pid_t inner_tid;
    const ThreadCopy *thread;
} Known;

typedef ARRAY(Known) Knowns;

static int compare_known(const void *a, const void *b) {
    const Known *left = a, *right = b;

    return COMPARE(left->inner_tid, right->inner_tid)
               ?: COMPARE(right->thread->end_ns, left->thread->end_ns);
}

/* The thread with its tid that ended first, but not before the part began. */
static const ThreadCopy *find_thread(const Knowns *sorted, const TrailPart *part) {
    for (size_t n = ARRAY_COUNT_UP_TO(sorted, inner_tid, part->inner_tid);
         n > 0 && sorted->items[n - 1].inner_tid == part->inner_tid; n--)
        if (sorted->items[n - 1].thread->end_ns >= part->first_ns)
            return sorted->items[n - 1].thread;
    return NULL;
}

static const ThreadCopy *add_unseen_thread(Capture *capture, const TrailPart *part) {
    ThreadCopy thread = {
        .tid = part->inner_tid, part->inner_tid, .start_ns = part->first_ns, part->last_ns};

    memcpy(thread.name.text, part->name, sizeof(thread.name.text));
    return thread_copies_add(&capture->threads, &thread);
}

static int compare_parts(const void *a, const void *b) {
    const Part *left = a, *right = b;

    return COMPARE((uintptr_t)left->thread, (uintptr_t)right->thread)
               ?: COMPARE(left->told.first_ns, right->told.first_ns);
}

int trail_complete(Engine *engine, Capture *capture, _unused_ const Visit *visit, Error *error) {
    _cleanup_(array_clear) Knowns known = {0};
    Parts *parts = &copy_of(engine, capture)->parts;

    ARRAY_FOREACH(thread, &capture->threads)
        if (ARRAY_PUSH(&known, (Known){(*thread)->inner_tid, *thread}) < 0)
            return error_oom(error);
    ARRAY_SORT(&known, compare_known);

    ARRAY_FOREACH(part, parts) {
        part->thread = find_thread(&known, &part->told) ?: add_unseen_thread(capture, &part->told);
        if (!part->thread)
            return error_oom(error);
    }
    ARRAY_SORT(parts, compare_parts);
    return 0;
}

/* A thread has several only across an exec. They are borrowed. */
static Parts parts_of(const TrailCopy *copy, const ThreadCopy *thread) {
    size_t end = ARRAY_COUNT_UP_TO(&copy->parts, thread, thread), first = end;

    while (first > 0 && copy->parts.items[first - 1].thread == thread)
        first--;
    return first < end ? (Parts){copy->parts.items + first, end - first} : (Parts){0};
}

int trail_write_thread(const Engine *engine, const Capture *capture, const ThreadCopy *thread_copy,
                       ManifestThread *thread, Draft *draft, Error *error) {
    _cleanup_(array_clear) Buffer joined = {0};
    const TrailCopy *copy = copy_of(engine, capture);
    Parts parts = parts_of(copy, thread_copy);
    Bytes events = {0};

    ARRAY_FOREACH(part, &parts) {
        events = bytes_at(copy, part->told.events);
        thread->start_ns = MIN(thread->start_ns, part->told.first_ns);

        /* A brief thread may have named itself before the daemon listened. */
        if ((*part->told.name && text_assign(&thread->name, part->told.name) < 0) ||
            (parts.count > 1 && buffer_append(&joined, events.data, events.size) < 0))
            return error_oom(error);
    }
    return parts.count == 0
               ? 0
               : draft_add_thread_file(draft, thread, TRAIL_FILE,
                                       parts.count > 1 ? buffer_bytes(&joined) : events, error);
}

int trail_write(Engine *engine, const Capture *capture, _unused_ const Visit *visit, Draft *draft,
                Error *error) {
    const TrailCopy *copy = copy_of(engine, capture);
    const TrailSplitReply *split = &copy->split;
    Manifest *manifest = draft->manifest;

    manifest->trail.buffer_bytes = CONTAINER_OF(engine, TrailEngine, engine)->area.ring_bytes;
    if (trail_sites_describe(CONTAINER_OF(engine, TrailEngine, engine), capture->frozen_at.ns,
                             manifest) < 0)
        return error_oom(error);
    if (split->dropped_parts > 0)
        strings_add(&manifest->notes, "the %" PRIu64 " threads that ended first are left out",
                    split->dropped_parts);
    if (*split->note.text)
        strings_add(&manifest->notes, "%.*s", (int)sizeof(split->note.text), split->note.text);
    return split->names.size == 0
               ? 0
               : draft_add_file(draft, TRAIL_NAMES_FILE, bytes_at(copy, split->names), error);
}

uint64_t trail_whole_from(const Engine *engine, const Capture *capture, const ThreadCopy *thread) {
    Parts parts = parts_of(copy_of(engine, capture), thread);
    uint64_t from_ns = 0;

    ARRAY_FOREACH(part, &parts)
        if (part->told.wrapped)
            from_ns = part->told.first_ns;
    return from_ns;
}

uint64_t trail_kept_from(const Engine *engine, const Capture *capture) {
    uint64_t from_ns = UINT64_MAX;

    ARRAY_FOREACH(part, &copy_of(engine, capture)->parts)
        from_ns = MIN(from_ns, part->told.first_ns);
    return from_ns;
}
