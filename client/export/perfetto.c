/*
 * Slices in Perfetto's format (perfetto-stream.h). Names are spelt out once for each track, which
 * leaves about a dozen bytes for a begin or an end.
 */
#include <inttypes.h>

#include "client/export/export.h"
#include "client/export/perfetto-marks.h"
#include "client/export/processes.h"
#include "client/export/warm-up.h"
#include "client/report/by-symbol.h"
#include "client/trace/history-names.h"
#include "client/trace/history.h"
#include "common/text.h"

enum { MAX_LEVELS = 254 }; /* Perfetto misreports slices that lie deeper, or drops them. */

/*
 * A plain begin or end, ready to be copied: all of its packet but the timestamp's value. That comes
 * last, because the compressor finds longer repeats if the name and the time lie side by side.
 */
typedef struct Template {
    uint8_t bytes[32];
    uint8_t size;
    uint32_t sequence; /* The one that it is valid for. */
} Template;

typedef struct Name {
    Template begin;
    uint32_t iid; /* Of its name, and of its source location if it has one. */
    SourceLine source;
} Name;

typedef struct Perfetto {
    SliceSink sink;
    PerfettoStream stream;
    WarmUp warm_up;
    bool measured;
    ARRAY(Name) names; /* By symbol. */
    uint32_t last_iid; /* They go by first use, so the file does not depend on who decoded what. */
    Template end;
    const TraceThread *thread;
    HistoryReader history;     /* That thread's. */
    uint32_t *first_sequences; /* By thread: that of its own track, or 0. */
    uint64_t too_deep;
    bool cut_inside; /* The slice at the last level has lost children. */

    /* As they were before the draft, and when its stretch starts. */
    uint64_t earlier_time_ns;
    uint64_t earlier_too_deep;
    HistoryReader earlier_history;
    uint64_t draft_start_ns;
} Perfetto;

/* A thread's first track is the thread's own; one from another engine hangs below it. */
static int write_track(Perfetto *perfetto, const Track *track) {
    const TraceThread *thread = track->thread;
    _cleanup_free_ char *name = text_to_utf8(thread->info->name ?: "");
    uint8_t *at = name ? reserve(&perfetto->stream, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    at = pb_number(descriptor, TRACK_UUID, sequence_uuid(perfetto->stream.sequence));
    if (thread == perfetto->thread) {
        at = pb_number(at, TRACK_PARENT, sequence_uuid(perfetto->stream.sequence - 1));
        at = pb_string(at, TRACK_NAME, track->engine);
    } else {
        uint8_t *details = pb_begin(at, TRACK_THREAD);

        at = pb_number(details, THREAD_PID, (uint64_t)thread->pid);
        at = pb_number(at, THREAD_TID, (uint64_t)thread->info->tid);
        at = pb_end(pb_string(at, THREAD_NAME, name), details);
    }
    return written(&perfetto->stream, pb_end(pb_end(at, descriptor), packet));
}

/* The fields of an event that begins a slice of this name, or without one ends a slice. */
static uint8_t *put_event_fields(uint8_t *at, const Perfetto *perfetto, const Name *name) {
    if (!name)
        return pb_number(at, EVENT_TYPE, EVENT_TYPE_END);

    at = pb_number(pb_number(at, EVENT_TYPE, EVENT_TYPE_BEGIN), EVENT_NAME_IID, name->iid);
    if (name->source.file)
        at = pb_number(at, EVENT_SOURCE_LOCATION_IID, name->iid);
    return perfetto->measured ? at : pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TIME_QUALITY);
}

static Template make_template(const Perfetto *perfetto, const Name *name) {
    Template template = {.sequence = perfetto->stream.sequence};
    uint8_t *packet = pb_begin(template.bytes, TRACE_PACKET);
    uint8_t *event = pb_begin(put_sequence(packet, &perfetto->stream), PACKET_TRACK_EVENT);
    uint8_t *at = pb_end(put_event_fields(event, perfetto, name), event);

    template.size =
        (uint8_t)(pb_varint(at, PB_KEY(PACKET_TIMESTAMP, PB_WIRE_VARINT)) - template.bytes);
    return template;
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    stream_next_sequence(&perfetto->stream);
    perfetto->measured = track->time_quality == TIME_MEASURED;
    if (stream_describe_process(&perfetto->stream, track->thread->pid,
                                process_name_of(perfetto->stream.trace, track->thread),
                                track->time_quality) < 0 ||
        write_track(perfetto, track) < 0 ||
        stream_start_sequence(&perfetto->stream, track->time_quality) < 0)
        return error_oom(error);

    if (perfetto->thread != track->thread)
        perfetto->first_sequences[track->thread - perfetto->stream.trace->threads.items] =
            perfetto->stream.sequence;
    perfetto->thread = track->thread;
    perfetto->history = history_reader(perfetto->stream.trace, track->thread);
    perfetto->end = make_template(perfetto, NULL);
    return 0;
}

