/* --format events: JSON Lines for scripts. There can be millions, so json-c only quotes names. */
#include "client/export/export.h"
#include "client/report/by-symbol.h"
#include "common/json.h"

typedef struct HeldLine {
    uint64_t time_ns;
    size_t end; /* Within held_text. */
} HeldLine;

typedef struct Events {
    SliceSink sink;
    Output *output;
    bool shows_pids; /* The trace has several processes. */
    Track track;
    Buffer *text; /* Where this track's lines go. */
    bool out_of_memory;
    ARRAY(char *) quoted_names; /* By symbol. */
    ARRAY(const Symbol *) stack;

    /* A thread's lines are in time order, so its samples wait here to go between its calls. */
    Buffer held_text;
    ARRAY(HeldLine) held;
    size_t released;
} Events;

static inline void put_bytes(Events *events, const void *data, size_t size) {
    Buffer *text = events->text;

    if (ARRAY_RESERVE(text, size) < 0) {
        events->out_of_memory = true;
        return;
    }
    memcpy(text->items + text->count, data, size);
    text->count += size;
}

/* NULL stands for a failed allocation. */
static inline void put(Events *events, const char *text) {
    if (text)
        put_bytes(events, text, strlen(text));
    else
        events->out_of_memory = true;
}

static inline void put_number(Events *events, const char *before, uint64_t value, unsigned base) {
    char digits[sizeof("18446744073709551615")], *end = digits + sizeof(digits), *first = end;

    do
        *--first = "0123456789abcdef"[value % base];
    while ((value /= base) > 0);
    put(events, before);
    put_bytes(events, first, (size_t)(end - first));
}

static char *quote(const char *text) {
    _cleanup_json_ json_object *string = json_new_text(text);
    const char *quoted = string ? json_to_line(string) : NULL;

    return quoted ? strdup(quoted) : NULL;
}

static void put_name(Events *events, const Symbol *symbol) {
    char **quoted = BY_SYMBOL(&events->quoted_names, symbol);

    if (quoted && !*quoted)
        *quoted = quote(symbol->name);
    put(events, quoted ? *quoted : NULL);
}

static void put_stack(Events *events) {
    put(events, ",\"stack\":[");
    ARRAY_FOREACH(symbol, &events->stack) {
        if (symbol != events->stack.items)
            put(events, ",");
        put_name(events, *symbol);
    }
    put(events, "]");
}

static void put_gap(Events *events, const SliceEvent *gap) {
    _cleanup_free_ char *cause = quote(gap->cause);

    put(events, "\"[gap]\",\"cause\":");
    put(events, cause);
    put_number(events, ",\"durationNs\":", gap->until_ns - gap->time_ns, 10);
}

static void put_total(Events *events, const SliceEvent *total) {
    put_name(events, events->stack.items[total->depth]);
    put_number(events, ",\"count\":", total->count, 10);
    put_number(events, ",\"durationNs\":", total->until_ns - total->time_ns, 10);
}

static void put_line(Events *events, const SliceEvent *slice, const char *kind) {
    bool has_address = slice->kind != SLICE_GAP && slice->kind != SLICE_TOTAL;

    put_number(events, "{\"ts\":", slice->time_ns, 10);
    if (events->shows_pids)
        put_number(events, ",\"pid\":", (uint64_t)events->track.thread->pid, 10);
    put_number(events, ",\"tid\":", (uint64_t)events->track.thread->info->tid, 10);
    put(events, ",\"kind\":\"");
    put(events, kind);
    put_number(events, "\",\"address\":\"0x", has_address ? slice->address : 0, 16);
    put(events, "\",\"name\":");
    if (slice->kind == SLICE_GAP)
        put_gap(events, slice);
    else if (slice->kind == SLICE_TOTAL)
        put_total(events, slice);
    else
        put_name(events, slice->symbol);
    put_number(events, ",\"depth\":", slice->depth, 10);

    if (events->track.time_quality != TIME_MEASURED) {
        put(events, ",\"timing\":\"");
        put(events, time_quality_name(events->track.time_quality));
        put(events, "\"");
    }
    if (slice->kind == SLICE_SAMPLE || slice->kind == SLICE_WAIT || slice->kind == SLICE_TOTAL)
        put_stack(events);
    put(events, "}\n");
}

/* NULL for what was not executed or sampled, but only worked out. */
static const char *line_kind(const SliceEvent *slice) {
    if (slice->evidence == SEEN_LANDING)
        return "jump";

    switch ((SliceKind)slice->kind) {
    case SLICE_BEGIN:
        return slice->evidence == SEEN_CALL ? "call" : slice->evidence == SEEN_JUMP ? "jump" : NULL;
    case SLICE_END:
        return slice->evidence == SEEN_CALL ? "return" : NULL;
    case SLICE_SAMPLE:
    case SLICE_WAIT:
        return "sample";
    case SLICE_TOTAL:
        return "total";
    case SLICE_GAP:
        return "gap";
    case SLICE_RUN:
        break;
    }
    return NULL;
}

static int release_held(Events *events, uint64_t until_ns, Error *error) {
    const HeldLine *lines = events->held.items;

    for (; events->released < events->held.count; events->released++) {
        const HeldLine *line = &lines[events->released];
        size_t start = line == lines ? 0 : line[-1].end;
        if (line->time_ns > until_ns)
            break;

        put_bytes(events, events->held_text.items + start, line->end - start);
        int r = output_drain(events->output, error);
        if (r < 0)
            return r;
    }
    return events->out_of_memory ? error_oom(error) : 0;
}

static int write_slice(Events *events, const SliceEvent *slice, Error *error) {
    const char *kind = line_kind(slice);

    if (slice->kind == SLICE_BEGIN && ARRAY_PUSH(&events->stack, slice->symbol) < 0)
        return error_oom(error);
    if (slice->kind == SLICE_END && events->stack.count > 0)
        events->stack.count--;
    if (!kind)
        return 0;

    /* A jump into an older frame begins nothing, so its line names the frame that is left open. */
    SliceEvent landing;
    if (slice->kind == SLICE_END && slice->evidence == SEEN_LANDING && events->stack.count > 0) {
        landing = *slice;
        landing.symbol = events->stack.items[events->stack.count - 1];
        landing.depth--;
        slice = &landing;
    }

    if (!events->track.last_of_thread) {
        put_line(events, slice, kind);
        HeldLine line = {slice->time_ns, events->held_text.count};
        return ARRAY_PUSH(&events->held, line) < 0 ? error_oom(error) : 0;
    }

    int r = release_held(events, slice->time_ns, error);
    if (r >= 0)
        put_line(events, slice, kind);
    return r;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Events *events = CONTAINER_OF(sink, Events, sink);

    for (size_t i = 0; i < count; i++) {
        int r = write_slice(events, &slices[i], error);
        if (r < 0)
            return r;
    }
    return events->out_of_memory ? error_oom(error) : output_drain(events->output, error);
}

static int finish_thread(SliceSink *sink, Error *error) {
    Events *events = CONTAINER_OF(sink, Events, sink);

    int r = release_held(events, UINT64_MAX, error);
    events->held.count = events->held_text.count = events->released = 0;
    return r;
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Events *events = CONTAINER_OF(sink, Events, sink);

    int r = events->track.last_of_thread ? finish_thread(sink, error) : 0;
    events->track = *track;
    events->text = track->last_of_thread ? &events->output->buffer : &events->held_text;
    return r;
}

static void events_free(SliceSink *sink) {
    Events *events = CONTAINER_OF(sink, Events, sink);

    ARRAY_CLEAR_WITH(&events->quoted_names, freep);
    array_clear(&events->stack);
    array_clear(&events->held_text);
    array_clear(&events->held);
    free(events);
}

int events_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    Events *events = malloc(sizeof(*events));
    if (!events)
        return -ENOMEM;

    *events = (Events){{begin_track, write_slices, finish_thread, events_free},
                       output,
                       trace->processes.count > 1};
    *ret = &events->sink;
    return 0;
}