static int write_name(Perfetto *perfetto, const Symbol *symbol, const Name *name) {
    _cleanup_free_ char *text = text_to_utf8(symbol->name);
    _cleanup_free_ char *file = text_to_utf8(name->source.file ?: "");
    uint8_t *at = text && file ? reserve(&perfetto->stream, strlen(text) + strlen(file)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *interned = pb_begin(put_header(packet, &perfetto->stream, perfetto->stream.time_ns),
                                 PACKET_INTERNED_DATA);
    at = put_interned(interned, INTERNED_EVENT_NAME, name->iid, text);
    if (name->source.file) {
        uint8_t *location = pb_begin(at, INTERNED_SOURCE_LOCATION);

        at = pb_string(pb_number(location, INTERNED_IID, name->iid), LOCATION_FILE, file);
        at = pb_end(pb_number(at, LOCATION_LINE, name->source.line), location);
    }
    return written(&perfetto->stream, pb_end(pb_end(at, interned), packet));
}

/* Spells the name out if this sequence lacks it. NULL without memory. */
static const Name *intern_name(Perfetto *perfetto, const Symbol *symbol) {
    Name *name = BY_SYMBOL(&perfetto->names, symbol);

    if (!name || name->begin.sequence == perfetto->stream.sequence)
        return name;

    if (name->iid == 0)
        *name = (Name){.iid = ++perfetto->last_iid, .source = symbol_source(symbol)};
    name->begin = make_template(perfetto, name);
    return write_name(perfetto, symbol, name) < 0 ? NULL : name;
}

static int write_begin(Perfetto *perfetto, const SliceEvent *slice) {
    const Name *name = intern_name(perfetto, slice->symbol);
    uint8_t *at = name ? reserve(&perfetto->stream, 0) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event =
        pb_begin(put_header(packet, &perfetto->stream, slice->time_ns), PACKET_TRACK_EVENT);
    at = put_event_fields(event, perfetto, name);
    if (unlikely(slice->evidence == SEEN_INFERRED)) {
        at = pb_number(at, EVENT_CATEGORY_IID, CATEGORY_INFERRED);
        at = put_annotation(at, "start", "not seen: it may have begun earlier");
    }
    if (unlikely(slice->evidence == SEEN_CLIPPED))
        at = put_annotation(at, "start", "clipped by --from");
    return written(&perfetto->stream, pb_end(pb_end(at, event), packet));
}

/* What the history says of the wait that ends here, if this is one. */
static const WaitFacts *facts_of_wait(Perfetto *perfetto, const SliceEvent *end) {
    if (!end->symbol || end->symbol->kind != SYMBOL_STATE ||
        !streq(end->symbol->name, STATE_BLOCKED))
        return NULL;

    const HistoryEntry *wait = history_blocked_at(
        &perfetto->history, end->time_ns - (end->time_ns - perfetto->stream.time_ns + 1) / 2);
    return wait ? &wait->facts : NULL;
}

static int write_end(Perfetto *perfetto, const SliceEvent *slice) {
    const WaitFacts *facts = facts_of_wait(perfetto, slice);
    _cleanup_free_ char *bytes =
        facts && facts->object ? history_name_object(perfetto->stream.trace, facts) : NULL;
    _cleanup_free_ char *object = bytes ? text_to_utf8(bytes) : NULL;
    uint8_t *at = reserve(&perfetto->stream, strlen(object ?: ""));
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event =
        pb_begin(put_header(packet, &perfetto->stream, slice->time_ns), PACKET_TRACK_EVENT);
    at = put_event_fields(event, perfetto, NULL);
    if (facts && facts->in_syscall)
        at = put_annotation(at, "syscall", history_name_syscall(facts).text);
    if (object)
        at = put_annotation(at, "object", object);
    if (unlikely(slice->evidence == SEEN_INFERRED))
        at = put_annotation(at, "end", "not seen: inferred from what came next, if anything");
    if (unlikely(slice->evidence == SEEN_CLIPPED))
        at = put_annotation(at, "end", "clipped by --to");
    if (unlikely(perfetto->cut_inside)) {
        at = put_annotation(at, "children", "left out: too deep for Perfetto");
        perfetto->cut_inside = false;
    }
    return written(&perfetto->stream, pb_end(pb_end(at, event), packet));
}

static int write_gap(Perfetto *perfetto, const SliceEvent *gap) {
    _cleanup_free_ char *cause = text_to_utf8(gap->cause);
    _cleanup_free_ char *name = cause ? text_format("[gap: %s]", cause) : NULL;
    uint8_t *at = name ? reserve(&perfetto->stream, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event =
        pb_begin(put_header(packet, &perfetto->stream, gap->time_ns), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_BEGIN);
    at = pb_number(at, EVENT_CATEGORY_IID, CATEGORY_GAP);
    written(&perfetto->stream, pb_end(pb_end(pb_string(at, EVENT_NAME, name), event), packet));
    return write_end(perfetto, &(SliceEvent){.time_ns = gap->until_ns});
}

/* A slice of its own, inside those of the stack that it adds up. */
static int write_total(Perfetto *perfetto, const SliceEvent *total) {
    char count[sizeof("18446744073709551615")];
    uint8_t *at = reserve(&perfetto->stream, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event =
        pb_begin(put_header(packet, &perfetto->stream, total->time_ns), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_BEGIN);
    at = pb_string(pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TOTAL), EVENT_NAME, TOTAL_NAME);
    snprintf(count, sizeof(count), "%" PRIu64, total->count);
    at = put_annotation(at, total->total == TOTAL_FOLDED_SAMPLES ? "samples" : "waits", count);
    written(&perfetto->stream, pb_end(pb_end(at, event), packet));
    return write_end(perfetto, &(SliceEvent){.time_ns = total->until_ns});
}

static int write_slice(Perfetto *perfetto, const SliceEvent *slice) {
    if (slice->depth >= MAX_LEVELS) {
        perfetto->too_deep += slice->kind == SLICE_BEGIN;
        perfetto->cut_inside = true;
        return 0;
    }

    switch (slice->kind) {
    case SLICE_BEGIN:
        return write_begin(perfetto, slice);
    case SLICE_END:
        return write_end(perfetto, slice);
    case SLICE_TOTAL:
        return slice->depth + 1 < MAX_LEVELS ? write_total(perfetto, slice) : 0;
    case SLICE_GAP:
        return write_gap(perfetto, slice);
    default:
        return 0;
    }
}

static bool needs_remark(const SliceEvent *slice) {
    return slice->evidence == SEEN_INFERRED || slice->evidence == SEEN_CLIPPED;
}

/*
 * Writes slices for as long as a template does for them, and returns the first that is left. Begins
 * and ends alternate at random, so nothing here branches on which it is.
 */
static const SliceEvent *write_plain(Perfetto *perfetto, const SliceEvent *slice,
                                     const SliceEvent *end) {
    enum { TWO_BYTE_LIMIT = 1 << 14, PACKET_ROOM = sizeof(Template) };
    uint8_t *at = reserve(&perfetto->stream, (size_t)(end - slice) * PACKET_ROOM);
    const Name *names = perfetto->names.items;
    size_t n_names = perfetto->names.count;
    uint64_t time_ns = perfetto->stream.time_ns;
    uint32_t sequence = perfetto->stream.sequence;

    if (!at || perfetto->cut_inside)
        return slice;

    for (; slice < end; slice++) {
        uint64_t delta = slice->time_ns - time_ns;

        if (unlikely(slice->kind > SLICE_END || needs_remark(slice) || slice->depth >= MAX_LEVELS ||
                     delta >= TWO_BYTE_LIMIT || slice->symbol->id >= n_names))
            break;

        const Template *choices[] = {
            [SLICE_BEGIN] = &names[slice->symbol->id].begin,
            [SLICE_END] = &perfetto->end,
        };
        const Template *template = choices[slice->kind];
        if (unlikely(template->sequence != sequence))
            break;

        size_t more = delta >= PB_MORE, size = template->size;
        memcpy(at, template->bytes, sizeof(template->bytes));
        at[1] = (uint8_t)(size - 1 + more); /* The packet's length. */
        at[size] = (uint8_t)(delta | more * PB_MORE);
        at[size + 1] = (uint8_t)(delta >> 7);
        at += size + 1 + more;
        time_ns += delta;
    }
    perfetto->stream.time_ns = time_ns;
    written(&perfetto->stream, at);
    return slice;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);
    const SliceEvent *end = slices + count;

    while ((slices = write_plain(perfetto, slices, end)) < end)
        if (write_slice(perfetto, slices++) < 0)
            return error_oom(error);
    return output_drain(perfetto->stream.output, error);
}

static int begin_draft(SliceSink *sink, uint64_t start_ns, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    perfetto->earlier_time_ns = TAKE(perfetto->stream.time_ns, start_ns);
    perfetto->earlier_too_deep = perfetto->too_deep;
    perfetto->earlier_history = perfetto->history;
    perfetto->draft_start_ns = start_ns;
    return output_hold(perfetto->stream.output, error);
}

/* Makes this the place before the draft again, where the names that it spells out are unknown. */
static void rewind_draft(Perfetto *perfetto) {
    ARRAY_FOREACH(name, &perfetto->names)
        name->begin.sequence = 0;
    perfetto->stream.time_ns = perfetto->earlier_time_ns;
    perfetto->too_deep = perfetto->earlier_too_deep;
    perfetto->cut_inside = false;
}

static void discard_draft(SliceSink *sink) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    output_discard(perfetto->stream.output);
    perfetto->history = perfetto->earlier_history;
    rewind_draft(perfetto);
}

/* A packet that only moves the sequence's clock. */
static int write_time(Perfetto *perfetto, uint64_t time_ns) {
    uint8_t *at = reserve(&perfetto->stream, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    return written(&perfetto->stream,
                   pb_end(put_header(packet, &perfetto->stream, time_ns), packet));
}

static int accept_draft(SliceSink *sink, const SliceEvent *outer, size_t count, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);
    uint64_t end_ns = perfetto->stream.time_ns;

    int r = output_set_aside(perfetto->stream.output, error);
    rewind_draft(perfetto);
    if (r < 0)
        return r;

    if (write_time(perfetto, perfetto->draft_start_ns) < 0)
        return error_oom(error);

    r = write_slices(sink, outer, count, error);
    perfetto->stream.time_ns = end_ns;
    return r < 0 ? r : output_release(perfetto->stream.output, error);
}

static int finish(SliceSink *sink, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);
    const ManifestProcess *first = &perfetto->stream.trace->manifest.process;

    /* A file without a packet could not be told for what it is. And --thread may have left
     * nothing of the process that fired the trigger. */
    if ((perfetto->stream.sequence == 0 || perfetto->stream.trace->processes.count > 1) &&
        stream_describe_process(&perfetto->stream, first->pid, first->name, TIME_MEASURED) < 0)
        return error_oom(error);

    int r = perfetto_write_marks(&perfetto->stream, perfetto->first_sequences, error);
    if (r < 0)
        return r;

    if (perfetto->too_deep > 0 &&
        strings_add(&perfetto->stream.trace->warnings,
                    "Perfetto shows only %d levels, so %" PRIu64 " deeper slices were left out; "
                    "'ptctl report' and --format events have them all",
                    MAX_LEVELS, perfetto->too_deep) < 0)
        return error_oom(error);
    return 0;
}

static void perfetto_free(SliceSink *sink) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    warm_up_finish(&perfetto->warm_up);
    array_clear(&perfetto->names);
    free(perfetto->first_sequences);
    free(perfetto);
}

int perfetto_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    static const Drafting drafting = {MAX_LEVELS - 1, begin_draft, accept_draft, discard_draft};
    _cleanup_free_ uint32_t *sequences = calloc(trace->threads.count + 1, sizeof(*sequences));
    Perfetto *perfetto = sequences ? malloc(sizeof(*perfetto)) : NULL;
    if (!perfetto)
        return -ENOMEM;

    *perfetto =
        (Perfetto){{begin_track, write_slices, finish, perfetto_free, .ignores_addresses = true},
                   {trace, output}};
    perfetto->first_sequences = TAKE_PTR(sequences);
    perfetto->sink.drafting = output->gzip ? &drafting : NULL;
    warm_up_start(&perfetto->warm_up, trace);
    *ret = &perfetto->sink;
    return 0;
}
